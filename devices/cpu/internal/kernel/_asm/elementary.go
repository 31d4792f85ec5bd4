package main

import "math"

const (
	doubleMantissaBits = 52
	doubleExponentBias = 1023
)

// elementary computes exponentials, logarithms and what is built from them in float64 lanes, as accurately as
// a result of its dtype needs. A function may give NaN for an argument that it leaves to package math.
type elementary struct {
	*generator
	result dtype
}

// series evaluates a Taylor series at an x of at most the largest magnitude, with the terms that the result needs.
func (e elementary) series(x value, largest float64, coefficient func(k float64) float64) value {
	negligible := 0x1p-55
	if e.result == f32 {
		negligible = 0x1p-32
	}
	var coefficients []float64
	for k := 0.0; math.Abs(coefficient(k))*math.Pow(largest, k) > negligible; k++ {
		coefficients = append(coefficients, coefficient(k))
	}
	return e.polynomial(x, coefficients)
}

func factorial(n float64) float64 { return math.Gamma(n + 1) }

// powerOfTwo takes a whole n from -1022 to 1023. The sum leaves its biased exponent in the lowest bits.
func (e elementary) powerOfTwo(n value) value {
	return e.shiftLeft(e.add(n, e.number(1<<doubleMantissaBits+doubleExponentBias)), doubleMantissaBits)
}

// expParts returns a small excess and a whole n for which eˣ = (1 + excess)·2ⁿ.
func (e elementary) expParts(x value) (excess, n value) {
	const high = 0x1.62e42fefa39efp-1 // ln 2 is in two parts (Cody and Waite).
	n = e.round(e.mul(x, e.number(math.Log2E)), toEven)
	r := e.fnma(n, e.number(math.Ln2-high), e.fnma(n, e.number(high), x))
	rest := e.series(r, math.Ln2/2, func(k float64) float64 { return 1 / factorial(k+2) })
	return e.fma(e.mul(r, r), rest, r), n
}

// exp scales in two steps, since 2ⁿ may be no float64 where the result is.
func (e elementary) exp(x value) value {
	const outOfRange = 750
	excess, n := e.expParts(e.atMost(e.atLeast(x, -outOfRange), outOfRange))
	half := e.round(e.mul(n, e.number(0.5)), down)
	scale := e.powerOfTwo(half)
	return e.mul(e.fma(excess, scale, scale), e.powerOfTwo(e.sub(n, half)))
}

// expm1 is 2ⁿ·excess + (2ⁿ - 1). It finds half of that, since 2¹⁰²⁴ is no float64.
func (e elementary) expm1(x value) value {
	const minusOneBelow, infiniteAbove = -40, 710
	excess, n := e.expParts(e.atMost(e.atLeast(x, minusOneBelow), infiniteAbove))
	scale := e.powerOfTwo(e.sub(n, e.number(1)))
	half := e.fma(excess, scale, e.sub(scale, e.number(0.5)))
	return e.withSignOf(e.choose(n, equal, e.zeros(1), excess, e.add(half, half)), x)
}

// splitExponent returns a whole n and an f for which a positive normal x is (1+f)·2ⁿ, with 1+f in [√½, √2).
func (e elementary) splitExponent(x value) (n, f value) {
	const fractionMask = 1<<doubleMantissaBits - 1
	rootHalf := math.Float64bits(math.Sqrt2 / 2)
	shifted := e.addBits(x, e.laneBits(math.Float64bits(1)-rootHalf))
	exponent := e.or(e.shiftInZeros(shifted, doubleMantissaBits), e.number(1<<doubleMantissaBits))
	n = e.sub(exponent, e.number(1<<doubleMantissaBits+doubleExponentBias))
	fraction := e.addBits(e.and(shifted, e.laneBits(fractionMask)), e.laneBits(rootHalf))
	return n, e.sub(fraction, e.number(1))
}

// logOfParts is n·ln 2 + log(1+f). With s = f/(2+f), log(1+f) is 2·atanh s, or 2s + s·rest. And 2s is f - s·f.
func (e elementary) logOfParts(n, f value) value {
	const largest = (math.Sqrt2 - 1) / (math.Sqrt2 + 1)
	s := e.div(f, e.add(f, e.number(2)))
	square := e.mul(s, s)
	restOverSquare := e.series(square, largest*largest, func(k float64) float64 { return 2 / (2*k + 3) })
	ofFraction := e.fnma(s, e.fnma(square, restOverSquare, f), f)
	return e.fma(n, e.number(math.Ln2), ofFraction)
}

func (e elementary) log(x value) value {
	// A subnormal x is scaled up first, and its exponent corrected.
	const smallest = 0x1p-1022
	n, f := e.splitExponent(e.choose(x, less, e.number(smallest), e.mul(x, e.number(1<<doubleMantissaBits)), x))
	n = e.choose(x, less, e.number(smallest), e.sub(n, e.number(doubleMantissaBits)), n)
	return e.logAtTheEdges(x, e.logOfParts(n, f))
}

