package op

import (
	"github.com/tlua/tlua/runtime/tensor"
)

// power wraps around on overflow. A negative exponent gives the truncated reciprocal.
func power(x, y int64, d tensor.DType) int64 {
	if compare(y, 0, d) < 0 && x != 1 && x != -1 {
		return 0
	}
	result := int64(1)
	for bits := uint64(y); bits != 0; bits >>= 1 {
		if bits&1 == 1 {
			result *= x
		}
		x *= x
	}
	return result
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
