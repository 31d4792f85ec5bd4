package op

import (
	"math"

	"github.com/tlua/tlua/runtime/tensor"
)

// There are two divisions. That of div and rem truncates, as C does: -7 by 2 is -3, and leaves -1.
// That of floor_div and mod rounds down, as Lua does: -7 by 2 is -4, and leaves 1.

// quotient truncates. As in XLA, a division by 0 gives -1.
func quotient(x, y int64, d tensor.DType) int64 {
	switch {
	case y == 0:
		return -1
	case d == tensor.U64:
		return int64(uint64(x) / uint64(y))
	default:
		return x / y
	}
}

func remainder(x, y int64, d tensor.DType) int64 { return x - y*quotient(x, y, d) }

func floorQuotientOfIntegers(x, y int64, d tensor.DType) int64 {
	roundedUp := !d.IsUnsigned() && remainder(x, y, d) != 0 && compare(x, 0, d) != compare(y, 0, d)
	return quotient(x, y, d) - truth[int64](roundedUp)
}

func moduloOfIntegers(x, y int64, d tensor.DType) int64 {
	if y == 0 {
		return 0
	}
	r := remainder(x, y, d)
	if r != 0 && compare(r, 0, d) != compare(y, 0, d) {
		r += y
	}
	return r
}

func modulo(x, y float64) float64 {
	r := math.Mod(x, y)
	if r != 0 && (r < 0) != (y < 0) {
		r += y
	}
	return r
}

// floorQuotient goes by the remainder, since x / y may round up to a whole number.
func floorQuotient(x, y float64) float64 {
	if y == 0 {
		return x / y
	}
	r := math.Mod(x, y)
	return math.Round((x-r)/y) - truth[float64](r != 0 && (r < 0) != (y < 0))
}

// remainderGradient serves both remainders: r is x less a whole number of y.
func remainderGradient(x, y, r, dr *value) (*value, *value) {
	return dr, mul(dr, pointwise("round", div(sub(r, x), y)))
}

// overshoots is true where a division by y that left the remainder r was rounded up.
func overshoots(r, y *value) *value {
	opposed := pointwise("ne", pointwise("lt", r, 0), pointwise("lt", y, 0))
	return and(pointwise("ne", r, 0), opposed)
}

// flooredRemainder and flooredQuotient are the formulas for an export, since StableHLO only truncates.
func flooredRemainder(x, y *value) *value {
	r := pointwise("rem", x, y)
	r = where(overshoots(r, y), add(r, y), r)
	if x.DType.IsFloat() {
		return r
	}
	return where(pointwise("eq", y, 0), 0, r)
}

func flooredQuotient(x, y *value) *value {
	r := pointwise("rem", x, y)
	if x.DType.IsFloat() {
		truncated := pointwise("round", div(sub(x, r), y))
		return where(pointwise("eq", y, 0), div(x, y), sub(truncated, overshoots(r, y)))
	}
	if x.DType.IsUnsigned() {
		return div(x, y)
	}
	signsDiffer := pointwise("ne", pointwise("sign", x), pointwise("sign", y))
	return sub(div(x, y), and(pointwise("ne", r, 0), signsDiffer))
}
