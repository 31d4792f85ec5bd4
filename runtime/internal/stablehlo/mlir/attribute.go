package mlir

import (
	"strconv"
	"strings"
)

// Dict holds named attributes. A value is an int, a float64, a bool, a string (also for a keyword or
// a symbol), a []any, a Dict, a [*Dense], a [*Sharding], a [*Mesh], or something that no op reads.
type Dict []Entry

// Entry is one attribute of a [Dict].
type Entry struct {
	Name  string
	Value any
}

// Get returns an attribute, or nil.
func (d Dict) Get(name string) any {
	for _, e := range d {
		if e.Name == name {
			return e.Value
		}
	}
	return nil
}

// opaque is an attribute that has no meaning here.
type opaque struct{}

// attribute reads one. Typed says that a colon after a number starts the number's type, and not the op's.
func (p *parser) attribute(typed bool) any {
	defer p.nest()()
	switch c := p.peek(); {
	case c == '"':
		return p.quoted()
	case c == '@':
		return p.named("@")
	case c == '[':
		return listOf(p, "[", "]", func() any { return p.attribute(true) })
	case c == '{':
		return p.dict("{", "}")
	case c == '<':
		return p.dict("<", ">")
	case c == '(':
		return p.signature()
	case c == '#':
		return p.dialectAttribute()
	case c == '-' || isDigit(c):
		return p.number(typed)
	case p.sees("dense"), p.sees("dense_resource"):
		return p.dense()
	case p.accept("array"):
		return p.array()
	}
	word := p.word("an attribute")
	if p.at < len(p.text) && strings.IndexByte("<(", p.text[p.at]) >= 0 {
		p.skipBrackets()
		return opaque{}
	}
	if word == "true" || word == "false" {
		return word == "true"
	}
	return word
}

func (p *parser) number(typed bool) any {
	start, text := p.here(), p.numeral()
	if typed && p.accept(":") {
		p.word("the type of the number")
	}
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	if strings.HasPrefix(text, "0x") { // The bits of a NaN or an infinity.
		return opaque{}
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil {
		p.failAt(start, "%.40q is not a number", text)
	}
	return x
}

func (p *parser) array() []any {
	p.expect("<")
	p.word("an element type")
	if p.accept(">") {
		return nil
	}
	return listOf(p, ":", ">", func() any { return p.attribute(false) })
}

func (p *parser) dict(open, end string) Dict { return listOf(p, open, end, p.entry) }

func (p *parser) entry() (e Entry) {
	if p.peek() == '"' {
		e.Name = p.quoted()
	} else {
		e.Name = p.word("the name of an attribute")
	}
	if e.Value = true; !p.accept("=") {
		return e
	}
	start := p.here()
	e.Value = p.attribute(true)
	if text, ok := e.Value.(string); ok && e.Name == "mhlo.sharding" {
		e.Value = p.tiling(text, start)
	}
	return e
}

// optionalDict reads the attributes that most ops may have before their types.
func (p *parser) optionalDict() Dict {
	if !p.sees("{") {
		return nil
	}
	return p.dict("{", "}")
}

func (p *parser) dialectAttribute() any {
	start, name := p.here(), p.named("#")
	if !p.sees("<") {
		value, ok := p.aliases[name]
		if !ok {
			p.failAt(start, "the attribute #%.40s is not defined", name)
		}
		return value
	}
	switch name {
	case "stablehlo", "chlo": // A keyword, after the name of its kind.
		p.expect("<")
		p.word("a kind of keyword")
		keyword := p.word("a keyword")
		p.expect(">")
		return keyword
	case "stablehlo.dot", "stablehlo.gather", "stablehlo.scatter", "stablehlo.channel_handle", "chlo.ragged_dot":
		return p.dict("<", ">")
	case "stablehlo.conv":
		if p.expect("<"); p.sees("raw") {
			return p.dict("raw", ">")
		}
		numbers := p.convolutionAxes()
		p.expect(">")
		return numbers
	case "sdy.mesh":
		return p.mesh()
	case "sdy.sharding":
		return p.sharding()
	case "sdy.sharding_per_value":
		p.expect("<")
		shardings := p.shardings()
		p.expect(">")
		return shardings
	case "sdy":
		if p.expect("<"); p.accept("manual_axes") {
			names := p.axisNames()
			p.expect(">")
			return names
		}
		p.at = start + len("#sdy")
	}
	p.skipBrackets()
	return opaque{}
}

// convolutionAxes reads "[b, 0, f]x[0, i, o]->[b, 0, f]".
func (p *parser) convolutionAxes() (numbers Dict) {
	operand := func(prefix string, roles map[string]string) {
		start, labels := p.here(), listOf(p, "[", "]", p.numeral)
		space := make([]any, max(len(labels)-2, 0))
		for axis, label := range labels {
			if role := roles[label]; role != "" {
				numbers = append(numbers, Entry{prefix + role + "_dimension", axis})
			} else if i, err := strconv.Atoi(label); err == nil && i >= 0 && i < len(space) {
				space[i] = axis
			} else {
				p.failAt(start, "%.40q labels no axis of a convolution here", label)
			}
		}
		numbers = append(numbers, Entry{prefix + "spatial_dimensions", space})
	}
	images := map[string]string{"b": "batch", "f": "feature"}
	operand("input_", images)
	p.expect("x")
	operand("kernel_", map[string]string{"i": "input_feature", "o": "output_feature"})
	p.expect("->")
	operand("output_", images)
	return numbers
}
