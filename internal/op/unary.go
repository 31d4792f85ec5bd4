package op

import (
	"cmp"
	"math"

	"github.com/tlua/tlua/runtime/tensor"
)

// The tanh form of GELU is x·sigmoid(geluScale·(x + geluCubic·x³)).
const (
	geluScale = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic = 0.044715
)

func unaryRows() []scalar {
	of := func(f func(float64) float64) func(x, _ float64) float64 {
		return func(x, _ float64) float64 { return f(x) }
	}
	// slope makes a gradient of the derivative at x, where the result is r.
	slope := func(f func(x, r *value) *value) func(x, _, r, dr *value) (*value, *value) {
		return func(x, _, r, dr *value) (*value, *value) { return mul(dr, f(x, r)), nil }
	}
	same := func(x, _ int64, _ tensor.DType) int64 { return x }
	positive := []any{positives(5, 4)}
	return []scalar{{
		name:            "neg",
		stablehlo:       "stablehlo.negate",
		doc:             "-x.",
		growth:          negates,
		bools:           boolsRefused,
		piecewiseLinear: true,
		float:           func(x, _ float64) float64 { return -x },
		integer:         func(x, _ int64, _ tensor.DType) int64 { return -x },
		grad:            func(_, _, _, dr *value) (*value, *value) { return neg(dr), nil },
	}, {
		name:            "abs",
		stablehlo:       "stablehlo.abs",
		formula:         itself,
		native:          canBeNegative,
		doc:             "The magnitude of x.",
		growth:          grows, // By one, for -128.
		bools:           boolsStay,
		float:           of(math.Abs),
		piecewiseLinear: true,
		integer:         func(x, _ int64, d tensor.DType) int64 { return x * int64(compare(x, 0, d)) },
		grad: func(x, _, _, dr *value) (*value, *value) {
			return where(pointwise("ge", x, 0), dr, neg(dr)), nil
		},
	}, {
		name:      "sign",
		stablehlo: "stablehlo.sign",
		doc:       "-1, 0 or 1, or NaN for NaN.",
		bools:     boolsRefused,
		float:     of(sign),
		integer:   func(x, _ int64, d tensor.DType) int64 { return int64(compare(x, 0, d)) },
		formula:   func(x, _ *value) *value { return pointwise("minimum", x, 1) },
		native:    func(d tensor.DType) bool { return !d.IsUnsigned() },
	}, {
		name:      "exp",
		stablehlo: "stablehlo.exponential",
		doc:       "e to the power x.",
		float:     of(math.Exp),
		grad:      slope(func(_, r *value) *value { return r }),
	}, {
		name:      "expm1",
		stablehlo: "stablehlo.exponential_minus_one",
		doc:       "exp(x) - 1, accurate near 0.",
		float:     of(math.Expm1),
		grad:      slope(func(x, _ *value) *value { return exp(x) }),
	}, {
		name:        "log",
		stablehlo:   "stablehlo.log",
		doc:         "The natural logarithm.",
		float:       of(logarithm),
		sample:      positive,
		steepAtZero: true,
		grad:        func(x, _, _, dr *value) (*value, *value) { return div(dr, x), nil },
	}, {
		name:      "log1p",
		stablehlo: "stablehlo.log_plus_one",
		doc:       "log(1 + x), accurate near 0.",
		float:     of(math.Log1p),
		sample:    positive,
		grad:      func(x, _, _, dr *value) (*value, *value) { return div(dr, add(x, 1)), nil },
	}, {
		name:        "sqrt",
		stablehlo:   "stablehlo.sqrt",
		doc:         "The square root.",
		float:       of(math.Sqrt),
		sample:      positive,
		steepAtZero: true,
		grad:        slope(func(_, r *value) *value { return div(0.5, r) }),
	}, {
		name:        "rsqrt",
		stablehlo:   "stablehlo.rsqrt",
		doc:         "1 / sqrt(x).",
		float:       of(func(x float64) float64 { return 1 / math.Sqrt(x) }),
		sample:      positive,
		steepAtZero: true,
		// r/x alone overflows from x = 1e-26.
		grad: func(x, _, r, dr *value) (*value, *value) { return div(mul(mul(dr, -0.5), r), x), nil },
	}, {
		name:      "sin",
		stablehlo: "stablehlo.sine",
		doc:       "The sine of x radians.",
		float:     of(math.Sin),
		grad:      slope(func(x, _ *value) *value { return pointwise("cos", x) }),
	}, {
		name:      "cos",
		stablehlo: "stablehlo.cosine",
		doc:       "The cosine of x radians.",
		float:     of(math.Cos),
		grad:      slope(func(x, _ *value) *value { return neg(pointwise("sin", x)) }),
	}, {
		name:      "tan",
		stablehlo: "stablehlo.tan",
		doc:       "The tangent of x radians.",
		float:     of(tangent),
		grad:      slope(func(_, r *value) *value { return add(mul(r, r), 1) }),
	}, {
		name:      "tanh",
		stablehlo: "stablehlo.tanh",
		doc:       "The hyperbolic tangent.",
		float:     of(math.Tanh),
		grad:      slope(func(_, r *value) *value { return mul(add(1, r), sub(1, r)) }),
	}, {
		name:      "erf",
		stablehlo: "chlo.erf",
		doc:       "The error function.",
		float:     of(math.Erf),
		grad:      slope(func(x, _ *value) *value { return mul(exp(neg(mul(x, x))), 2/math.SqrtPi) }),
	}, {
		name:      "sigmoid",
		stablehlo: "stablehlo.logistic",
		doc:       "1 / (1 + exp(-x)).",
		float:     of(sigmoid),
		grad:      slope(func(_, r *value) *value { return mul(r, sub(1, r)) }),
	}, {
		name:      "floor",
		stablehlo: "stablehlo.floor",
		formula:   itself,
		native:    tensor.DType.IsFloat,
		doc:       "x rounded down.",
		bools:     boolsStay,
		float:     of(math.Floor),
		integer:   same,
	}, {
		name:      "ceil",
		stablehlo: "stablehlo.ceil",
		formula:   itself,
		native:    tensor.DType.IsFloat,
		doc:       "x rounded up.",
		bools:     boolsStay,
		float:     of(math.Ceil),
		integer:   same,
	}, {
		name:      "round",
		stablehlo: "stablehlo.round_nearest_even",
		formula:   itself,
		native:    tensor.DType.IsFloat,
		doc:       "x rounded to the nearest whole number, and ties to the even one.",
		bools:     boolsStay,
		float:     of(math.RoundToEven),
		integer:   same,
	}, {
		name:      "isnan",
		doc:       "True where x is NaN.",
		givesBool: true,
		float:     func(x, _ float64) float64 { return truth[float64](math.IsNaN(x)) },
		formula:   func(x, _ *value) *value { return pointwise("ne", x, x) },
	}, {
		name:      "isfinite",
		stablehlo: "stablehlo.is_finite",
		doc:       "True where x is neither infinite nor NaN.",
		givesBool: true,
		float:     func(x, _ float64) float64 { return truth[float64](isFinite(x)) },
	}, {
		name:    "logical_not",
		onBools: "bitwise_not",
		doc:     "True where x is false or 0.",
		bools:   boolsOnly,
		integer: func(x, _ int64, _ tensor.DType) int64 { return 1 - x },
	}, {
		name:      "bitwise_not",
		stablehlo: "stablehlo.not",
		doc:       "x with each bit flipped.",
		bools:     boolsStay,
		integer: func(x, _ int64, d tensor.DType) int64 {
			if d == tensor.Bool {
				return 1 - x
			}
			return ^x
		},
	}, {
		name:            "relu",
		doc:             "max(x, 0).",
		piecewiseLinear: true,
		float:           func(x, _ float64) float64 { return max(x, 0) },
		integer:         func(x, _ int64, d tensor.DType) int64 { return choose(compare(x, 0, d) > 0, x, 0) },
		grad:            func(x, _, _, dr *value) (*value, *value) { return where(pointwise("gt", x, 0), dr, 0), nil },
		formula:         func(x, _ *value) *value { return pointwise("maximum", x, 0) },
	}, {
		name:  "silu",
		doc:   "x * sigmoid(x).",
		float: of(func(x float64) float64 { return x * sigmoid(x) }),
		grad: slope(func(x, r *value) *value {
			s := pointwise("sigmoid", x)
			return add(s, mul(mul(x, s), sub(1, s)))
		}),
		formula: unrounded(func(x, _ *value) *value { return mul(x, pointwise("sigmoid", x)) }),
	}, {
		name:  "gelu",
		float: of(func(x float64) float64 { return x * (math.Erfc(-x/math.Sqrt2) / 2) }),
		grad: slope(func(x, _ *value) *value {
			cumulative := mul(add(pointwise("erf", mul(x, 1/math.Sqrt2)), 1), 0.5)
			density := mul(exp(mul(mul(x, x), -0.5)), 1/(math.Sqrt2*math.SqrtPi))
			return add(cumulative, mul(x, density))
		}),
		formula: unrounded(func(x, _ *value) *value {
			return mul(mul(x, 0.5), pointwise("erfc", mul(x, -1/math.Sqrt2)))
		}),
	}, {
		name:  "gelu_tanh",
		float: of(func(x float64) float64 { return x * sigmoid(geluScale*(x+geluCubic*x*x*x)) }),
		grad: slope(func(x, _ *value) *value {
			// The sigmoid is long since 0 or 1 at this bound, which keeps infinity from multiplying that 0.
			square := pointwise("minimum", mul(x, x), 1e4)
			s := pointwise("sigmoid", mul(x, add(mul(square, geluScale*geluCubic), geluScale)))
			inner := add(mul(square, 3*geluScale*geluCubic), geluScale)
			return add(s, mul(mul(mul(x, s), sub(1, s)), inner))
		}),
		formula: unrounded(func(x, _ *value) *value {
			return mul(x, pointwise("sigmoid", mul(x, add(mul(mul(x, x), geluScale*geluCubic), geluScale))))
		}),
	}}
}

