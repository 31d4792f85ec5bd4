package main

import "math"

// specialKernels are the error, gamma and Bessel functions that no simpler kernel covers, and integer powers.
func (g *generator) specialKernels() []typedKernel {
	wide, narrow := elementary{g, f64}, elementary{g, f32}
	partial := func(op string, f func(x value) value) typedKernel {
		return typedKernel{op: op, formula: unary(f), double: true, declinesNaN: true}.on(f32, 1)
	}
	kernels := []typedKernel{
		typedKernel{op: "erf", formula: unary(wide.erf)}.on(f64, 1),
		typedKernel{op: "erfc", formula: unary(wide.preciseErfc)}.on(f64, 1),
		typedKernel{op: "gelu", formula: unary(wide.exactGelu)}.on(f64, 1),
		partial("lgamma", wide.logGamma),
		partial("digamma", wide.digamma),
		partial("bessel_i1e", narrow.scaledBesselI1),
	}
	for _, d := range integers {
		power := typedKernel{op: "pow", formula: binary(func(x, y value) value { return g.integerPower(d, x, y) })}
		kernels = append(kernels, power.on(d, 2))
	}
	return kernels
}

// Erfc is e^(-a²)·t·polynomial(t - erfcMiddle) for a >= 0, where t is 1/(a + erfcKnee).
const (
	erfcKnee     = 4.0
	erfcVanished = 28.0 // Beyond this it is 0 in float64.
	erfcMiddle   = 0.140625
)

var erfcShape = preciseFit(func(d precise) precise {
	t := d.plus(exactly(erfcMiddle))
	a := exactly(1).over(t).minus(exactly(erfcKnee))
	return scaledErfc(a).over(t)
}, 1/(erfcKnee+erfcVanished)-erfcMiddle, 1/erfcKnee-erfcMiddle, 22)

// upperTail is erfc(|x|).
func (e elementary) upperTail(x value) value {
	a := e.atMost(e.abs(x), erfcVanished)
	t := e.div(e.number(1), e.add(a, e.number(erfcKnee)))
	scaled := e.mul(t, e.polynomial(e.sub(t, e.number(erfcMiddle)), erfcShape))

	// The exponential would magnify the rounding error of a², so that is put back.
	square := e.mul(a, a)
	scaled = e.fma(scaled, e.fnma(a, a, square), scaled)
	return e.mul(scaled, e.exp(e.neg(square)))
}

// preciseErfc is a straight line very near zero, so that erfc(0) is exactly 1.
func (e elementary) preciseErfc(x value) value {
	const tiny = 0x1p-28
	tail := e.upperTail(x)
	far := e.choose(x, less, e.zeros(1), e.sub(e.number(2), tail), tail)
	return e.choose(e.abs(x), less, e.number(tiny), e.fnma(x, e.number(2/math.SqrtPi), e.number(1)), far)
}

// erf is its Taylor series near zero, where 1 - erfc would cancel.
func (e elementary) erf(x value) value {
	const boundary = 1
	far := e.sub(e.number(1), e.upperTail(x))
	a := e.abs(x)
	coefficient := func(k float64) float64 {
		if k == 0 {
			return 2/math.SqrtPi - 1 // The leading a is added last, and exactly.
		}
		return 2 / math.SqrtPi * math.Pow(-1, k) / (factorial(k) * (2*k + 1))
	}
	near := e.fma(a, e.series(e.mul(a, a), boundary*boundary, coefficient), a)
	return e.withSignOf(e.choose(a, less, e.number(boundary), near, far), x)
}

func (e elementary) exactGelu(x value) value {
	return e.mul(e.mul(x, e.number(0.5)), e.preciseErfc(e.div(x, e.number(-math.Sqrt2))))
}

// The gamma functions are for a float32 result. They take a positive x up by gammaShift, from where their asymptotic
// series converge quickly. Near a root that cancels, so they decline a result below nearRoot.
const (
	gammaShift = 8
	nearRoot   = 1e-5
)

// bernoulli holds the Bernoulli numbers B₂, B₄, B₆ and so on.
var bernoulli = []float64{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6}

