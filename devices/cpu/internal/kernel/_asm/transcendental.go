package main

import "math"

const (
	// ln 2 is in two parts (Cody and Waite). The high one has so few bits that its product with an exponent is exact.
	ln2High = 0x1.62ep-1
	ln2Low  = math.Ln2 - ln2High
	// Beyond ±expLimit, eˣ is far outside the range of float32.
	expLimit = 150
)

// expRemainder is the polynomial for (eʳ - 1 - r)/r² for |r| <= ln(2)/2.
var expRemainder = fit(func(r float64) float64 {
	sum, term := 0.0, 0.5
	for i := 3.0; i < 20; i++ { // The closed form would cancel near zero.
		sum, term = sum+term, term*r/i
	}
	return sum
}, -math.Ln2/2, math.Ln2/2, 4)

// reduceExponent returns a whole n and a small r for which eˣ = eʳ·2ⁿ.
func (g *generator) reduceExponent(x value) (r, n value) {
	n = g.round(g.mul(x, g.number(math.Log2E)), toEven)
	r = g.fnma(n, g.number(ln2High), x)
	return g.into(r, g.VFNMADD231PS, n, g.number(ln2Low)), n
}

// expParts returns a fraction near 1 and a whole n for which eˣ = fraction·2ⁿ.
// Scaling last keeps a product accurate even if eˣ alone would be subnormal.
func (g *generator) expParts(x value) (fraction, n value) {
	r, n := g.reduceExponent(x)
	return g.polynomial(r, append([]float64{1, 1}, expRemainder...)), n
}

func (g *generator) exp(x value) value {
	return g.ldexp(g.expParts(g.atLeast(g.atMost(x, expLimit), -expLimit)))
}

// expOfNegative is exp for an x <= 0. AVX2 can then scale in one step: the polynomial is made 2⁶⁴ times too small,
// so that the power of two is a normal float32 even where the result is not.
func (g *generator) expOfNegative(x value) value {
	if g.isAVX512() {
		return g.ldexp(g.expParts(g.atLeast(x, -expLimit)))
	}
	const headroom, vanished = 64, -110
	x = g.atLeast(x, vanished)
	// Adding this rounds to a whole n, and leaves the exponent of 2^(n + headroom) in the lowest bits.
	const shifter = 1<<mantissaBits + exponentBias + headroom
	shifted := g.fma(x, g.number(math.Log2E), g.number(shifter))
	n := g.sub(shifted, g.number(shifter))
	r := g.into(g.into(x, g.VFNMADD231PS, n, g.number(ln2High)), g.VFNMADD231PS, n, g.number(ln2Low))
	coefficients := append([]float64{1, 1}, expRemainder...)
	for i := range coefficients {
		coefficients[i] /= 1 << headroom
	}
	return g.mul(g.polynomial(r, coefficients), g.shiftLeft(shifted, mantissaBits))
}

func (g *generator) rsqrt(x value) value { return g.div(g.number(1), g.sqrt(x)) }

// splitExponent returns a whole n and an f for which a normal x is (1+f)·2ⁿ, with 1+f in [√½, √2).
func (g *generator) splitExponent(x value) (n, f value) {
	exponent := g.shiftRight(g.subBits(x, g.number(math.Sqrt2/2)), mantissaBits)
	f = g.sub(g.subBits(x, g.shiftLeft(exponent, mantissaBits)), g.number(1))
	return g.apply(g.VCVTDQ2PS, exponent), f
}

// log is n·ln 2 + log(1+f), for the parts that splitExponent gives.
func (g *generator) log(x value) value {
	// A subnormal x is scaled up first, and its exponent corrected.
	normal := g.choose(x, less, g.number(smallestNormal), g.mul(x, g.number(1<<mantissaBits)), x)
	n, f := g.splitExponent(normal)
	n = g.choose(x, less, g.number(smallestNormal), g.sub(n, g.number(mantissaBits)), n)

	return g.logAtTheEdges(x, g.logOfParts(n, f, g.mul(g.mul(f, f), g.polynomial(f, logRemainder))))
}

// logRemainder is (ln(1+f) - f)/f² for the f of splitExponent.
var logRemainder = fit(func(f float64) float64 {
	return (math.Log1p(f) - f) / (f * f)
}, math.Sqrt2/2-1, math.Sqrt2-1, 9)

// logOfParts is n·ln 2 + f + rest, added up from the smallest term.
func (g *generator) logOfParts(n, f, rest value) value {
	return g.fma(n, g.number(ln2High), g.add(f, g.fma(n, g.number(ln2Low), rest)))
}

// logAtTheEdges corrects a logarithm where x is not positive and finite.
func (g *generator) logAtTheEdges(x, result value) value {
	result = g.choose(x, less, g.number(math.Inf(1)), result, x)
	result = g.choose(x, less, g.zeros(1), g.number(math.NaN()), result)
	return g.choose(x, equal, g.zeros(1), g.number(math.Inf(-1)), result)
}

// log1p is ln u for the rounded u = 1 + x, plus what that rounding lost times the slope 1/u.
func (g *generator) log1p(x value) value {
	u := g.add(x, g.number(1))
	lost := g.div(g.sub(x, g.sub(u, g.number(1))), u)
	n, f := g.splitExponent(u)
	result := g.logOfParts(n, f, g.fma(g.mul(f, f), g.polynomial(f, logRemainder), lost))
	return g.withSignOf(g.abs(g.logAtTheEdges(u, result)), x) // That keeps the sign of a zero.
}

