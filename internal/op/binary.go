package op

import (
	"math"

	"github.com/tlua/tlua/runtime/tensor"
)

func binaryRows() []scalar {
	comparison := func(name Pointwise, doc string, holds func(x, y float64) bool) scalar {
		return scalar{
			name:      name,
			doc:       "True where " + doc + ".",
			givesBool: true,
			bools:     boolsStay,
			float:     func(x, y float64) float64 { return truth[float64](holds(x, y)) },
			integer: func(x, y int64, d tensor.DType) int64 {
				return truth[int64](holds(float64(compare(x, y, d)), 0))
			},
		}
	}
	both := func(x, y int64, _ tensor.DType) int64 { return x & y }
	either := func(x, y int64, _ tensor.DType) int64 { return x | y }
	xor := func(x, y int64, _ tensor.DType) int64 { return x ^ y }
	divisible := []any{floats(5, 4), positives(4)}
	return []scalar{{
		name:            "add",
		stablehlo:       "stablehlo.add",
		onBools:         "bitwise_or",
		doc:             "x + y.",
		bools:           boolsStay,
		growth:          grows,
		piecewiseLinear: true,
		float:           func(x, y float64) float64 { return x + y },
		integer:         func(x, y int64, _ tensor.DType) int64 { return x + y },
		grad:            func(_, _, _, dr *value) (*value, *value) { return dr, dr },
	}, {
		name:            "sub",
		stablehlo:       "stablehlo.subtract",
		doc:             "x - y.",
		bools:           boolsRefused,
		growth:          grows,
		piecewiseLinear: true,
		float:           func(x, y float64) float64 { return x - y },
		integer:         func(x, y int64, _ tensor.DType) int64 { return x - y },
		grad:            func(_, _, _, dr *value) (*value, *value) { return dr, neg(dr) },
	}, {
		name:            "mul",
		stablehlo:       "stablehlo.multiply",
		onBools:         "bitwise_and",
		doc:             "x * y.",
		bools:           boolsStay,
		growth:          grows,
		piecewiseLinear: true,
		float:           func(x, y float64) float64 { return x * y },
		integer:         func(x, y int64, _ tensor.DType) int64 { return x * y },
		grad: func(x, y, _, dr *value) (*value, *value) {
			dr = rangeSafe(dr)
			return mul(dr, y), mul(dr, x)
		},
	}, {
		name:      "div",
		stablehlo: "stablehlo.divide",
		doc:       "x / y as in XLA: integers truncate, and x / 0 is -1.",
		sample:    divisible,
		growth:    negates,
		float:     func(x, y float64) float64 { return x / y },
		integer:   quotient,
		grad: func(_, y, r, dr *value) (*value, *value) {
			dx := div(dr, y)
			return dx, neg(mul(dx, r))
		},
	}, {
		name:      "rem",
		stablehlo: "stablehlo.remainder",
		doc:       "The remainder of div, with the sign of x. For integers, x rem 0 is x.",
		sample:    divisible,
		float:     math.Mod,
		integer:   remainder,
		grad:      remainderGradient,
	}, {
		name:         "floor_div",
		doc:          "x / y rounded down. An integer division by 0 is an error.",
		sample:       divisible,
		growth:       negates,
		needsDivisor: true,
		float:        floorQuotient,
		formula:      unrounded(flooredQuotient),
		integer:      floorQuotientOfIntegers,
	}, {
		name:         "mod",
		doc:          "x % y, with the sign of y. For integers, x % 0 is an error.",
		sample:       divisible,
		needsDivisor: true,
		float:        modulo,
		grad:         remainderGradient,
		formula:      flooredRemainder,
		integer:      moduloOfIntegers,
	}, {
		name:        "pow",
		stablehlo:   "stablehlo.power",
		float:       math.Pow,
		integer:     power,
		formula:     powerBySquaring,
		native:      tensor.DType.IsFloat,
		growth:      grows,
		steepAtZero: true,
		grad:        powerGradient,
	}, {
		name:            "maximum",
		stablehlo:       "stablehlo.maximum",
		onBools:         "bitwise_or",
		doc:             "The larger of x and y, or NaN if either is.",
		bools:           boolsStay,
		piecewiseLinear: true,
		float:           func(x, y float64) float64 { return max(x, y) },
		integer:         func(x, y int64, d tensor.DType) int64 { return choose(compare(x, y, d) > 0, x, y) },
		grad:            extremumGradient,
	}, {
		name:            "minimum",
		stablehlo:       "stablehlo.minimum",
		onBools:         "bitwise_and",
		doc:             "The smaller of x and y, or NaN if either is.",
		bools:           boolsStay,
		piecewiseLinear: true,
		float:           func(x, y float64) float64 { return min(x, y) },
		integer:         func(x, y int64, d tensor.DType) int64 { return choose(compare(x, y, d) < 0, x, y) },
		grad:            extremumGradient,
	}, {
		name:      "atan2",
		stablehlo: "stablehlo.atan2",
		doc:       "The angle of the point (y, x), in radians.",
		float:     angle,
		sample:    divisible,
		grad:      angleGradient,
	},
		comparison("eq", "x equals y", func(x, y float64) bool { return x == y }),
		comparison("ne", "x differs from y", func(x, y float64) bool { return x != y }),
		comparison("lt", "x < y", func(x, y float64) bool { return x < y }),
		comparison("le", "x <= y", func(x, y float64) bool { return x <= y }),
		comparison("gt", "x > y", func(x, y float64) bool { return x > y }),
		comparison("ge", "x >= y", func(x, y float64) bool { return x >= y }),
		{name: "logical_and", doc: "True where both are.", bools: boolsOnly, integer: both, onBools: "bitwise_and"},
		{name: "logical_or", doc: "True where either is.", bools: boolsOnly, integer: either, onBools: "bitwise_or"},
		{
			name: "logical_xor", doc: "True where exactly one is.", bools: boolsOnly, integer: xor,
			onBools: "bitwise_xor",
		},
		{
			name: "bitwise_and", doc: "The bits set in both.", bools: boolsStay, integer: both,
			stablehlo: "stablehlo.and",
		},
		{
			name: "bitwise_or", doc: "The bits set in either.", bools: boolsStay, integer: either,
			stablehlo: "stablehlo.or",
		},
		{
			name: "bitwise_xor", doc: "The bits set in exactly one.", bools: boolsStay, integer: xor,
			stablehlo: "stablehlo.xor",
		},
		{
			name:      "left_shift",
			stablehlo: "stablehlo.shift_left",
			doc:       "x shifted left by y bits.",
			integer:   func(x, y int64, _ tensor.DType) int64 { return x << uint64(y) },
		}, {
			name:              "right_shift",
			stablehlo:         "stablehlo.shift_right_arithmetic",
			unsignedStablehlo: "stablehlo.shift_right_logical",
			doc:               "x shifted right by y bits. Signed dtypes keep their sign.",
			integer: func(x, y int64, d tensor.DType) int64 {
				if d.IsUnsigned() {
					return int64(uint64(x) >> uint64(y))
				}
				return x >> uint64(y)
			},
		}}
}

