package op

import "github.com/tlua/tlua/runtime/tensor"

// These activations are formulas of scalar functions, which a device fuses into one loop. Each chooses its branch
// with where, and not with maximum or abs, so that its slope at a corner is PyTorch's.

func activations() []Def {
	pastTheCorners := between(tensor.F32, -7, 7, []int{5, 4})
	// withSetting makes a row whose formula takes f32 or f64, and is rounded once.
	withSetting := func(name, signature, doc string, f func(c *call, x *value) *value) Def {
		return Def{
			Name: name, Signature: signature, Doc: doc, Samples: samples{{pastTheCorners}},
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
		plain("relu6", "x limited to the range from 0 to 6.", relu6),
		plain("hardsigmoid", "relu6(x + 3) / 6.", hardSigmoid),
		plain("hardswish", "x * hardsigmoid(x).", hardSwish),
		withSetting("leaky_relu", "x, slope?", "x where it is positive, and elsewhere x times slope, by default 0.01.",
			func(c *call, x *value) *value { return where(isPositive(x), x, mul(x, c.finite("slope", 0.01))) }),
		withSetting("elu", "x, alpha?", "x where it is positive, and elsewhere expm1(x) times alpha, by default 1.",
			func(c *call, x *value) *value { return elu(x, c.finite("alpha", 1)) }),
		withSetting("glu", "x, axis?",
			"The first half of x times the sigmoid of the second, along an axis, by default the last.", glu),
	}
}

func isPositive(x *value) *value { return pointwise("gt", x, 0) }

func softplus(x *value) *value {
	positive := isPositive(x)
	return add(where(positive, x, 0), pointwise("log1p", exp(where(positive, neg(x), x))))
}

func logSigmoid(x *value) *value  { return neg(softplus(neg(x))) }
func mish(x *value) *value        { return mul(x, pointwise("tanh", softplus(x))) }
func softsign(x *value) *value    { return div(x, add(pointwise("abs", x), 1)) }
func relu6(x *value) *value       { return where(pointwise("ge", x, 6), 6, pointwise("relu", x)) }
func hardSigmoid(x *value) *value { return div(relu6(add(x, 3)), 6) }
func hardSwish(x *value) *value   { return mul(x, hardSigmoid(x)) }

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
