package main

import "math"

// hugeAngle is where three parts of π/2 no longer reduce every angle accurately.
const hugeAngle = 1 << 28

func alternating(k float64) float64 { return math.Pow(-1, k) }

// quarterTurns returns the whole n nearest to x/(π/2), and the sine and cosine of the angle that is left.
func (e elementary) quarterTurns(x value) (n, sine, cosine value) {
	const high, middle = 0x1.921fb54442d18p0, 0x1.1a62633145c07p-54
	const largestSquare = math.Pi * math.Pi / 16
	n = e.round(e.mul(x, e.number(2/math.Pi)), toEven)
	r := x
	for _, part := range []float64{high, middle, math.Pi/2 - high - middle} {
		r = e.fnma(n, e.number(part), r)
	}
	r = e.choose(n, equal, e.zeros(1), x, r) // That keeps the sign of a zero.
	square := e.mul(r, r)
	sinc := e.series(square, largestSquare, func(k float64) float64 { return alternating(k) / factorial(2*k+1) })
	cosine = e.series(square, largestSquare, func(k float64) float64 { return alternating(k) / factorial(2*k) })
	return n, e.mul(r, sinc), cosine
}

func (e elementary) chooseIfEven(n, yes, no value) value {
	half := e.mul(n, e.number(0.5))
	return e.choose(half, equal, e.round(half, down), yes, no)
}

// turnedSine is sin(r + n·π/2), which goes round sin r, cos r, -sin r and -cos r.
func (e elementary) turnedSine(n, sine, cosine value) value {
	twosBitOnTop := e.shiftLeft(e.add(n, e.number(roundingBias)), 62)
	return e.xor(e.chooseIfEven(n, sine, cosine), e.and(twosBitOnTop, e.signBits()))
}

func (e elementary) sin(x value) value {
	return e.onlyBelow(e.abs(x), hugeAngle, e.turnedSine(e.quarterTurns(x)))
}

func (e elementary) cos(x value) value {
	n, sine, cosine := e.quarterTurns(x)
	return e.onlyBelow(e.abs(x), hugeAngle, e.turnedSine(e.add(n, e.number(1)), sine, cosine))
}

func (e elementary) tan(x value) value {
	n, sine, cosine := e.quarterTurns(x)
	ratio := e.div(e.chooseIfEven(n, sine, e.neg(cosine)), e.chooseIfEven(n, cosine, sine))
	return e.onlyBelow(e.abs(x), hugeAngle, ratio)
}

// atan2 finds the angle of (x, y) mirrored into the first octant, and mirrors that back. An angle above π/8 is
// measured from π/4, which keeps the series short.
func (e elementary) atan2(y, x value) value {
	const tanOfEighth = math.Sqrt2 - 1
	const nearOverflow = 1e300
	height, width := e.abs(y), e.abs(x)
	short := e.choose(width, less, height, width, height)
	long := e.choose(width, less, height, height, width)

	scaledShort := e.mul(short, e.number(1/tanOfEighth))
	ifSteep := func(yes, no value) value { return e.choose(long, less, scaledShort, yes, no) }
	t := e.div(ifSteep(e.sub(short, long), short), ifSteep(e.add(short, long), long))
	start := ifSteep(e.number(math.Pi/4), e.zeros(1))
	ratio := e.series(e.mul(t, t), tanOfEighth*tanOfEighth, func(k float64) float64 {
		return alternating(k) / (2*k + 1)
	})
	angle := e.fma(t, ratio, start)

	angle = e.choose(width, less, height, e.sub(e.number(math.Pi/2), angle), angle)
	angle = e.choose(x, less, e.zeros(1), e.sub(e.number(math.Pi), angle), angle)
	angle = e.onlyBelow(e.neg(long), -1/nearOverflow, e.withSignOf(angle, y))
	return e.onlyBelow(long, nearOverflow, angle)
}

func (e elementary) atan(x value) value { return e.atan2(x, e.number(1)) }
func (e elementary) asin(x value) value { return e.atan2(x, e.otherSide(x)) }
func (e elementary) acos(x value) value { return e.atan2(e.otherSide(x), x) }

// otherSide is √(1 - x²).
func (e elementary) otherSide(x value) value { return e.sqrt(e.fnma(x, x, e.number(1))) }