// bernoulliSeries is the sum over n = 2, 4, 6... of Bₙ·u^(n-2)/divisor(n).
func (e elementary) bernoulliSeries(u value, divisor func(n float64) float64) value {
	coefficients := make([]float64, len(bernoulli))
	for i, number := range bernoulli {
		coefficients[i] = number / divisor(float64(2*i+2))
	}
	return e.polynomial(e.mul(u, u), coefficients)
}

// risingFactorial returns x(x+1)...(x+gammaShift-1), and its derivative.
func (e elementary) risingFactorial(x value) (product, slope value) {
	product, slope = x, e.number(1)
	for i := 1.0; i < gammaShift; i++ {
		factor := e.add(x, e.number(i))
		product, slope = e.mul(product, factor), e.fma(slope, factor, product)
	}
	return product, slope
}

// unlessDelicate declines an x that is not positive or is huge, and a result near a root.
func (e elementary) unlessDelicate(x, result value) value {
	const huge = 1e30
	result = e.onlyBelow(e.neg(e.abs(result)), -nearRoot, result)
	return e.onlyBelow(e.neg(x), 0, e.onlyBelow(x, huge, result))
}

// logGamma is Stirling's series.
func (e elementary) logGamma(x value) value {
	product, _ := e.risingFactorial(x)
	total := e.sub(e.number(math.Log(2*math.Pi)/2), e.log(product))
	z := e.add(x, e.number(gammaShift))
	u := e.div(e.number(1), z)
	total = e.fma(u, e.bernoulliSeries(u, func(n float64) float64 { return n * (n - 1) }), e.sub(total, z))
	return e.unlessDelicate(x, e.fma(e.sub(z, e.number(0.5)), e.log(z), total))
}

// digamma is the derivative of each term of logGamma.
func (e elementary) digamma(x value) value {
	product, slope := e.risingFactorial(x)
	z := e.add(x, e.number(gammaShift))
	u := e.div(e.number(1), z)
	series := e.fma(u, e.bernoulliSeries(u, func(n float64) float64 { return n }), e.number(0.5))
	correction := e.fma(u, series, e.div(slope, product))
	return e.unlessDelicate(x, e.sub(e.log(z), correction))
}

// scaledBesselI1 is exp(-|x|)·I₁(x): by its power series near 0, and by its asymptotic one further out.
func (e elementary) scaledBesselI1(x value) value {
	const far, asymptoticTerms = 12, 16
	a := e.abs(x)
	half := e.mul(e.atMost(a, far), e.number(0.5))
	coefficient := func(k float64) float64 { return 1 / (factorial(k) * factorial(k+1)) }
	near := e.mul(e.mul(half, e.series(e.mul(half, half), far*far/4, coefficient)), e.exp(e.neg(a)))

	asymptotic := []float64{1 / math.Sqrt(2*math.Pi)}
	for k := 1.0; k < asymptoticTerms; k++ {
		asymptotic = append(asymptotic, asymptotic[len(asymptotic)-1]*((2*k-1)*(2*k-1)-4)/(8*k))
	}
	u := e.div(e.number(1), a)
	return e.withSignOf(e.choose(a, less, e.number(far), near, e.mul(e.sqrt(u), e.polynomial(u, asymptotic))), x)
}

// integerPower squares and multiplies until no lane has a bit of its exponent left. A negative exponent gives the
// truncated reciprocal, which is 0 unless x is ±1.
func (g *generator) integerPower(d dtype, x, y value) value {
	one, zero := g.laneBits(1), g.zeros(1)
	power, square := g.apply(g.VMOVAPS, one), g.apply(g.VMOVAPS, x)
	bits := g.chooseIfLess(d, y, zero, g.and(y, one), y)

	top := g.label("bit")
	g.placeLabel(top)
	g.assign(power, g.chooseIfSame(g.and(bits, one), zero, power, g.mulBits(power, square)))
	g.assign(square, g.mulBits(square, square))
	g.assign(bits, g.shiftInZeros(bits, 1))
	g.testAny(bits)
	g.JNE(top)

	reciprocal := g.chooseIfSame(x, one, power, g.chooseIfSame(x, g.allOnes(), power, zero))
	return g.chooseIfLess(d, y, zero, reciprocal, power)
}
