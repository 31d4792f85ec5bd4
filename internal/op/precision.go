package op

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// Floats narrower than f32 are for storing values. This file says when an op computes in something wider, so that
// it rounds once, at its end, and nothing overflows or underflows on the way to a result that fits.

// epsilon is the gap between 1 and the next number of a floating dtype.
func epsilon(d tensor.DType) float64 { return math.Ldexp(1, 1-d.Precision()) }

// hasShortRange reports whether ordinary numbers are too large or too small for d, as they are for f16.
// Bf16 has the range of f32.
func hasShortRange(d tensor.DType) bool { return d.IsFloat() && d.MaxFinite() < math.MaxInt32 }

// widened returns x as f32, unless it is f64.
func widened(x *value) *value { return cast(x, tensor.Promote(x.DType, tensor.F32)) }

// rangeSafeDType is f32 for a float of short range, and else d.
func rangeSafeDType(d tensor.DType) tensor.DType {
	if hasShortRange(d) {
		return tensor.F32
	}
	return d
}

func rangeSafe(x *value) *value { return cast(x, rangeSafeDType(x.DType)) }

// partialSumDType is the dtype in which devices hold their parts of a sum whose result is d. In eight bits the parts
// would lose most of their digits, or overflow although their sum fits.
func partialSumDType(d tensor.DType) tensor.DType {
	if d.IsFloat() && d.Size() == 1 {
		return d.Accumulator()
	}
	return d
}

// factors brings the operands of a matmul or a convolution to one dtype, and returns the one that they promote to.
// The two differ if that is a narrow float which would change an integer: an i32 of 70000 is infinite as an f16.
func factors(xs ...*value) (converted []*value, common tensor.DType) {
	common = commonDType(list.Map(xs, func(x *value) any { return x }))
	wouldChange := func(x *value) bool { return x.DType.IsInteger() && 8*x.DType.Size() > common.Precision() }
	working := common
	if common.IsNarrowFloat() && slices.ContainsFunc(xs, wouldChange) {
		working = tensor.F32
	}
	return list.Map(xs, func(x *value) *value { return cast(x, working) }), common
}

// unrounded makes a formula round narrow floats only once, at its end.
func unrounded(f func(x, y *value) *value) func(x, y *value) *value {
	return func(x, y *value) *value {
		if !x.DType.IsFloat() {
			return f(x, y)
		}
		return cast(f(widened(x), widened(y)), x.DType)
	}
}

// rounded returns the number of a floating dtype that is nearest to n.
func rounded(n float64, d tensor.DType) float64 {
	x := tensor.New(tensor.Type{DType: d})
	x.SetFloats([]float64{n})
	return x.Floats()[0]
}

func isFinite(n float64) bool { return math.Abs(n) <= math.MaxFloat64 }

// overflows reports whether a finite number is too large for a floating dtype.
func overflows(n float64, d tensor.DType) bool {
	return math.Abs(n) > d.MaxFinite() && isFinite(n) && !isFinite(rounded(n, d))
}

// workingDType is the dtype in which an elementwise op takes its operands, where they promote to the float d.
// It is wider than d if that would change one of them:
//
//	f16 * 0.5          f16
//	f16 * 131072       f32, since the number is infinite as an f16
//	bf16 - 257         f32, since the number is 256 as a bf16
//	f16 / i32 tensor   f32, since a count may pass 65504
//	f32 * 1e40         f64
//
// A comparison rounds a number that is in range, so that a tensor made of 0.1 equals 0.1.
func workingDType(d tensor.DType, operands []any, compares bool) tensor.DType {
	working := d
	for _, operand := range operands {
		if x, ok := operand.(*value); ok && d.IsNarrowFloat() && x.DType.IsInteger() {
			working = tensor.Promote(working, tensor.F32)
		}
		if n, ok := asNumber(operand); ok {
			working = tensor.Promote(working, dtypeForNumber(n, d, compares))
		}
	}
	return working
}

// dtypeForNumber returns the narrowest of d, f32 and f64 that holds n well enough.
func dtypeForNumber(n float64, d tensor.DType, compares bool) tensor.DType {
	if math.IsInf(n, 0) && !d.HasInfinity() {
		return tensor.F32
	}
	if d == tensor.F64 || n == 0 || !isFinite(n) {
		return d
	}
	const smallestNormalF32 = 0x1p-126
	if size := math.Abs(n); size >= smallestNormalF32 && size <= math.MaxFloat32 && d == tensor.F32 {
		return d
	}
	nearest := rounded(n, d)
	switch {
	case nearest == n, compares && nearest != 0 && isFinite(nearest):
		return d
	case d == tensor.F32:
		return tensor.F64
	default:
		return dtypeForNumber(n, tensor.F32, compares)
	}
}
