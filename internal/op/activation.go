package op

import "github.com/tlua/tlua/runtime/tensor"

// The slope of each activation at a corner is PyTorch's.

func pastTheCorners() Sample { return between(tensor.F32, -7, 7, []int{5, 4}) }

// activationRows take so little arithmetic that the steps of a formula would cost more than their memory traffic.
func activationRows() []scalar {
	relu6 := func(x float64) float64 { return min(max(x, 0), 6) }
	isOnRamp := func(x *value) *value { return pointwise("lt", pointwise("abs", x), 3) }
	sample := []any{pastTheCorners()}
	return []scalar{{
		name:            "relu6",
		doc:             "x limited to the range from 0 to 6.",
		sample:          sample,
		piecewiseLinear: true,
		float:           func(x, _ float64) float64 { return relu6(x) },
		formula:         func(x, _ *value) *value { return pointwise("minimum", pointwise("relu", x), 6) },
		grad: func(x, _, _, dr *value) (*value, *value) {
			return where(and(isPositive(x), pointwise("lt", x, 6)), dr, 0), nil
		},
	}, {
		name:    "hardsigmoid",
		doc:     "relu6(x + 3) / 6.",
		sample:  sample,
		float:   func(x, _ float64) float64 { return relu6(x+3) / 6 },
		formula: unrounded(func(x, _ *value) *value { return div(pointwise("relu6", add(x, 3)), 6) }),
		grad:    func(x, _, _, dr *value) (*value, *value) { return where(isOnRamp(x), mul(dr, 1.0/6), 0), nil },
	}, {
		name:    "hardswish",
		doc:     "x * hardsigmoid(x).",
		sample:  sample,
		float:   func(x, _ float64) float64 { return x * (relu6(x+3) / 6) },
		formula: unrounded(func(x, _ *value) *value { return mul(x, pointwise("hardsigmoid", x)) }),
		grad: func(x, _, _, dr *value) (*value, *value) {
			return mul(dr, where(isOnRamp(x), add(mul(x, 1.0/3), 0.5), pointwise("hardsigmoid", x))), nil
		},
	}, {
		name:    "leaky_relu",
		binary:  true,
		formula: func(x, slope *value) *value { return where(isPositive(x), x, mul(x, slope)) },
		float: func(x, slope float64) float64 {
			if x > 0 {
				return x
			}
			return x * slope
		},
		grad: func(x, slope, _, dr *value) (*value, *value) {
			positive := isPositive(x)
			return where(positive, dr, mul(dr, slope)), where(positive, 0, mul(dr, x))
		},
	}}
}

// activations are formulas of scalar functions, which a device fuses into one loop.
func activations() []Def {
	// withSetting makes a row whose formula takes f32 or f64, and is rounded once.
	withSetting := func(name, signature, doc string, f func(c *call, x *value) *value) Def {
		return Def{
			Name: name, Signature: signature, Doc: doc, Samples: samples{{pastTheCorners()}},
			build: func(c *call) *value {
				x := c.float("x")
				return cast(f(c, widened(x)), x.DType)
			},
		}
	}
	plain := func(name, doc string, f func(x *value) *value) Def {
		return withSetting(name, "x", doc, func(_ *call, x *value) *value { return f(x) })
	}
	return []Def{
		plain("softplus", "log(1 + exp(x)), which does not overflow.", softplus),
		plain("log_sigmoid", "log(sigmoid(x)), which does not underflow.", logSigmoid),
		plain("mish", "x * tanh(softplus(x)).", mish),
		plain("selu", "The scaled elu of self-normalising networks.", selu),
		plain("softsign", "x / (1 + abs(x)).", softsign),
		withSetting("leaky_relu", "x, slope?", "x where it is positive, and elsewhere x times slope, by default 0.01.",
			func(c *call, x *value) *value { return pointwise("leaky_relu", x, c.finite("slope", 0.01)) }),
		withSetting("elu", "x, alpha?", "x where it is positive, and elsewhere expm1(x) times alpha, by default 1.",
			func(c *call, x *value) *value { return elu(x, c.finite("alpha", 1)) }),
		withSetting("glu", "x, axis?",
			"The first half of x times the sigmoid of the second, along an axis, by default the last.", glu),
	}
}

func isPositive(x *value) *value { return pointwise("gt", x, 0) }

// softplus chooses its branch with where: maximum and abs would not give the slope 1/2 at 0.
func softplus(x *value) *value {
	positive := isPositive(x)
	return add(where(positive, x, 0), pointwise("log1p", exp(where(positive, neg(x), x))))
}

func logSigmoid(x *value) *value { return neg(softplus(neg(x))) }
func mish(x *value) *value       { return mul(x, pointwise("tanh", softplus(x))) }
func softsign(x *value) *value   { return div(x, add(pointwise("abs", x), 1)) }

// elu takes expm1(x) as 2t / (1 - t) with t = tanh(x/2). That is as accurate below 0, and tanh has a vector kernel.
func elu(x *value, alpha float64) *value {
	positive := isPositive(x)
	t := pointwise("tanh", mul(where(positive, 0, x), 0.5))
	return where(positive, x, div(mul(t, 2*alpha), sub(1, t)))
}

// selu has the constants of Klambauer et al., "Self-Normalizing Neural Networks" (2017).
func selu(x *value) *value {
	const alpha, scale = 1.6732632423543772, 1.0507009873554805
	return mul(elu(x, alpha), scale)
}

func glu(c *call, x *value) *value {
	axis := c.axis(x, -1)
	size := x.Shape[axis]
	if size%2 != 0 {
		c.Fail("axis %d of %v does not split into halves", axis, c.tensor("x").Type)
	}
	both := pieces(x, axis, []int{size / 2, size / 2})
	return mul(both[0], pointwise("sigmoid", both[1]))
}
