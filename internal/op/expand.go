package op

import (
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Expansion returns a formula for a primitive that StableHLO lacks, or nil for any other op. It is
// for writing a program out: our own devices have kernels, and the formula need have no gradient.
func Expansion(o graph.Op, args []tensor.Type) graph.Composite {
	switch o := o.(type) {
	case Pointwise:
		if f := o.expansion(args[0].DType); f != nil {
			return expansion(func(args []*value) []*value { return []*value{f(args[0], args[len(args)-1])} })
		}
	case checkIndex:
		return formula(o.unchecked)
	case cumProd:
		return formula(o.byDoubling)
	case random:
		return formula(o.hashed)
	case matrixOp:
		return expansion(o.byLoops)
	}
	return nil
}

// expansion is a [graph.Composite] of at least one argument.
type expansion func(args []*value) []*value

func (f expansion) Decompose(_ *graph.Builder, args []*value) []*value { return f(args) }

func (o Pointwise) expansion(d tensor.DType) func(x, y *value) *value {
	wide := func(f func(x, y *value) *value) func(x, y *value) *value {
		return func(x, y *value) *value { return cast(f(widened(x), widened(y)), d) }
	}
	switch {
	case o == "isnan":
		return func(x, _ *value) *value { return pointwise("ne", x, x) }
	case o == "relu":
		return func(x, _ *value) *value { return pointwise("maximum", x, 0) }
	case o == "silu":
		return wide(func(x, _ *value) *value { return mul(x, pointwise("sigmoid", x)) })
	case o == "gelu":
		return wide(func(x, _ *value) *value { return mul(mul(x, 0.5), pointwise("erfc", mul(x, -1/math.Sqrt2))) })
	case o == "gelu_tanh":
		return wide(func(x, _ *value) *value {
			return mul(x, pointwise("sigmoid", mul(x, add(mul(mul(x, x), geluScale*geluCubic), geluScale))))
		})
	case o == "sign" && d.IsUnsigned():
		return func(x, _ *value) *value { return pointwise("minimum", x, 1) }
	case o == "pow" && !d.IsFloat():
		return powerBySquaring
	case o == "mod":
		return flooredRemainder
	case o == "floor_div" && d.IsFloat():
		return wide(flooredQuotient)
	case o == "floor_div":
		return flooredQuotient
	}
	return nil
}

// overshoots is true where a division by y that left the remainder r was rounded up.
func overshoots(r, y *value) *value {
	opposed := pointwise("ne", pointwise("lt", r, 0), pointwise("lt", y, 0))
	return pointwise("logical_and", pointwise("ne", r, 0), opposed)
}

func flooredRemainder(x, y *value) *value {
	r := pointwise("rem", x, y)
	if r = where(overshoots(r, y), add(r, y), r); x.DType.IsFloat() {
		return r
	}
	return where(pointwise("eq", y, 0), 0, r)
}

func flooredQuotient(x, y *value) *value {
	r := pointwise("rem", x, y)
	if x.DType.IsFloat() {
		return where(pointwise("eq", y, 0), div(x, y), sub(pointwise("round", div(sub(x, r), y)), overshoots(r, y)))
	}
	if x.DType.IsUnsigned() {
		return div(x, y)
	}
	signsDiffer := pointwise("ne", pointwise("sign", x), pointwise("sign", y))
	return sub(div(x, y), pointwise("logical_and", pointwise("ne", r, 0), signsDiffer))
}

// powerBySquaring reads every bit of the exponent, of which XLA's own power reads only the lowest.
func powerBySquaring(x, y *value) *value {
	result, square := literal(x.Builder(), 1, x.DType), x
	for bit := range 8 * x.DType.Size() {
		set := pointwise("bitwise_and", pointwise("right_shift", y, bit), 1)
		result, square = where(set, mul(result, square), result), mul(square, square)
	}
	return where(pointwise("logical_and", pointwise("lt", y, 0), pointwise("ne", pointwise("abs", x), 1)), 0, result)
}

// unchecked leaves an index that is out of range to the op that uses it, since StableHLO has no errors.
func (o checkIndex) unchecked(indices *value) *value {
	d := indexDType(o.Size)
	if indices.DType.Size() < d.Size() {
		indices = cast(indices, d)
	}
	if o.FromEnd && !indices.DType.IsUnsigned() {
		indices = where(pointwise("lt", indices, 0), add(indices, o.Size), indices)
	}
	if indices.DType != d { // So that a narrower dtype does not wrap it into range.
		indices = pointwise("minimum", indices, o.Size)
		if !indices.DType.IsUnsigned() {
			indices = pointwise("maximum", indices, -1)
		}
	}
	return cast(indices, d)
}

func (o cumProd) byDoubling(x *value) *value {
	products := x
	if x.DType.IsFloat() {
		products = widened(x)
	}
	for reach := 1; reach < x.Shape[o.axis]; reach *= 2 {
		products = mul(products, shifted(products, o.axis, reach, 1))
	}
	return cast(products, x.DType)
}

// hashed is [random.Eval] in ops.
func (o random) hashed(state *value) *value {
	b := state.Builder()
	word := func(bits uint64) *value {
		x := tensor.New(tensor.Type{DType: tensor.U64})
		tensor.Data[uint64](x)[0] = bits
		return b.Apply(Constant{x})[0]
	}
	fold := func(z *value, by int) *value { return pointwise("bitwise_xor", z, pointwise("right_shift", z, by)) }
	mixed := func(z *value) *value {
		return fold(mul(fold(mul(fold(z, 30), word(firstMixer)), 27), word(secondMixer)), 31)
	}
	inner := mixed(state)
	counters := inner
	for axis, stride := range o.places.Strides {
		indices := b.Apply(Iota{Type: tensor.Type{DType: tensor.U64, Shape: o.typ.Shape}, Axis: axis})[0]
		counters = add(counters, mul(indices, word(uint64(stride)*golden)))
	}
	words := mixed(pointwise("bitwise_xor", mixed(counters), mixed(pointwise("bitwise_not", inner))))
	top := func(bits int, d tensor.DType) *value { return cast(pointwise("right_shift", words, 64-bits), d) }
	switch d := o.typ.DType; o.kind {
	case uniform:
		return cast(mul(top(significands[d], max(d, tensor.F32)), math.Ldexp(1, -significands[d])), d)
	case normal:
		return cast(mul(pointwise("erf_inv", sub(mul(add(top(52, tensor.F64), 0.5), 0x1p-51), 1)), math.Sqrt2), d)
	default:
		return words
	}
}

// byLoops keeps the promises of [matrixOp.Eval] around the formula of a routine.
func (o matrixOp) byLoops(args []*value) []*value {
	a := args[0]
	if a.Shape.Size() == 0 {
		return list.Map(o.results(graph.Types(args)), func(t tensor.Type) *value { return full(a.Builder(), t.Shape, 1, t.DType) })
	}
	results, ok := map[matrixOp]func(a, b *value) ([]*value, *value){
		"solve": solveByLoops, "det": detByLoops, "cofactors": cofactorsByLoops, "cholesky": choleskyByLoops,
		"qr": qrByLoops, "svd": svdByLoops, "eigh": eighByLoops,
	}[o](a, args[len(args)-1])
	for _, arg := range args {
		finite := reduce(mesh.Min, pointwise("isfinite", arg), []int{a.Rank() - 2, a.Rank() - 1})
		if ok == nil {
			ok = finite
		} else {
			ok = pointwise("logical_and", ok, finite)
		}
	}
	return list.Map(results, func(x *value) *value { return where(broadcast(ok, x.Shape, allAxes(ok)), x, math.NaN()) })
}
