package syntax

import "fmt"

const (
	maxNesting = 200
	maxLocals  = 200
)

type parser struct {
	scanner  scanner
	token    token
	lastLine int // of the token before
	nesting  int
	function *functionScope
	visible  map[string][]*Variable // the innermost declaration is last
}

type functionScope struct {
	tree   *Function
	locals []*Variable // in scope
	loops  int         // around the statement being parsed
}

// Parse returns the chunk as a function, or an *Error.
func Parse(source string) (chunk *Function, err error) {
	defer Catch(&err)
	tree := &Function{IsVararg: true}
	p := &parser{
		scanner:  scanner{source: source, line: 1},
		function: &functionScope{tree: tree},
		visible:  map[string][]*Variable{},
	}
	p.advance()
	tree.Body = p.block()
	p.expect(endToken)
	return tree, nil
}

func (p *parser) advance() {
	p.lastLine = p.token.line
	p.token = p.scanner.scan()
}

func (p *parser) nextKind() string {
	ahead := p.scanner
	return ahead.scan().kind
}

func (p *parser) fail(format string, args ...any) {
	text := p.token.text
	if c := text[0]; c < ' ' || c == 0x7f { // a control character
		text = fmt.Sprintf("char(%d)", c)
	}
	panic(near(p.token.line, fmt.Sprintf(format, args...), text))
}

// accept passes over the next token if it is of a kind, and reports whether it was.
func (p *parser) accept(kind string) bool {
	if p.token.kind != kind {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(kind string) {
	if !p.accept(kind) {
		p.fail("'%s' expected", kind)
	}
}

// expectClosing is expect for the partner of the token opened at line.
func (p *parser) expectClosing(kind, opening string, line int) {
	if p.token.kind != kind && p.token.line != line {
		p.fail("'%s' expected (to close '%s' at line %d)", kind, opening, line)
	}
	p.expect(kind)
}

func (p *parser) name() string {
	name := p.token.text
	p.expect(nameToken)
	return name
}

// nest counts one more level of blocks and expressions, which the caller takes off again.
func (p *parser) nest() {
	p.nesting++
	if p.nesting > maxNesting {
		panic(&Error{Line: p.token.line, Message: "chunk has too many syntax levels"})
	}
}

func (p *parser) newVariable(name string) *Variable {
	return &Variable{Name: name, Owner: p.function.tree}
}

// declare brings variables into scope.
func (p *parser) declare(variables ...*Variable) {
	for _, v := range variables {
		p.function.locals = append(p.function.locals, v)
		p.visible[v.Name] = append(p.visible[v.Name], v)
	}
	if len(p.function.locals) > maxLocals {
		panic(&Error{Line: p.lastLine, Message: fmt.Sprintf("function has more than %d local variables", maxLocals)})
	}
}

// forget ends the scope of all but the function's first keep locals.
func (p *parser) forget(keep int) {
	for _, v := range p.function.locals[keep:] {
		shadowed := p.visible[v.Name]
		p.visible[v.Name] = shadowed[:len(shadowed)-1]
	}
	p.function.locals = p.function.locals[:keep]
}

// resolve returns the innermost local of that name, or else the global.
func (p *parser) resolve(name string) Expr {
	declarations := p.visible[name]
	if len(declarations) == 0 {
		return &Global{Name: name, Line: p.lastLine}
	}
	v := declarations[len(declarations)-1]
	v.Captured = v.Captured || v.Owner != p.function.tree
	return v
}

// noteValue records that target, the i-th of a list, is assigned from values.
func noteValue(target Expr, i int, values []Expr) {
	if v, ok := target.(*Variable); ok {
		var value Expr
		if i < len(values) {
			value = values[i]
		}
		v.Values = append(v.Values, value)
	}
}
