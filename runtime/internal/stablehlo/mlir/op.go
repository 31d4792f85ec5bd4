package mlir

import "strings"

// param declares a parameter of a region or, with no type, count results of an op.
type param struct {
	name      string
	at, count int
	typ       *Type
	attrs     Dict
	location  *Location
}

func (p *parser) param() param {
	declared := param{at: p.here(), name: p.named("%")}
	p.expect(":")
	declared.typ = p.typ()
	declared.attrs = p.optionalDict()
	if p.sees("loc") {
		declared.location = &Location{}
		p.deferLocation(declared.location)
	}
	return declared
}

func (p *parser) params() []param { return listOf(p, "(", ")", p.param) }

// region reads one block in braces. Its parameters are either given or in its label.
func (p *parser) region(params []param) *Region {
	defer p.nest()()
	p.expect("{")
	if p.sees("^") {
		p.named("^")
		if p.sees("(") {
			params = p.params()
		}
		p.expect(":")
	}
	r := &Region{}
	p.scope.open()
	for _, declared := range params {
		if len(declared.attrs) > 0 {
			p.failAt(declared.at, "only a function's parameters have attributes, got %.80s", declared.attrs[0].Name)
		}
		v := &Value{Type: declared.typ, Location: declared.location}
		r.Params = append(r.Params, v)
		p.define(declared.name, declared.at, []*Value{v})
	}
	for r.Return == nil && !p.sees("}") {
		o := p.op()
		if strings.HasSuffix(o.Name, ".return") {
			r.Return = o
		} else {
			r.Ops = append(r.Ops, o)
		}
	}
	p.expect("}")
	p.scope.close()
	return r
}

// shortNames are the ops that are written without their dialect.
var shortNames = map[string]string{"module": "builtin.module", "call": "func.call", "return": "func.return"}

func (p *parser) op() *Op {
	o := &Op{At: p.here()}
	if err := p.ctx.Err(); err != nil {
		p.failAt(o.At, "%w", err)
	}
	p.line += strings.Count(p.text[p.lineAt:o.At], "\n")
	p.lineAt, o.Line = o.At, p.line
	names, count := p.resultNames()
	var types []*Type
	if p.peek() == '"' {
		o.Name = p.quoted()
		types = p.generic(o)
	} else {
		o.Name = p.opName()
		types = p.pretty(o, count)
	}
	if names != nil && len(types) != count {
		p.failAt(o.At, "%d results are named, but %.80s has %d", count, o.Name, len(types))
	}
	o.Results = make([]*Value, len(types))
	for i, t := range types {
		o.Results[i] = &Value{Type: t}
	}
	rest := o.Results
	for _, n := range names {
		p.define(n.name, n.at, rest[:n.count])
		rest = rest[n.count:]
	}
	if p.sees("loc") {
		p.deferLocation(&o.Location)
	}
	return o
}

// opName reads the name of an op in pretty form, and returns it with its dialect.
func (p *parser) opName() string {
	start := p.here()
	name := p.word("an op")
	if long, ok := shortNames[name]; ok {
		return long
	}
	if !strings.Contains(name, ".") {
		p.at = start
		p.expected("an op")
	}
	return name
}

// resultNames reads "%a, %b:2 =", if that comes next.
func (p *parser) resultNames() (names []param, total int) {
	for more := p.sees("%"); more; more = p.accept(",") {
		n := param{at: p.here(), name: p.named("%"), count: 1}
		if p.accept(":") {
			n.count = p.integer()
			if n.count < 1 || n.count > len(p.text) {
				p.failAt(n.at, "an op cannot have %d results", n.count)
			}
		}
		names = append(names, n)
		total += n.count
	}
	if names != nil {
		p.expect("=")
	}
	return names, total
}

// generic reads "(operands) <{properties}> (regions) {attributes} : types", the form that every op has.
func (p *parser) generic(o *Op) []*Type {
	o.Operands = listOf(p, "(", ")", p.operand)
	if p.accept("<") {
		o.Attrs = p.dict("{", "}")
		p.expect(">")
	}
	if p.sees("(") {
		o.Regions = listOf(p, "(", ")", func() *Region { return p.region(nil) })
	}
	return p.ending(o, 0)
}

// ending reads the last attributes of an op and its types, and returns those of its results. A plain
// list of types ends with those of the named results.
func (p *parser) ending(o *Op, results int) []*Type {
	o.Attrs = append(o.Attrs, p.optionalDict()...)
	p.expect(":")
	start := p.here()
	if p.sees("(") {
		s := p.signature()
		p.checkOperands(start, o, s.params)
		return s.results
	}
	types := p.typeList()
	if p.accept("->") {
		p.checkOperands(start, o, types)
		return p.resultTypes()
	}
	if len(types) == len(o.Operands) && o.Name != "stablehlo.tuple" {
		p.checkOperands(start, o, types)
	}
	return types[max(len(types)-results, 0):]
}

func (p *parser) checkOperands(at int, o *Op, types []*Type) {
	if len(types) != len(o.Operands) {
		p.failAt(at, "%.80s has %d operands, but %d types for them", o.Name, len(o.Operands), len(types))
	}
	for i, v := range o.Operands {
		if !v.Type.equal(types[i]) {
			p.failAt(at, "operand %d of %.80s is %v, not %v", i, o.Name, v.Type, types[i])
		}
	}
}
