package jinja

import "slices"

// The methods here are in the order of precedence, the loosest first.

func constant(value any) expression { return func(*scope) any { return value } }

func (s *scope) evalAll(expressions []expression) []any {
	s.allocate(itemBytes * len(expressions))
	values := make([]any, len(expressions))
	for i, e := range expressions {
		values[i] = s.eval(e)
	}
	return values
}

// tupleOf reads one item, or several with commas, which are a tuple.
func (p *parser) tupleOf(item func() expression) expression {
	items := []expression{item()}
	if !p.sees(",") {
		return items[0]
	}
	for p.accept(",") && !p.sees(")") && p.peek().kind != tagEnd {
		items = append(items, item())
	}
	return func(s *scope) any { return tuple(s.evalAll(items)) }
}

func (p *parser) expression() expression {
	p.enter()
	defer p.leave()
	result := p.or()
	for p.accept("if") {
		then, condition, otherwise := result, p.or(), constant(undefined{"the else of an inline if"})
		if p.accept("else") {
			otherwise = p.expression()
		}
		result = func(s *scope) any {
			if isTrue(s.eval(condition)) {
				return s.eval(then)
			}
			return s.eval(otherwise)
		}
	}
	return result
}

func (p *parser) or() expression  { return p.shortCircuit("or", true, p.and) }
func (p *parser) and() expression { return p.shortCircuit("and", false, p.not) }

// shortCircuit gives the first operand whose truth is decisive, or else the last.
func (p *parser) shortCircuit(operator string, decisive bool, operand func() expression) expression {
	result := operand()
	for p.accept(operator) {
		left, right := result, operand()
		result = func(s *scope) any {
			if value := s.eval(left); isTrue(value) == decisive {
				return value
			}
			return s.eval(right)
		}
	}
	return result
}

func (p *parser) not() expression {
	if !p.accept("not") {
		return p.comparison()
	}
	p.enter()
	defer p.leave()
	return negation(p.not())
}

func negation(e expression) expression { return func(s *scope) any { return !isTrue(s.eval(e)) } }

// operator takes the next token if it is one of some operators, and returns it or "".
func (p *parser) operator(among ...string) string {
	if slices.ContainsFunc(among, p.peek().is) {
		return p.next().text
	}
	return ""
}

// comparison reads a chain such as a < b < c, which is true if each link is.
func (p *parser) comparison() expression {
	first := p.sum()
	var operators []string
	var operands []expression
	for {
		operator := p.operator("==", "!=", "<", "<=", ">", ">=", "in")
		if operator == "" && p.accept("not", "in") {
			operator = "not in"
		}
		if operator == "" {
			break
		}
		operators, operands = append(operators, operator), append(operands, p.sum())
	}
	if operators == nil {
		return first
	}
	return func(s *scope) any {
		left := s.eval(first)
		for i, operator := range operators {
			right := s.eval(operands[i])
			if !s.holds(operator, left, right) {
				return false
			}
			left = right
		}
		return true
	}
}

func (p *parser) sum() expression           { return p.leftToRight(p.concatenation, "+", "-") }
func (p *parser) concatenation() expression { return p.leftToRight(p.product, "~") }
func (p *parser) product() expression       { return p.leftToRight(p.power, "*", "/", "//", "%") }
func (p *parser) power() expression         { return p.leftToRight(p.filtered, "**") }

func (p *parser) leftToRight(operand func() expression, operators ...string) expression {
	result := operand()
	for {
		operator := p.operator(operators...)
		if operator == "" {
			return result
		}
		left, right := result, operand()
		result = func(s *scope) any { return s.arithmetic(operator, s.eval(left), s.eval(right)) }
	}
}

func (p *parser) filtered() expression { return p.filters(p.signed()) }

// filters reads any filters and tests that follow a value.
func (p *parser) filters(value expression) expression {
	for {
		switch {
		case p.accept("|"):
			value = p.filter(value)
		case p.accept("is", "not"):
			value = negation(p.test(value))
		case p.accept("is"):
			value = p.test(value)
		default:
			return value
		}
	}
}

