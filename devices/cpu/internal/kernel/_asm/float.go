package main

import "math"

// floatKernels are the ops of f64, and those of f32 that have no kernel of their own in float32 arithmetic.
func (g *generator) floatKernels() []typedKernel {
	kernels := append(g.doubleArithmetic(), g.doubleComparisons()...)
	for _, d := range []dtype{f32, f64} {
		kernels = append(kernels, typedKernel{op: "sign", args: []dtype{d}, result: d, formula: unary(g.sign)})
		kernels = append(kernels, g.functionsInDoubles(d)...)
		kernels = append(kernels, g.rectifiers(d)...)
	}
	e := elementary{g, f64}
	for _, k := range []typedKernel{
		{op: "exp", formula: unary(e.exp), unrolled: true},
		{op: "log", formula: unary(e.log)},
		{op: "log1p", formula: unary(e.log1p)},
		{op: "tanh", formula: unary(e.tanh), unrolled: true},
		{op: "sigmoid", formula: unary(e.sigmoid), unrolled: true},
		{op: "silu", formula: unary(e.silu), unrolled: true},
		{op: "gelu_tanh", formula: unary(e.geluTanh)},
		{op: "sin", formula: unary(e.sin), declinesNaN: true},
		{op: "cos", formula: unary(e.cos), declinesNaN: true},
	} {
		kernels = append(kernels, k.on(f64, 1))
	}
	erfc := typedKernel{op: "erfc", formula: unary(elementary{g, f32}.erfc), double: true}
	pow := typedKernel{op: "pow", formula: binary(e.pow), declinesNaN: true}
	return append(kernels, erfc.on(f32, 1), pow.on(f64, 2))
}

// on gives a kernel one or two arguments, and a result, of dtype d.
func (k typedKernel) on(d dtype, arity int) typedKernel {
	k.args, k.result = []dtype{d, d}[:arity], d
	return k
}

func (g *generator) doubleArithmetic() []typedKernel {
	ofOne := func(op string, f func(x value) value) typedKernel {
		return typedKernel{op: op, formula: unary(f)}.on(f64, 1)
	}
	ofTwo := func(op string, f func(x, y value) value) typedKernel {
		return typedKernel{op: op, formula: binary(f)}.on(f64, 2)
	}
	rounded := func(op string, mode rounding) typedKernel {
		return ofOne(op, func(x value) value { return g.round(x, mode) })
	}
	return []typedKernel{
		ofTwo("add", g.add), ofTwo("sub", g.sub), ofTwo("mul", g.mul), ofTwo("div", g.div),
		ofTwo("maximum", g.maximum), ofTwo("minimum", g.minimum),
		ofOne("neg", g.neg), ofOne("abs", g.abs), ofOne("relu", g.relu),
		ofOne("sqrt", g.sqrt), ofOne("rsqrt", g.rsqrt),
		rounded("floor", down), rounded("ceil", up), rounded("round", toEven),
		g.selection(f64),
	}
}

func (g *generator) doubleComparisons() []typedKernel {
	holds := func(x value, is relation, y value) value { return g.choose(x, is, y, g.laneBits(1), g.zeros(1)) }
	comparison := func(op string, is relation) typedKernel {
		compare := func(x, y value) value { return holds(x, is, y) }
		return typedKernel{op: op, args: []dtype{f64, f64}, result: boolean, formula: binary(compare)}
	}
	isNaN := func(x value) value { return holds(x, unordered, x) }
	isFinite := func(x value) value { return holds(g.abs(x), less, g.number(math.Inf(1))) }
	return []typedKernel{
		comparison("eq", equal), comparison("ne", notEqual), comparison("lt", less), comparison("le", lessEqual),
		{op: "isnan", args: []dtype{f64}, result: boolean, formula: unary(isNaN)},
		{op: "isfinite", args: []dtype{f64}, result: boolean, formula: unary(isFinite)},
	}
}

func (g *generator) rectifiers(d dtype) []typedKernel {
	relu6 := func(x value) value { return g.atMost(g.relu(x), 6) }
	hardSigmoid := func(x value) value { return g.div(relu6(g.add(x, g.number(3))), g.number(6)) }
	hardSwish := func(x value) value { return g.mul(x, hardSigmoid(x)) }
	leaky := func(x, slope value) value { return g.choose(g.zeros(1), less, x, x, g.mul(x, slope)) }
	return []typedKernel{
		typedKernel{op: "relu6", formula: unary(relu6)}.on(d, 1),
		typedKernel{op: "hardsigmoid", formula: unary(hardSigmoid)}.on(d, 1),
		typedKernel{op: "hardswish", formula: unary(hardSwish)}.on(d, 1),
		typedKernel{op: "leaky_relu", formula: binary(leaky)}.on(d, 2),
	}
}

// functionsInDoubles compute in float64 for either dtype.
func (g *generator) functionsInDoubles(d dtype) []typedKernel {
	e := elementary{g, d}
	total := func(op string, f func(x value) value) typedKernel {
		return typedKernel{op: op, formula: unary(f), double: true}.on(d, 1)
	}
	partial := func(op string, f func(x value) value) typedKernel {
		return typedKernel{op: op, formula: unary(f), double: true, declinesNaN: true}.on(d, 1)
	}
	partialOfTwo := func(op string, f func(x, y value) value) typedKernel {
		return typedKernel{op: op, formula: binary(f), double: true, declinesNaN: true}.on(d, 2)
	}
	return []typedKernel{
		total("round_nearest_afz", g.roundHalfAway), total("expm1", e.expm1), total("atanh", e.atanh),
		partial("sinh", e.sinh), partial("cosh", e.cosh), partial("asinh", e.asinh), partial("acosh", e.acosh),
		partial("tan", e.tan), partial("asin", e.asin), partial("acos", e.acos), partial("atan", e.atan),
		partial("cbrt", e.cbrt), partial("erf_inv", e.erfInv),
		partialOfTwo("atan2", e.atan2),
		partialOfTwo("rem", g.truncatedRemainder),
		partialOfTwo("mod", g.flooredRemainder),
		partialOfTwo("floor_div", g.flooredQuotient),
	}
}

func (g *generator) sign(x value) value {
	return g.choose(g.zeros(1), less, g.abs(x), g.withSignOf(g.number(1), x), x)
}

// roundHalfAway adds just under a half, since adding a half would carry the float64 before 0.5 up to 1.
func (g *generator) roundHalfAway(x value) value {
	return g.withSignOf(g.round(g.add(g.abs(x), g.number(math.Nextafter(0.5, 0))), down), x)
}
