package number

import "math"

// Pow is math.Pow worked out in twice the precision and rounded once, as C's
// is, so that 10^30 == 1e30 and 27^(1/3) == 3.
func Pow(x, y float64) float64 {
	rough := math.Pow(x, y)
	var exact float64
	switch size := math.Abs(rough); {
	case math.IsNaN(rough) && math.IsNaN(x):
		return x
	case math.IsNaN(rough) && math.IsNaN(y):
		return y
	case math.IsNaN(rough):
		return Invalid()
	case y == 0.5: // A square root is rounded rightly already.
		return rough
	case math.Abs(y) > 1<<53 || size < 1e-290 || math.IsInf(size, 0): // The low half would not fit.
		return rough
	case y == math.Trunc(y):
		exact = wholePower(x, y).high
	default:
		exact = exp(log(x).times(doubleDouble{y, 0})).high
	}
	if math.IsNaN(exact) || math.IsInf(exact, 0) { // a step on the way left the range
		return rough
	}
	return exact
}

// doubleDouble is a number of twice the precision: the sum of high and of low, which is what rounding took from high.
type doubleDouble struct{ high, low float64 }

// normalized returns large + small, exactly.
func normalized(large, small float64) doubleDouble {
	high := large + small
	return doubleDouble{high, small - (high - large)}
}

func reciprocal(x float64) doubleDouble { return doubleDouble{1 / x, math.FMA(-1/x, x, 1) / x} }

// plus recovers the error of the sum by Knuth's two-sum.
func (a doubleDouble) plus(b doubleDouble) doubleDouble {
	sum := a.high + b.high
	fromB := sum - a.high
	lost := (a.high - (sum - fromB)) + (b.high - fromB)
	return normalized(sum, lost+a.low+b.low)
}

// times recovers the error of the product by a fused multiply-add.
func (a doubleDouble) times(b doubleDouble) doubleDouble {
	product := float64(a.high * b.high)
	return normalized(product, math.FMA(a.high, b.high, -product)+(a.high*b.low+a.low*b.high))
}

// wholePower is x^y for a whole y, by repeated squaring.
func wholePower(x, y float64) doubleDouble {
	power, square := doubleDouble{1, 0}, doubleDouble{x, 0}
	if y < 0 {
		square = reciprocal(x)
	}
	for n := uint64(math.Abs(y)); n > 0; n >>= 1 {
		if n&1 == 1 {
			power = power.times(square)
		}
		square = square.times(square)
	}
	return power
}

// exp takes out a power of two, sums the series of a small part of the rest, and squares that back up.
func exp(x doubleDouble) doubleDouble {
	const halvings, terms = 6, 9
	twos := math.Round(x.high / math.Ln2)
	rest := x.plus(timesLn2(-twos)).times(doubleDouble{1.0 / (1 << halvings), 0})
	sum := doubleDouble{1, 0}
	for n := float64(terms); n > 0; n-- {
		sum = sum.times(rest.times(reciprocal(n))).plus(doubleDouble{1, 0})
	}
	for range halvings {
		sum = sum.times(sum)
	}
	return doubleDouble{math.Ldexp(sum.high, int(twos)), math.Ldexp(sum.low, int(twos))}
}

func timesLn2(n float64) doubleDouble {
	ln2 := doubleDouble{math.Ln2, 2.3190468138462996e-17}
	return ln2.times(doubleDouble{n, 0})
}

// log improves math.Log by a step of Newton's method.
func log(x float64) doubleDouble {
	fraction, twos := math.Frexp(x)
	guess := math.Log(fraction)
	correction := exp(doubleDouble{-guess, 0}).times(doubleDouble{fraction, 0}).plus(doubleDouble{-1, 0})
	return timesLn2(float64(twos)).plus(doubleDouble{guess, 0}).plus(correction)
}

// Log is math.Log, which on amd64 is wrong for subnormal numbers.
func Log(x float64) float64 {
	if 0 < x && x < 0x1p-1022 {
		return log(x).high
	}
	return math.Log(x)
}