func (p *parser) filter(value expression) expression {
	name, given := p.name(), arguments{}
	if p.accept("(") {
		given = p.arguments()
	}
	return func(s *scope) any {
		subject := s.eval(value)
		return given.eval(s).applyFilter(name, subject)
	}
}

func (p *parser) test(value expression) expression {
	name, given := p.name(), arguments{}
	next := p.peek()
	isOperand := next.kind == word && !next.is("else") && !next.is("or") && !next.is("and")
	switch {
	case p.accept("("):
		given = p.arguments()
	case isOperand || next.kind == literal || next.is("[") || next.is("{"): // As in n is divisibleby 3.
		given.positional = []expression{p.postfixed()}
	}
	return func(s *scope) any {
		subject := s.eval(value)
		return given.eval(s).applyTest(name, subject)
	}
}

func (p *parser) signed() expression {
	sign := p.operator("-", "+")
	if sign == "" {
		return p.postfixed()
	}
	p.enter()
	defer p.leave()
	operand := p.signed()
	return func(s *scope) any { return s.arithmetic(sign, 0, s.eval(operand)) }
}

// postfixed reads a value with any attributes, subscripts and calls that follow it.
func (p *parser) postfixed() expression {
	result := p.primary()
	for {
		object := result
		switch p.operator(".", "[", "(") {
		case ".":
			result = p.attribute(object)
		case "[":
			result = p.subscript(object)
		case "(":
			given := p.arguments()
			result = func(s *scope) any {
				callee := s.eval(object)
				return given.eval(s).invoke(callee)
			}
		default:
			return result
		}
	}
}

func (p *parser) attribute(object expression) expression {
	if index, ok := p.peek().value.(int); ok {
		p.next()
		return func(s *scope) any { return s.item(s.eval(object), index) }
	}
	name := p.name()
	return func(s *scope) any { return s.attribute(s.eval(object), name) }
}

func (p *parser) subscript(object expression) expression {
	bound := func() expression {
		if p.sees(":") || p.sees("]") {
			return constant(nil)
		}
		return p.expression()
	}
	start := bound()
	if p.accept("]") {
		return func(s *scope) any { return s.item(s.eval(object), s.eval(start)) }
	}
	p.expect(":")
	stop, step := bound(), constant(nil)
	if p.accept(":") {
		step = bound()
	}
	p.expect("]")
	return func(s *scope) any { return s.slice(s.eval(object), s.eval(start), s.eval(stop), s.eval(step)) }
}

func (p *parser) primary() expression {
	switch {
	case p.peek().kind == literal:
		return p.literal()
	case p.peek().kind == word:
		return variable(p.name())
	case p.accept("(", ")"):
		return constant(tuple{})
	case p.accept("("):
		inner := p.tupleOf(p.expression)
		p.expect(")")
		return inner
	case p.accept("["):
		var items []expression
		p.commaSeparated("]", func() { items = append(items, p.expression()) })
		return func(s *scope) any { return s.evalAll(items) }
	case p.accept("{"):
		return p.dictionary()
	}
	p.unexpected("a value")
	return nil
}

// literal joins strings that follow one another.
func (p *parser) literal() expression {
	value := p.next().value
	for {
		left, leftIsText := value.(string)
		right, rightIsText := p.peek().value.(string)
		if !leftIsText || !rightIsText {
			return constant(value)
		}
		p.next()
		value = p.arithmetic("+", left, right)
	}
}

func variable(name string) expression {
	switch name {
	case "true", "True":
		return constant(true)
	case "false", "False":
		return constant(false)
	case "none", "None":
		return constant(nil)
	default:
		return func(s *scope) any { return s.lookUp(name) }
	}
}

func (p *parser) dictionary() expression {
	var keysAndValues []expression
	p.commaSeparated("}", func() {
		key := p.expression()
		p.expect(":")
		keysAndValues = append(keysAndValues, key, p.expression())
	})
	return func(s *scope) any {
		dict := &Dict{}
		for pair := range slices.Chunk(s.evalAll(keysAndValues), 2) {
			dict.Set(s.key(pair[0]), pair[1])
		}
		return dict
	}
}
