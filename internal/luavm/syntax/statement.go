package syntax

func (p *parser) atBlockEnd() bool {
	switch p.token.kind {
	case "else", "elseif", "end", "until", endToken:
		return true
	}
	return false
}

// block parses statements in a new scope that starts with the given variables.
func (p *parser) block(variables ...*Variable) Block {
	outer := len(p.function.locals)
	p.declare(variables...)
	block := p.statements()
	p.forget(outer)
	return block
}

func (p *parser) statements() (block Block) {
	p.nest()
	for !p.atBlockEnd() {
		line := p.token.line
		mustBeLast := p.token.kind == "return" || p.token.kind == "break"
		block = append(block, Statement{Action: p.action(line), Line: line})
		p.accept(";")
		if mustBeLast {
			break
		}
	}
	p.nesting--
	return block
}

func (p *parser) action(line int) Action {
	switch {
	case p.accept("if"):
		return p.ifAction(line)
	case p.accept("while"):
		condition := p.expression()
		return &While{Condition: condition, Body: p.loopBody("while", line)}
	case p.accept("do"):
		body := p.block()
		p.expectClosing("end", "do", line)
		return &Do{Body: body}
	case p.accept("for"):
		return p.forAction(line)
	case p.accept("repeat"):
		return p.repeatAction(line)
	case p.accept("function"):
		return p.functionAction(line)
	case p.accept("local"):
		return p.localAction()
	case p.accept("return"):
		if p.atBlockEnd() || p.token.kind == ";" {
			return &Return{}
		}
		return &Return{Values: p.expressions()}
	case p.accept("break"):
		if p.function.loops == 0 {
			p.fail("no loop to break")
		}
		return &Break{}
	case p.accept("::"):
		label := &Label{Name: p.name()}
		p.expect("::")
		return label
	case p.token.text == "goto" && p.nextKind() == nameToken: // elsewhere it is a name, as in Lua 5.1
		p.advance()
		return &Goto{Label: p.name()}
	}
	return p.callOrAssign()
}

func (p *parser) ifAction(line int) Action {
	action := &If{}
	for more := true; more; more = p.accept("elseif") {
		action.Conditions = append(action.Conditions, p.expression())
		p.expect("then")
		action.Bodies = append(action.Bodies, p.block())
	}
	if p.accept("else") {
		action.Else = p.block()
	}
	p.expectClosing("end", "if", line)
	return action
}

func (p *parser) loopBody(keyword string, line int, variables ...*Variable) Block {
	p.expect("do")
	p.function.loops++
	body := p.block(variables...)
	p.function.loops--
	p.expectClosing("end", keyword, line)
	return body
}

func (p *parser) forAction(line int) Action {
	variables := p.newVariables()
	if len(variables) == 1 && p.accept("=") {
		start := p.expression()
		p.expect(",")
		bounds := []Expr{start, p.expression(), &Constant{Value: 1.0}}
		if p.accept(",") {
			bounds[2] = p.expression()
		}
		return &NumericFor{Variable: variables[0], Bounds: bounds, Body: p.loopBody("for", line, variables...)}
	}
	if len(variables) == 1 && p.token.kind != "in" {
		p.fail("'=' or 'in' expected")
	}
	p.expect("in")
	values := p.expressions()
	for _, v := range variables {
		noteValue(v, 0, nil)
	}
	return &GenericFor{Variables: variables, Values: values, Body: p.loopBody("for", line, variables...)}
}

func (p *parser) repeatAction(line int) Action {
	outer := len(p.function.locals)
	p.function.loops++
	action := &Repeat{Body: p.statements()}
	p.function.loops--
	p.expectClosing("until", "repeat", line)
	action.Condition = p.expression()
	p.forget(outer)
	return action
}

func (p *parser) functionAction(line int) Action {
	target := p.resolve(p.name())
	for p.accept(".") {
		target = p.member(target)
	}
	isMethod := p.accept(":")
	if isMethod {
		target = p.member(target)
	}
	return &Assign{Targets: []Expr{target}, Values: []Expr{p.functionBody(line, isMethod)}, Line: line}
}

func (p *parser) newVariables() (variables []*Variable) {
	for more := true; more; more = p.accept(",") {
		variables = append(variables, p.newVariable(p.name()))
	}
	return variables
}

func (p *parser) localAction() Action {
	if p.accept("function") {
		v := p.newVariable(p.name())
		p.declare(v)
		return &Local{Variables: []*Variable{v}, Values: []Expr{p.functionBody(p.token.line, false)}, Recursive: true}
	}
	action := &Local{Variables: p.newVariables()}
	if p.accept("=") {
		action.Values = p.expressions()
	}
	for i, v := range action.Variables {
		noteValue(v, i, action.Values)
	}
	p.declare(action.Variables...)
	return action
}

func (p *parser) callOrAssign() Action {
	target, assignable := p.suffixed()
	if call, ok := target.(*Call); ok {
		return call
	}
	action := &Assign{}
	for {
		if !assignable {
			p.fail("syntax error")
		}
		action.Targets = append(action.Targets, target)
		if !p.accept(",") {
			break
		}
		target, assignable = p.suffixed()
	}
	p.expect("=")
	action.Values = p.expressions()
	action.Line = p.lastLine
	for i, target := range action.Targets {
		noteValue(target, i, action.Values)
	}
	return action
}