// tanh is t/(t + 2) for t = e²ˣ - 1, which is found without cancellation.
func (g *generator) tanh(x reloadable) value {
	const saturated = 10
	a := g.atMost(g.abs(x()), saturated)
	a = g.add(a, a)
	// Adding this rounds to a whole n, and leaves the exponent of 2ⁿ in the lowest bits.
	const shifter = 1<<mantissaBits + exponentBias
	shifted := g.fma(a, g.number(math.Log2E), g.number(shifter))
	// One part of ln 2 will do: its error grows with n, but tanh flattens much faster.
	r := g.into(a, g.VFNMADD231PS, g.sub(shifted, g.number(shifter)), g.number(math.Ln2))
	expm1 := g.into(r, g.VFMADD231PS, r, g.mul(r, g.polynomial(r, expRemainder)))
	power := g.shiftLeft(shifted, mantissaBits)
	t := g.into(g.sub(power, g.number(1)), g.VFMADD231PS, power, expm1)
	return g.withSignOf(g.div(t, g.add(t, g.number(2))), x())
}

// sigmoid uses only e^-|x|, which cannot overflow.
func (g *generator) sigmoid(x reloadable) value {
	e := g.expOfNegative(g.or(x(), g.bits(signBit)))
	return g.div(g.choose(x(), less, g.zeros(1), e, g.number(1)), g.add(e, g.number(1)))
}

// clampGated prepares x for silu or gelu, which are x times a gate such as sigmoid(x). Below -expLimit that
// product is zero, so x is clamped there. Adding min(x, 0)·0 turns -Inf into NaN, as the product would.
func (g *generator) clampGated(x value) value {
	return g.fma(g.atMost(x, 0), g.zeros(1), g.atLeast(x, -expLimit))
}

// gate is x·sigmoid(z) for an x >= -expLimit that has the sign of z.
func (g *generator) gate(x, z value) value {
	fraction, n := g.expParts(g.atLeast(g.or(z, g.bits(signBit)), -expLimit))
	quotient := g.div(x, g.add(g.ldexp(fraction, n), g.number(1)))
	return g.choose(x, less, g.zeros(1), g.ldexp(g.mul(quotient, fraction), n), quotient)
}

func (g *generator) silu(x value) value {
	x = g.clampGated(x)
	return g.gate(x, x)
}

// geluTanh uses (1 + tanh u)/2 = sigmoid(2u), which does not cancel.
func (g *generator) geluTanh(x value) value {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	x = g.clampGated(x)
	return g.gate(x, g.mul(x, g.polynomial(g.mul(x, x), []float64{linear, linear * 0.044715})))
}

func (g *generator) relu(x value) value {
	zero := g.zeros(1)
	return g.choose(x, lessEqual, zero, zero, x)
}

// erf is an odd polynomial near zero, and 1 - e^polynomial further out.
func (g *generator) erf(x value) value {
	const boundary, saturated = 1, 4
	a := g.atMost(g.abs(x), saturated)
	logTail := fit(func(d float64) float64 { return math.Log(math.Erfc(boundary + d)) }, 0, saturated-boundary, 8)
	one := g.number(1)
	logErfc := g.polynomial(g.sub(a, g.number(boundary)), logTail)
	far := g.sub(one, g.expOfNegative(logErfc))

	excess := fit(func(s float64) float64 { return math.Erf(math.Sqrt(s))/math.Sqrt(s) - 1 }, 0, boundary*boundary, 6)
	near := g.fma(a, g.polynomial(g.mul(a, a), excess), a)
	return g.withSignOf(g.choose(g.number(boundary), less, a, far, near), x)
}

// gelu works from the normal tail Φ(-a) = e^(-a²/2)·t·polynomial(t), where a is
// |x| and t is 1/(a + knee), so that it stays accurate for negative x.
func (g *generator) gelu(x value) value {
	const knee = 4.0
	const vanished = 15.0 // Beyond this the tail is 0 in float32.
	// The polynomial is in t - middle, which keeps it well conditioned over the range of t.
	const lo, hi, middle = 1 / (knee + vanished), 1 / knee, 0.125
	shape := fit(func(d float64) float64 {
		t := middle + d
		a := 1/t - knee
		return math.Erfc(a/math.Sqrt2) / 2 * math.Exp(a*a/2) / t
	}, lo-middle, hi-middle, 9)

	x = g.clampGated(x)
	a := g.atMost(g.abs(x), vanished)
	t := g.div(g.number(1), g.add(a, g.number(knee)))
	tail := g.mul(g.mul(a, t), g.polynomial(g.sub(t, g.number(middle)), shape))

	// The exponential would magnify the rounding error of a²/2, so that is put back.
	half := g.mul(a, g.number(-0.5))
	exponent := g.mul(a, half)
	tail = g.fnma(tail, g.fnma(a, half, exponent), tail)
	fraction, n := g.expParts(exponent)
	tail = g.ldexp(g.mul(tail, fraction), n)
	return g.withSignOf(g.sub(g.atLeast(x, 0), tail), x) // gelu(x) = relu(x) - a·Φ(-a)
}
