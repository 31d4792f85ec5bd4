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
func declared(values []value) string {
	return joined(values, func(v value) string { return v.name + ": " + typeText(v.Type) })
}

func shaped(t tensor.Type, shape tensor.Shape) tensor.Type {
	return tensor.Type{DType: t.DType, Shape: shape}
}

func ones(n int) []int { return slices.Repeat([]int{1}, n) }

// block is a list of ops being written.
type block struct {
	*module
	indent string
	// lines holds strings, and manual computations, which can gain results until the block ends.
	lines []any
	// open is the manual computation that ops on the devices' own values go to, if one has begun.
	open *manual
	// local says that the block is inside a manual computation.
	local bool
}

func (b *block) String() string {
	var text strings.Builder
	for _, line := range b.lines {
		fmt.Fprintln(&text, line)
	}
	return text.String()
}

func (b *block) inner() *block {
	return &block{module: b.module, indent: b.indent + "  ", local: b.local}
}

func (m *module) fresh(t tensor.Type) value {
	m.names++
	return value{fmt.Sprint("%", m.names), t}
}

// defineAll writes an op with results of the given types.
func (b *block) defineAll(types []tensor.Type, format string, args ...any) []value {
	name, results := b.fresh(tensor.Type{}).name, make([]value, len(types))
	for i, t := range types {
		results[i] = value{name, t}
		if len(types) > 1 {
			results[i].name += fmt.Sprint("#", i)
		}
	}
	if len(types) > 1 {
		name += fmt.Sprint(":", len(types))
	}
	b.lines = append(b.lines, b.indent+name+" = "+fmt.Sprintf(format, args...)+b.location())
	return results
}

func (b *block) define(t tensor.Type, format string, args ...any) value {
	return b.defineAll([]tensor.Type{t}, format, args...)[0]
}

func signature(args []value, results ...tensor.Type) string {
	text := joined(results, typeText)
	if len(results) != 1 {
		text = "(" + text + ")"
	}
	return "(" + joined(typesOf(args), typeText) + ") -> " + text
}

// apply writes an op of StableHLO in its short form, with settings after the operands.
func (b *block) apply(name string, t tensor.Type, settings string, args ...value) value {
	return b.define(t, "stablehlo.%s %s%s : %s", name, names(args), settings, signature(args, t))
}

// same writes an op whose operands and result have one type.
func (b *block) same(name string, args ...value) value {
	return b.define(args[0].Type, "stablehlo.%s %s : %s", name, names(args), typeText(args[0].Type))
}

// generic writes an op of StableHLO in the form that every op has.
func (b *block) generic(name string, results []tensor.Type, args []value, settings string, regions ...string) []value {
	text := fmt.Sprintf(`"stablehlo.%s"(%s)`, name, names(args))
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
	params, header := list.Map(types, b.fresh), ""
	if len(params) > 0 {
		header = b.indent + "^bb0(" + declared(params) + "):\n"
	}
	return b.braced(header, func(b *block) []value { return body(b, params) })
}

func (b *block) braced(header string, body func(b *block) []value) string {
	origin, inner := b.origin, b.inner()
	results := body(inner)
	b.origin = origin
	inner.end("stablehlo.return", results)
	return "{\n" + header + inner.String() + b.indent + "}"
}

func (b *block) end(terminator string, results []value) {
	if len(results) > 0 {
		terminator += " " + names(results) + " : " + joined(typesOf(results), typeText)
	}
	b.lines = append(b.lines, b.indent+terminator)
}

// maxConstantBytes keeps a module well within the 2 GiB of the protocol buffer that XLA holds it in.
const maxConstantBytes = 500_000_000

func (b *block) constant(x *tensor.Tensor) value {
	if b.constantBytes += x.Type().Bytes(); b.constantBytes > maxConstantBytes {
		b.fail("a module holds at most %s of constants and captured tensors; pass large ones (here %v) as arguments", units.Bytes(maxConstantBytes), x.Type())
	}
	if x.Type().Rank() > 0 {
		b.must(b.reserve(int64(b.constantBytes) * textPerByte))
	}
	return b.define(x.Type(), "stablehlo.constant dense<%s> : %s", elements(x), typeText(x.Type()))
}

// textPerByte is two digits in each of the copies that are alive while the text is put together.
const textPerByte = 6

// fill returns a tensor with one number everywhere.
func (b *block) fill(t tensor.Type, number float64) value {
	x := tensor.New(tensor.Type{DType: t.DType})
	x.SetFloats([]float64{number})
	return b.spread(b.constant(x), t.Shape)
}

// spread gives a 0-d value a shape, and leaves any other as it is.
func (b *block) spread(x value, shape tensor.Shape) value {
	if x.Rank() == len(shape) {
		return x
	}
	return b.broadcast(x, shape, nil)
}

func (b *block) convert(x value, d tensor.DType) value {
	if x.DType == d {
		return x
	}
	return b.apply("convert", tensor.Type{DType: d, Shape: x.Shape}, "", x)
}

// widen makes F32 of a 16-bit float, since XLA would round each partial result.
func (b *block) widen(x value) value {
	if !x.DType.IsFloat() {
		return x
	}
	return b.convert(x, x.DType.Accumulator())
}
