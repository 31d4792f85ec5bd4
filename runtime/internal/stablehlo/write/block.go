package write

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/tensor"
)

// value is a value of the text.
type value struct {
	name string
	tensor.Type
}

func names(values []value) string { return joined(values, func(v value) string { return v.name }) }

func typesOf(values []value) []tensor.Type {
	return list.Map(values, func(v value) tensor.Type { return v.Type })
}

func typesText(values []value) string { return joined(typesOf(values), typeText) }

// declared writes values as parameters: "%1: tensor<f32>, %2: tensor<f32>".
func declared(values []value) string {
	return joined(values, func(v value) string { return v.name + ": " + typeText(v.Type) })
}

func signature(args []value, results ...tensor.Type) string {
	text := joined(results, typeText)
	if len(results) != 1 {
		text = "(" + text + ")"
	}
	return "(" + typesText(args) + ") -> " + text
}

func withShape(t tensor.Type, shape tensor.Shape) tensor.Type {
	return tensor.Type{DType: t.DType, Shape: shape}
}

func zeros(n int) []int { return make([]int, n) }
func ones(n int) []int  { return slices.Repeat([]int{1}, n) }

// block is a list of ops being written.
type block struct {
	*module
	indent string
	// lines holds strings, and manual computations, which can gain results until the block ends.
	lines []any
	// open is the manual computation that ops on the devices' own values go to, if one has begun.
	open *manual
	// inManual says that the block is inside a manual computation.
	inManual bool
	// failures holds the code of each check so far.
	failures []*operand
}

func (b *block) String() string {
	var text strings.Builder
	for _, line := range b.lines {
		fmt.Fprintln(&text, line)
	}
	return text.String()
}

// inner returns an empty block, for a region of an op of this one.
func (b *block) inner() *block {
	return &block{module: b.module, indent: b.indent + "  ", inManual: b.inManual}
}

func (m *module) freshName() string {
	m.lastName++
	return fmt.Sprint("%", m.lastName)
}

func (m *module) fresh(t tensor.Type) value { return value{m.freshName(), t} }

// defineAll writes an op with results of the given types. Several are "%7:2", and are used as "%7#0" and "%7#1".
func (b *block) defineAll(types []tensor.Type, format string, args ...any) (results []value) {
	name := b.freshName()
	if len(types) == 1 {
		results = []value{{name, types[0]}}
	} else {
		for i, t := range types {
			results = append(results, value{fmt.Sprint(name, "#", i), t})
		}
		name += fmt.Sprint(":", len(types))
	}
	b.lines = append(b.lines, b.indent+name+" = "+fmt.Sprintf(format, args...)+b.location())
	return results
}

func (b *block) define(t tensor.Type, format string, args ...any) value {
	return b.defineAll([]tensor.Type{t}, format, args...)[0]
}

// pretty writes an op in its short form, with settings after the operands.
func (b *block) pretty(name string, t tensor.Type, settings string, args ...value) value {
	return b.define(t, "%s %s%s : %s", name, names(args), settings, signature(args, t))
}

// generic writes an op in the form that every op has.
func (b *block) generic(name string, results []tensor.Type, args []value, settings string, regions ...string) []value {
	text := fmt.Sprintf("%q(%s)", name, names(args))
	if settings != "" {
		text += " <{" + settings + "}>"
	}
	if len(regions) > 0 {
		text += " (" + strings.Join(regions, ", ") + ")"
	}
	return b.defineAll(results, "%s : %s", text, signature(args, results...))
}

// region returns the text of a region with parameters of the given types.
func (b *block) region(types []tensor.Type, body func(b *block, params []value) []value) string {
	params, inner := list.Map(types, b.fresh), b.inner()
	inner.lines = []any{b.indent + "^bb0(" + declared(params) + "):"}
	return b.enclose(inner, body(inner, params))
}

// enclose ends an inner block, and returns it as the text of a region.
func (b *block) enclose(inner *block, results []value) string {
	inner.end("stablehlo.return", results)
	return "{\n" + inner.String() + b.indent + "}"
}

func (b *block) end(terminator string, results []value) {
	if len(results) > 0 {
		terminator += " " + names(results) + " : " + typesText(results)
	}
	b.lines = append(b.lines, b.indent+terminator)
}

const (
	// maxConstantBytes keeps a module well within the 2 GiB of the protocol buffer that XLA holds it in.
	maxConstantBytes = 500_000_000
	// textPerByte is two digits in each of the copies that are alive while the text is put together.
	textPerByte = 6
)

func (b *block) constant(x *tensor.Tensor) value {
	b.constantBytes += x.Type().Bytes()
	if b.constantBytes > maxConstantBytes {
		b.fail("a module holds at most %s of constants and captured tensors; pass large ones (here %v) as arguments",
			units.Bytes(maxConstantBytes), x.Type())
	}
	if x.Type().Rank() > 0 {
		b.must(b.reserve(int64(b.constantBytes) * textPerByte))
	}
	return b.define(x.Type(), "stablehlo.constant dense<%s> : %s", elements(x), typeText(x.Type()))
}

// full returns a tensor with one number everywhere.
func (b *block) full(t tensor.Type, number float64) value {
	x := tensor.New(tensor.Type{DType: t.DType})
	x.SetFloats([]float64{number})
	return b.splat(b.constant(x), t.Shape)
}
