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
func (m *machine) reduceExponent(x value) (r, n value) {
	n = m.round(m.mul(x, m.number(math.Log2E)), toEven)
	r = m.fnma(n, m.number(ln2High), x)
	return m.into(r, m.VFNMADD231PS, n, m.number(ln2Low)), n
}

// expParts returns a fraction near 1 and a whole n for which eˣ = fraction·2ⁿ.
// Scaling last keeps a product accurate even if eˣ alone would be subnormal.
func (m *machine) expParts(x value) (fraction, n value) {
	r, n := m.reduceExponent(x)
	return m.polynomial(r, append([]float64{1, 1}, expRemainder...)), n
}

func (m *machine) expOfNegative(x value) value { return m.ldexp(m.expParts(m.atLeast(x, -expLimit))) }

func (m *machine) exp(x value) value { return m.expOfNegative(m.atMost(x, expLimit)) }

func (m *machine) rsqrt(x value) value { return m.div(m.number(1), m.sqrt(x)) }

// splitExponent returns a whole n and an f for which a normal x is (1+f)·2ⁿ, with 1+f in [√½, √2).
func (m *machine) splitExponent(x value) (n, f value) {
	exponent := m.shiftRight(m.subBits(x, m.number(math.Sqrt2/2)), mantissaBits)
	f = m.sub(m.subBits(x, m.shiftLeft(exponent, mantissaBits)), m.number(1))
	return m.apply(m.VCVTDQ2PS, exponent), f
}

// log is n·ln 2 + log(1+f), for the parts that splitExponent gives.
func (m *machine) log(x value) value {
	// A subnormal x is scaled up first, and its exponent corrected.
	normal := m.choose(x, less, m.number(smallestNormal), m.mul(x, m.number(1<<mantissaBits)), x)
	n, f := m.splitExponent(normal)
	n = m.choose(x, less, m.number(smallestNormal), m.sub(n, m.number(mantissaBits)), n)

	return m.logAtTheEdges(x, m.logOfParts(n, f, m.mul(m.mul(f, f), m.polynomial(f, logRemainder))))
}

// logRemainder is (ln(1+f) - f)/f² for the f of splitExponent.
var logRemainder = fit(func(f float64) float64 {
	return (math.Log1p(f) - f) / (f * f)
}, math.Sqrt2/2-1, math.Sqrt2-1, 9)

// logOfParts is n·ln 2 + f + rest, added up from the smallest term.
func (m *machine) logOfParts(n, f, rest value) value {
	return m.fma(n, m.number(ln2High), m.add(f, m.fma(n, m.number(ln2Low), rest)))
}

// logAtTheEdges corrects a logarithm where x is not positive and finite.
func (m *machine) logAtTheEdges(x, result value) value {
	result = m.choose(x, less, m.number(math.Inf(1)), result, x)
	result = m.choose(x, less, m.zeros(1), m.number(math.NaN()), result)
	return m.choose(x, equal, m.zeros(1), m.number(math.Inf(-1)), result)
}

// log1p is ln u for the rounded u = 1 + x, plus what that rounding lost times the slope 1/u.
func (m *machine) log1p(x value) value {
	u := m.add(x, m.number(1))
	lost := m.div(m.sub(x, m.sub(u, m.number(1))), u)
	n, f := m.splitExponent(u)
	result := m.logOfParts(n, f, m.fma(m.mul(f, f), m.polynomial(f, logRemainder), lost))
	return m.signed(m.abs(m.logAtTheEdges(u, result)), x) // That keeps the sign of a zero.
}

// tanh is t/(t + 2) for t = e²ˣ - 1, which is found without cancellation.
func (m *machine) tanh(x value) value {
	const saturated = 10
	a := m.atMost(m.abs(x), saturated)
	a = m.add(a, a)
	// Adding this rounds to a whole n, and leaves the exponent of 2ⁿ in the lowest bits.
	const shifter = 1<<mantissaBits + exponentBias
	shifted := m.fma(a, m.number(math.Log2E), m.number(shifter))
	power := m.shiftLeft(shifted, mantissaBits)
	// One part of ln 2 will do: its error grows with n, but tanh flattens much faster.
	r := m.into(a, m.VFNMADD231PS, m.sub(shifted, m.number(shifter)), m.number(math.Ln2))
	expm1 := m.into(r, m.VFMADD231PS, m.mul(r, r), m.polynomial(r, expRemainder))
	t := m.into(m.sub(power, m.number(1)), m.VFMADD231PS, power, expm1)
	return m.signed(m.div(t, m.add(t, m.number(2))), x)
}

