package syntax

import (
	"math"

	"github.com/tlua/tlua/internal/luavm/number"
)

const unaryPriority = 8

// priority returns how tightly an operator binds on each side, or zeros for other tokens.
// One that binds less on its right, as .. and ^ do, groups from the right.
func priority(kind string) (left, right int) {
	switch kind {
	case "or":
		return 1, 1
	case "and":
		return 2, 2
	case "<", ">", "<=", ">=", "==", "~=":
		return 3, 3
	case "..":
		return 5, 4
	case "+", "-":
		return 6, 6
	case "*", "/", "%":
		return 7, 7
	case "^":
		return 10, 9
	}
	return 0, 0
}

// IsArithmetic reports whether the operator is one of + - * / % ^.
func (b *Binary) IsArithmetic() bool {
	left, _ := priority(b.Operator)
	addition, _ := priority("+")
	return left >= addition
}

func (p *parser) expressions() (list []Expr) {
	for more := true; more; more = p.accept(",") {
		list = append(list, p.expression())
	}
	return list
}

func (p *parser) expression() Expr { return p.tighterThan(0) }

// tighterThan parses as far as operators have a priority above limit. For the priority of +, it takes
// `a * b` from `a * b + c`.
func (p *parser) tighterThan(limit int) Expr {
	p.nest()
	e := p.unary()
	for {
		operator := p.token.kind
		left, right := priority(operator)
		if left <= limit {
			p.nesting--
			return e
		}
		p.advance()
		operand := p.tighterThan(right)
		e = fold(&Binary{Operator: operator, Left: e, Right: operand, Line: p.lastLine})
	}
}

// fold computes arithmetic on two constants. Like PUC Lua, it leaves a NaN to be made at run time.
func fold(e *Binary) Expr {
	a, leftIsNumber := Number(e.Left)
	b, rightIsNumber := Number(e.Right)
	if leftIsNumber && rightIsNumber && e.IsArithmetic() {
		if x := number.Apply(e.Operator[0], a, b); !math.IsNaN(x) {
			return &Constant{Value: x}
		}
	}
	return e
}

func (p *parser) unary() Expr {
	operator := p.token.kind
	if !p.accept("not") && !p.accept("-") && !p.accept("#") {
		return p.simple()
	}
	operand := p.tighterThan(unaryPriority)
	if x, ok := Number(operand); ok && operator == "-" {
		return &Constant{Value: -x}
	}
	return &Unary{Operator: operator, Operand: operand, Line: p.lastLine}
}

// simple parses an expression with no operator outside parentheses.
func (p *parser) simple() Expr {
	switch t := p.token; t.kind {
	case numberToken, stringToken, "nil":
		p.advance()
		return &Constant{Value: t.value}
	case "true", "false":
		p.advance()
		return &Constant{Value: t.kind == "true"}
	case "...":
		if !p.function.tree.IsVararg {
			p.fail("cannot use '...' outside a vararg function")
		}
		p.function.tree.UsesVararg = true
		p.advance()
		return &Vararg{}
	case "{":
		return p.table()
	case "function":
		p.advance()
		return p.functionBody(p.token.line, false)
	}
	e, _ := p.suffixed()
	return e
}

// suffixed parses a name or a parenthesis, and the indexes and calls after it.
func (p *parser) suffixed() (e Expr, assignable bool) {
	switch line := p.token.line; {
	case p.token.kind == nameToken:
		e, assignable = p.resolve(p.name()), true
	case p.accept("("):
		e = p.expression()
		p.expectClosing(")", "(", line)
		if IsMultiple(e) {
			e = &Single{Inner: e}
		}
	default:
		p.fail("unexpected symbol")
	}
	for {
		switch {
		case p.accept("."):
			e, assignable = p.member(e), true
		case p.accept("["):
			key := p.expression()
			p.expect("]")
			e, assignable = &Index{Table: e, Key: key, Line: p.lastLine}, true
		case p.accept(":"):
			e, assignable = p.call(e, p.name()), false
		case p.token.kind == "(" || p.token.kind == "{" || p.token.kind == stringToken:
			e, assignable = p.call(e, ""), false
		default:
			return e, assignable
		}
	}
}

// IsMultiple reports whether e can give any number of values.
func IsMultiple(e Expr) bool {
	switch e.(type) {
	case *Call, *Vararg:
		return true
	}
	return false
}

func (p *parser) member(table Expr) Expr {
	key := &Constant{Value: p.name()}
	return &Index{Table: table, Key: key, Line: p.lastLine}
}

func (p *parser) call(callee Expr, method string) Expr {
	call := &Call{Callee: callee, Method: method, Line: p.token.line}
	switch p.token.kind {
	case "{", stringToken:
		call.Args = []Expr{p.simple()}
	case "(":
		if call.Line != p.lastLine {
			p.fail("ambiguous syntax (function call x new statement)")
		}
		p.advance()
		if p.token.kind != ")" {
			call.Args = p.expressions()
		}
		p.expectClosing(")", "(", call.Line)
	default:
		p.fail("function arguments expected")
	}
	return call
}

func (p *parser) table() Expr {
	line := p.token.line
	p.advance()
	table := &Table{}
	for more := true; more && p.token.kind != "}"; more = p.accept(",") || p.accept(";") {
		var key Expr
		if p.token.kind == nameToken && p.nextKind() == "=" {
			key = &Constant{Value: p.name()}
		} else if p.accept("[") {
			key = p.expression()
			p.expect("]")
		}
		if key != nil {
			p.expect("=")
		}
		value := p.expression()
		table.Fields = append(table.Fields, Field{Key: key, Value: value, Line: p.lastLine})
	}
	p.expectClosing("}", "{", line)
	return table
}

func (p *parser) functionBody(line int, isMethod bool) Expr {
	tree, outer := &Function{Line: line}, p.function
	p.function = &functionScope{tree: tree}
	if isMethod {
		tree.Params = append(tree.Params, p.newVariable("self"))
	}
	p.expect("(")
	for more := p.token.kind != ")"; more; more = !tree.IsVararg && p.accept(",") {
		switch {
		case p.token.kind == nameToken:
			tree.Params = append(tree.Params, p.newVariable(p.name()))
		case p.accept("..."):
			tree.IsVararg = true
		default:
			p.fail("<name> or '...' expected")
		}
	}
	p.expect(")")
	for _, v := range tree.Params {
		noteValue(v, 0, nil)
	}
	p.declare(tree.Params...)
	if tree.IsVararg {
		tree.Arg = p.newVariable("arg")
		p.declare(tree.Arg)
	}
	tree.Body = p.statements()
	tree.LastLine = p.token.line
	p.expectClosing("end", "function", line)
	p.forget(0)
	p.function = outer
	return tree
}
