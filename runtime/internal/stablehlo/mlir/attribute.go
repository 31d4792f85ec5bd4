package mlir

import (
	"strconv"
	"strings"
)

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
	hasBrackets := p.at < len(p.text) && strings.IndexByte("<(", p.text[p.at]) >= 0
	switch {
	case hasBrackets:
		p.skipBrackets()
		return opaque{}
	case word == "true" || word == "false":
		return word == "true"
	}
	return word
}

func (p *parser) number(typed bool) any {
	start := p.here()
	text := p.numeral()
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

// array reads the "<i64: 1, 2>" or "<i64>" after the word array.
func (p *parser) array() []any {
	p.expect("<")
	p.word("an element type")
	if p.accept(">") {
		return nil
	}
	return listOf(p, ":", ">", func() any { return p.attribute(false) })
}

func (p *parser) dict(open, end string) Dict { return listOf(p, open, end, p.entry) }

// entry reads "name = value", or a name alone, whose value is true.
func (p *parser) entry() Entry {
	var name string
	if p.peek() == '"' {
		name = p.quoted()
	} else {
		name = p.word("the name of an attribute")
	}
	if !p.accept("=") {
		return Entry{Name: name, Value: true}
	}
	start := p.here()
	value := p.attribute(true)
	if text, ok := value.(string); ok {
		switch name { // XLA keeps these in strings.
		case "mhlo.sharding":
			value = p.hloSharding(text, start)
		case "xla.sdy.sharding", "xla.sdy.meshes":
			value = p.quotedAttribute(text, start)
		}
	}
	return Entry{Name: name, Value: value}
}

// quotedAttribute reads an attribute from the text of the string at an offset, which gets the blame for its faults.
func (p *parser) quotedAttribute(text string, at int) any {
	if p.outer != nil {
		p.failAt(at, "an attribute in a string cannot hold another")
	}
	inner := newParser(p.ctx, p.name, strings.ReplaceAll(text, `\"`, `"`)) // Older versions escape it twice.
	inner.outer, inner.outerAt = p, at
	value := inner.attribute(true)
	if inner.here() < len(inner.text) {
		inner.expected("the end of the string")
	}
	p.Shardings = append(p.Shardings, inner.Shardings...)
	return value
}

// optionalDict reads the attributes that most ops may have before their types.
func (p *parser) optionalDict() Dict {
	if !p.sees("{") {
		return nil
	}
	return p.dict("{", "}")
}

// dialectAttribute reads one that starts with "#": an alias, or one whose dialect gives it a syntax of its own.
func (p *parser) dialectAttribute() any {
	start := p.here()
	name := p.named("#")
	if !p.sees("<") {
		value, ok := p.aliases[name]
		if !ok {
			p.failAt(start, "the attribute #%.40s is not defined", name)
		}
		return value
	}
	switch name {
	case "stablehlo", "chlo": // As in #stablehlo<precision DEFAULT>.
		p.expect("<")
		p.word("a kind of keyword")
		keyword := p.word("a keyword")
		p.expect(">")
		return keyword
	case "stablehlo.dot", "stablehlo.dot_algorithm", "stablehlo.gather", "stablehlo.scatter",
		"stablehlo.channel_handle", "chlo.ragged_dot":
		return p.dict("<", ">")
	case "stablehlo.conv":
		p.expect("<")
		if p.sees("raw") {
			return p.dict("raw", ">")
		}
		numbers := p.convolutionAxes()
		p.expect(">")
		return numbers
	case "stablehlo.replica_group_mesh_axes":
		return p.groupAxes()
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
		bracket := p.at
		p.expect("<")
		if p.accept("manual_axes") {
			names := p.axisNames()
			p.expect(">")
			return names
		}
		p.at = bracket
	}
	p.skipBrackets()
	return opaque{}
}

// convolutionAxes reads "[b, 0, f]x[0, i, o]->[b, 0, f]" as {input_batch_dimension = 0, ...}.
func (p *parser) convolutionAxes() (numbers Dict) {
	operand := func(prefix string, roles map[string]string) {
		start := p.here()
		labels := listOf(p, "[", "]", p.numeral)
		spatial := make([]any, max(len(labels)-2, 0))
		for axis, label := range labels {
			if role, ok := roles[label]; ok {
				numbers.set(prefix+role+"_dimension", axis)
				continue
			}
			i, err := strconv.Atoi(label)
			if err != nil || i < 0 || i >= len(spatial) {
				p.failAt(start, "%.40q labels no axis of a convolution here", label)
			}
			spatial[i] = axis
		}
		numbers.set(prefix+"spatial_dimensions", spatial)
	}
	images := map[string]string{"b": "batch", "f": "feature"}
	operand("input_", images)
	p.expect("x")
	operand("kernel_", map[string]string{"i": "input_feature", "o": "output_feature"})
	p.expect("->")
	operand("output_", images)
	return numbers
}