// sigmoid uses only e^-|x|, which cannot overflow.
func (m *machine) sigmoid(x value) value {
	e := m.expOfNegative(m.or(x, m.bits(signBit)))
	return m.div(m.choose(x, less, m.zeros(1), e, m.number(1)), m.add(e, m.number(1)))
}

// clampGated prepares x for silu or gelu, which are x times a gate such as sigmoid(x). Below -expLimit that
// product is zero, so x is clamped there. Adding min(x, 0)·0 turns -Inf into NaN, as the product would.
func (m *machine) clampGated(x value) value {
	return m.fma(m.atMost(x, 0), m.zeros(1), m.atLeast(x, -expLimit))
}

// gate is x·sigmoid(z) for an x >= -expLimit that has the sign of z.
func (m *machine) gate(x, z value) value {
	fraction, n := m.expParts(m.atLeast(m.or(z, m.bits(signBit)), -expLimit))
	quotient := m.div(x, m.add(m.ldexp(fraction, n), m.number(1)))
	return m.choose(x, less, m.zeros(1), m.ldexp(m.mul(quotient, fraction), n), quotient)
}

func (m *machine) silu(x value) value {
	x = m.clampGated(x)
	return m.gate(x, x)
}

// geluTanh uses (1 + tanh u)/2 = sigmoid(2u), which does not cancel.
func (m *machine) geluTanh(x value) value {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	x = m.clampGated(x)
	return m.gate(x, m.mul(x, m.polynomial(m.mul(x, x), []float64{linear, linear * 0.044715})))
}

func (m *machine) relu(x value) value {
	zero := m.zeros(1)
	return m.choose(x, lessEqual, zero, zero, x)
}

// erf is an odd polynomial near zero, and 1 - e^polynomial further out.
func (m *machine) erf(x value) value {
	const boundary, saturated = 1, 4
	a := m.atMost(m.abs(x), saturated)
	logTail := fit(func(d float64) float64 { return math.Log(math.Erfc(boundary + d)) }, 0, saturated-boundary, 8)
	one := m.number(1)
	logErfc := m.polynomial(m.sub(a, m.number(boundary)), logTail)
	far := m.sub(one, m.ldexp(m.expParts(logErfc)))

	excess := fit(func(s float64) float64 { return math.Erf(math.Sqrt(s))/math.Sqrt(s) - 1 }, 0, boundary*boundary, 6)
	near := m.fma(a, m.polynomial(m.mul(a, a), excess), a)
	return m.signed(m.choose(m.number(boundary), less, a, far, near), x)
}

// gelu works from the normal tail Φ(-a) = e^(-a²/2)·t·polynomial(t), where a is
// |x| and t is 1/(a + knee), so that it stays accurate for negative x.
func (m *machine) gelu(x value) value {
	const knee = 4.0
	const vanished = 15.0 // Beyond this the tail is 0 in float32.
	// The polynomial is in t - middle, which keeps it well conditioned over the range of t.
	const lo, hi, middle = 1 / (knee + vanished), 1 / knee, 0.125
	shape := fit(func(d float64) float64 {
		t := middle + d
		a := 1/t - knee
		return math.Erfc(a/math.Sqrt2) / 2 * math.Exp(a*a/2) / t
	}, lo-middle, hi-middle, 9)

	x = m.clampGated(x)
	a := m.atMost(m.abs(x), vanished)
	t := m.div(m.number(1), m.add(a, m.number(knee)))
	tail := m.mul(m.mul(a, t), m.polynomial(m.sub(t, m.number(middle)), shape))

	// The exponential would magnify the rounding error of a²/2, so that is put back.
	half := m.mul(a, m.number(-0.5))
	exponent := m.mul(a, half)
	tail = m.fnma(tail, m.fnma(a, half, exponent), tail)
	fraction, n := m.expParts(exponent)
	tail = m.ldexp(m.mul(tail, fraction), n)
	return m.signed(m.sub(m.atLeast(x, 0), tail), x) // gelu(x) = relu(x) - a·Φ(-a)
}