// scalarFormulas are the elementwise ops whose row does more than name one scalar function.
func scalarFormulas() []Def {
	return []Def{{
		Name:      "true_div",
		Signature: "x, y",
		Doc:       "x / y. Integers give f32.",
		counts:    true,
		Samples:   samples{{floats(5, 4), positives(4)}, {ints(-9, 9, 5, 4), 4}},
		build: func(c *call) *value {
			x, y := c.operands()
			operands := []any{x, y}
			return scalars["div"].applyAs(c.Builder, floatDType(commonDType(operands)), operands)
		},
	}, {
		Name:      "pow",
		Signature: "x, y",
		Doc:       "x ^ y.",
		counts:    true,
		Samples: samples{
			{positives(5, 4), floats(4)},
			{floats(5, 4), 2},
			{floats(5), 3},
			{ints(-3, 4, 5), ints(0, 4, 5)},
		},
		build: raise,
	}, {
		Name:      "gelu",
		Signature: "x, {approximate}",
		Doc:       "The Gaussian error linear unit: exact, or with approximate its tanh form.",
		Samples:   samples{{floats(5, 4)}, {floats(5, 4), options{"approximate": true}}},
		build: func(c *call) *value {
			if c.flag("approximate") {
				return pointwise("gelu_tanh", c.tensor("x"))
			}
			return pointwise("gelu", c.tensor("x"))
		},
	}}
}

// angle has the sign of y, which package math loses where y/x underflows.
func angle(y, x float64) float64 { return math.Copysign(math.Atan2(y, x), y) }

// angleGradient is (y, -x) / (x² + y²), in units that keep the squares in range. At the origin it is 0.
func angleGradient(x, y, _, dr *value) (*value, *value) {
	unit := usableUnit(stopGradientOf(pointwise("maximum", pointwise("abs", x), pointwise("abs", y))))
	x, y = div(x, unit), div(y, unit)
	squares := add(mul(x, x), mul(y, y))
	scale := div(dr, where(pointwise("eq", squares, 0), 1, squares))
	return div(mul(scale, y), unit), neg(div(mul(scale, x), unit))
}

// extremumGradient shares the gradient between x and y where they tie.
func extremumGradient(x, y, r, dr *value) (*value, *value) {
	share := where(pointwise("eq", x, y), mul(dr, 0.5), dr)
	return where(pointwise("eq", x, r), share, 0), where(pointwise("eq", y, r), share, 0)
}
