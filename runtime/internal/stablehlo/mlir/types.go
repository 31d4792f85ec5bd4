package mlir

import (
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// dtypeNamed also takes MLIR's other names for signed integers, "index" and "si32".
func dtypeNamed(name string) (tensor.DType, bool) {
	if name == "index" {
		return tensor.I64, true
	}
	if bits, ok := strings.CutPrefix(name, "si"); ok && bits != "1" {
		name = "i" + bits
	}
	return tensor.StableHLO.Lookup(name)
}

// signature is the type of a function or of an op.
type signature struct{ params, results []*Type }

func (t *Type) equal(u *Type) bool {
	return t == u || slices.EqualFunc(t.Tensors, u.Tensors, tensor.Type.Equal) && len(t.Elements) == len(u.Elements)
}

func (p *parser) typ() *Type {
	start := p.here()
	switch {
	case p.sees("tensor"):
		// A module has few types, and repeats them on every line.
		head := p.text[start:min(start+128, len(p.text))]
		if t, ok := p.types[head[:strings.IndexByte(head, '>')+1]]; ok {
			p.at += len(t.text)
			return t
		}
		t := &Type{Tensors: []tensor.Type{p.tensorType()}}
		t.text = p.text[start:p.at]
		p.types[t.text] = t
		return t
	case p.accept("tuple"), p.accept("!stablehlo.future"):
		defer p.nest()()
		t := &Type{Elements: append([]*Type{}, listOf(p, "<", ">", p.typ)...)}
		for _, element := range t.Elements {
			t.Tensors = append(t.Tensors, element.Tensors...)
		}
		t.text = p.text[start:p.at]
		return t
	case !p.accept("!stablehlo.token"):
		p.expected("a tensor, tuple or token type")
	}
	return &Type{text: p.text[start:p.at]}
}

func (p *parser) tensorType() (t tensor.Type) {
	start := p.at
	p.expect("tensor", "<")
	for isDigit(p.peek()) {
		t.Shape = append(t.Shape, p.integer())
		if p.peek() != 'x' {
			p.expected(`"x"`)
		}
		p.at++
	}
	switch at := p.at; {
	case p.sees("?"), p.sees("*"):
		p.failAt(at, "dynamic shapes are not supported; lower the program for fixed sizes")
	case p.sees("complex"):
		p.failAt(at, "complex numbers are not supported")
	case p.sees("!quant"):
		p.failAt(at, "quantised (quantized) types are not supported")
	default:
		name := p.word("an element type")
		d, known := dtypeNamed(name)
		if !known {
			supported := strings.Join(list.Map(tensor.DTypes(), tensor.StableHLO.Name), ", ")
			p.failAt(at, "the element type %.40s is not supported; there are %s", name, supported)
		}
		t.DType = d
	}
	if p.accept(",") {
		p.attribute(true) // An encoding, such as a sparse one, says how the values are stored, and not what they are.
	}
	p.expect(">")
	if err := t.Shape.Check(); err != nil {
		p.failAt(start, "%w", err)
	}
	return t
}

// typeList reads types with commas between, and no brackets.
func (p *parser) typeList() []*Type {
	types := []*Type{p.typ()}
	for p.accept(",") {
		types = append(types, p.typ())
	}
	return types
}

func (p *parser) resultTypes() []*Type {
	if p.sees("(") {
		return listOf(p, "(", ")", p.typ)
	}
	return []*Type{p.typ()}
}

func (p *parser) signature() signature {
	params := listOf(p, "(", ")", p.typ)
	p.expect("->")
	return signature{params, p.resultTypes()}
}