// log1p is ln u for the rounded u = 1 + x, plus what that rounding lost times the slope 1/u.
func (e elementary) log1p(x value) value {
	u := e.add(x, e.number(1))
	lost := e.div(e.sub(x, e.sub(u, e.number(1))), u)
	result := e.add(e.logOfParts(e.splitExponent(u)), lost)
	return e.withSignOf(e.abs(e.logAtTheEdges(u, result)), x) // That keeps the sign of a zero.
}

// tanh is t/(t + 2) for t = e²ˣ - 1.
func (e elementary) tanh(x value) value {
	const saturated = 20
	excess, n := e.expParts(e.mul(e.atMost(e.abs(x), saturated), e.number(2)))
	scale := e.powerOfTwo(n)
	t := e.fma(excess, scale, e.sub(scale, e.number(1)))
	return e.withSignOf(e.div(t, e.add(t, e.number(2))), x)
}

// sigmoid uses only e^-|x|, which cannot overflow.
func (e elementary) sigmoid(x value) value {
	power := e.exp(e.or(x, e.signBits()))
	return e.div(e.choose(x, less, e.zeros(1), power, e.number(1)), e.add(power, e.number(1)))
}

func (e elementary) silu(x value) value { return e.mul(x, e.sigmoid(x)) }

func (e elementary) geluTanh(x value) value {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	return e.mul(x, e.sigmoid(e.mul(x, e.polynomial(e.mul(x, x), []float64{linear, linear * 0.044715}))))
}

const (
	nearExpOverflow    = 700
	nearSquareOverflow = 1e150
)

// sinh is (t + t/(t + 1))/2 for t = eˣ - 1, which does not cancel.
func (e elementary) sinh(x value) value {
	a := e.abs(x)
	t := e.expm1(a)
	twice := e.add(t, e.div(t, e.add(t, e.number(1))))
	return e.onlyBelow(a, nearExpOverflow, e.withSignOf(e.mul(twice, e.number(0.5)), x))
}

func (e elementary) cosh(x value) value {
	a := e.abs(x)
	power := e.exp(a)
	return e.onlyBelow(a, nearExpOverflow, e.fma(power, e.number(0.5), e.div(e.number(0.5), power)))
}

// asinh is log(x + √(x² + 1)), with the 1 taken out for log1p.
func (e elementary) asinh(x value) value {
	a, square := e.abs(x), e.mul(x, x)
	rootLessOne := e.div(square, e.add(e.sqrt(e.add(square, e.number(1))), e.number(1)))
	return e.onlyBelow(a, nearSquareOverflow, e.withSignOf(e.log1p(e.add(a, rootLessOne)), x))
}

// acosh is log(x + √(x² - 1)), likewise.
func (e elementary) acosh(x value) value {
	t := e.sub(x, e.number(1))
	result := e.log1p(e.add(t, e.sqrt(e.mul(t, e.add(x, e.number(1))))))
	return e.onlyBelow(e.neg(x), 0, e.onlyBelow(x, nearSquareOverflow, result))
}

func (e elementary) atanh(x value) value {
	a := e.abs(x)
	twice := e.log1p(e.div(e.add(a, a), e.sub(e.number(1), a)))
	return e.withSignOf(e.mul(twice, e.number(0.5)), x)
}

// cbrt takes one step of Newton's method from e^(ln x / 3).
func (e elementary) cbrt(x value) value {
	a := e.abs(x)
	guess := e.exp(e.mul(e.log(a), e.number(1.0/3)))
	overshoot := e.sub(guess, e.div(a, e.mul(guess, guess)))
	return e.withSignOf(e.fnma(overshoot, e.number(1.0/3), guess), x)
}

// erfc is e^(-a²)·t·polynomial(t), where a is |x| and t is 1/(a + knee). Its fit is for a float32 result.
func (e elementary) erfc(x value) value {
	const knee = 3.0
	const vanished = 10.5 // Beyond this it is 0 in float32.
	const lo, hi = 1 / (knee + vanished), 1 / knee
	const middle = (lo + hi) / 2
	shape := fit(func(d float64) float64 {
		t := middle + d
		a := 1/t - knee
		return math.Erfc(a) * math.Exp(a*a) / t
	}, lo-middle, hi-middle, 12)

	a := e.atMost(e.abs(x), vanished)
	t := e.div(e.number(1), e.add(a, e.number(knee)))
	scaled := e.mul(t, e.polynomial(e.sub(t, e.number(middle)), shape))
	tail := e.mul(scaled, e.exp(e.neg(e.mul(a, a))))
	return e.choose(x, less, e.zeros(1), e.sub(e.number(2), tail), tail)
}
