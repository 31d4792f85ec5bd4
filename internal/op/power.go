package op

import (
	"github.com/tlua/tlua/runtime/tensor"
)

// raise is x ^ y. Squares and cubes are products, which are faster and exact.
func raise(c *call) *value {
	x, y := c.operands()
	if !commonDType([]any{x, y}).IsFloat() {
		y = c.notBelowZero(y)
	}
	x, y = withRoom("pow", x, y)
	d := countingDType(commonDType([]any{x, y}))
	switch n, _ := asNumber(y); n {
	case 2:
		return mul(literal(c.Builder, x, d), x)
	case 3:
		base := literal(c.Builder, x, rangeSafeDType(d))
		return cast(mul(mul(base, base), base), d)
	}
	return checkedPointwise("pow", x, y)
}

func powerGradient(x, y, r, dr *value) (dx, dy *value) {
	zeroToTheZero := and(pointwise("eq", y, 0), pointwise("eq", x, 0)) // Its slope would be 0 times 1/0.
	byBase := mul(y, pointwise("pow", where(zeroToTheZero, 1, x), sub(y, 1)))
	byExponent := mul(r, log(where(pointwise("eq", x, 0), 1, x)))
	return mul(dr, byBase), mul(dr, byExponent)
}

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
	isFraction := and(pointwise("lt", y, 0), pointwise("ne", pointwise("abs", x), 1))
	return where(isFraction, 0, result)
}
