package op

import (
	"math"
	mathbits "math/bits"
	"strings"

	"gonum.org/v1/gonum/mathext"

	"github.com/tlua/tlua/runtime/tensor"
)

// specialRows are the scalar functions that only StableHLO modules use. They have their names there.
func specialRows() []scalar {
	square := func(x *value) *value { return mul(x, x) }
	rsqrt := func(x *value) *value { return pointwise("rsqrt", x) }
	// row takes the derivative at x, where the result is r.
	row := func(stablehlo string, f func(float64) float64, slope func(x, r *value) *value) scalar {
		return scalar{
			name:      withoutDialect(stablehlo),
			stablehlo: stablehlo,
			float:     func(x, _ float64) float64 { return f(x) },
			grad:      func(x, _, r, dr *value) (*value, *value) { return mul(dr, slope(x, r)), nil },
		}
	}
	// counting counts among the bits that an integer of its dtype has. Spare is how many of 64 it lacks.
	counting := func(stablehlo string, count func(word uint64, spare int) int) scalar {
		return scalar{
			name:      withoutDialect(stablehlo),
			stablehlo: stablehlo,
			integer: func(x, _ int64, d tensor.DType) int64 {
				spare := 64 - 8*d.Size()
				return int64(count(uint64(x)<<spare>>spare, spare))
			},
		}
	}
	return []scalar{
		row("stablehlo.cbrt", math.Cbrt, func(_, r *value) *value { return div(1.0/3, square(r)) }),
		row("chlo.asin", math.Asin, func(x, _ *value) *value { return rsqrt(sub(1, square(x))) }),
		row("chlo.acos", math.Acos, func(x, _ *value) *value { return neg(rsqrt(sub(1, square(x)))) }),
		row("chlo.atan", math.Atan, func(x, _ *value) *value { return div(1, add(square(x), 1)) }),
		row("chlo.sinh", math.Sinh, func(x, _ *value) *value { return pointwise("cosh", x) }),
		row("chlo.cosh", math.Cosh, func(x, _ *value) *value { return pointwise("sinh", x) }),
		row("chlo.asinh", math.Asinh, func(x, _ *value) *value { return rsqrt(add(square(x), 1)) }),
		row("chlo.acosh", math.Acosh, func(x, _ *value) *value { return rsqrt(sub(square(x), 1)) }),
		row("chlo.atanh", math.Atanh, func(x, _ *value) *value { return div(1, sub(1, square(x))) }),
		row("chlo.erfc", math.Erfc, func(x, _ *value) *value { return mul(exp(neg(square(x))), -2/math.SqrtPi) }),
		row("chlo.erf_inv", math.Erfinv, func(_, r *value) *value { return mul(exp(square(r)), math.SqrtPi/2) }),
		row("chlo.lgamma", logGamma, func(x, _ *value) *value { return pointwise("digamma", x) }),
		row("chlo.digamma", digamma, func(x, _ *value) *value { return pointwise("polygamma", 1, x) }),
		row("chlo.bessel_i1e", scaledBesselI1, func(x, _ *value) *value {
			x.Builder().Fail("it has no gradient")
			return nil
		}),
		{
			name: "round_nearest_afz", float: func(x, _ float64) float64 { return math.Round(x) },
			stablehlo: "stablehlo.round_nearest_afz",
		},
		{
			name:      "polygamma",
			stablehlo: "chlo.polygamma",
			binary:    true,
			float:     polygamma,
			grad: func(n, x, _, dr *value) (*value, *value) {
				return nil, mul(dr, pointwise("polygamma", add(n, 1), x))
			},
		}, {
			name:      "zeta",
			stablehlo: "chlo.zeta",
			binary:    true,
			float:     zeta,
			grad: func(x, q, _, dr *value) (*value, *value) {
				return nil, mul(dr, mul(neg(x), pointwise("zeta", add(x, 1), q)))
			},
		},
		counting("stablehlo.popcnt", func(word uint64, _ int) int { return mathbits.OnesCount64(word) }),
		counting("stablehlo.count_leading_zeros", func(word uint64, spare int) int {
			return mathbits.LeadingZeros64(word) - spare
		}),
	}
}

func withoutDialect(stablehlo string) Pointwise {
	_, name, _ := strings.Cut(stablehlo, ".")
	return Pointwise(name)
}

func logGamma(x float64) float64 {
	if math.IsInf(x, 0) {
		return math.Inf(1)
	}
	y, _ := math.Lgamma(x)
	return y
}

func isPole(x float64) bool { return x <= 0 && x == math.Floor(x) }

func digamma(x float64) float64 {
	if isPole(x) {
		return math.NaN()
	}
	return mathext.Digamma(x)
}

func polygamma(n, x float64) float64 {
	switch {
	case n == 0:
		return digamma(x)
	case n < 0 || n != math.Floor(n):
		return math.NaN()
	default:
		return (2*math.Mod(n, 2) - 1) * math.Gamma(n+1) * zeta(n+1, x)
	}
}

// zeta is Hurwitz's. Gonum panics outside its domain, and sums a term for each whole step from q up to 0.
func zeta(x, q float64) float64 {
	const farthest = -1 << 20
	evenPowerOfZero := isPole(q) && x > 1 && math.Mod(x, 2) == 0
	inDomain := x > 1 && q > farthest && !isPole(q)
	rootOfNegative := q < 0 && x != math.Floor(x)
	switch {
	case x == 1 || evenPowerOfZero:
		return math.Inf(1)
	case !inDomain || rootOfNegative:
		return math.NaN()
	default:
		return mathext.Zeta(x, q)
	}
}

// scaledBesselI1 is exp(-|x|)·I₁(x): by its power series near 0, and by its asymptotic one further out.
func scaledBesselI1(x float64) float64 {
	const far = 25
	a, sum := math.Abs(x), 0.0
	if a < far {
		for k, term := 1.0, a/2*math.Exp(-a); sum+term > sum; k++ {
			sum, term = sum+term, term*a*a/(4*k*(k+1))
		}
		return math.Copysign(sum, x)
	}
	for k, term := 1.0, 1/math.Sqrt(2*math.Pi*a); k < far; k++ {
		sum, term = sum+term, term*((2*k-1)*(2*k-1)-4)/(8*k*a)
	}
	return math.Copysign(sum, x)
}