func itself(x, _ *value) *value { return x }

func canBeNegative(d tensor.DType) bool { return d != tensor.Bool && !d.IsUnsigned() }

// logarithm scales a subnormal number up, since on amd64 package math gives about -709 for them all.
func logarithm(x float64) float64 {
	if x > 0 && x < 0x1p-1022 {
		return math.Log(x*0x1p64) - 64*math.Ln2
	}
	return math.Log(x)
}

// tangent keeps the cubic term of a small angle, which package math drops while it is still worth 20 ULP.
func tangent(x float64) float64 {
	if math.Abs(x) < 1e-6 {
		return x + x*x*x/3
	}
	return math.Tan(x)
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func sign(x float64) float64 {
	if x == 0 || math.IsNaN(x) {
		return x
	}
	return math.Copysign(1, x)
}

// truth is 1 for true and 0 for false.
func truth[T int64 | float64](holds bool) T {
	if holds {
		return 1
	}
	return 0
}

func choose(first bool, x, y int64) int64 {
	if first {
		return x
	}
	return y
}

// compare orders two integers of dtype d.
func compare(x, y int64, d tensor.DType) int {
	if d == tensor.U64 {
		return cmp.Compare(uint64(x), uint64(y))
	}
	return cmp.Compare(x, y)
}
