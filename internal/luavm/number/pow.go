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
	case y == 0.5 || math.Abs(y) > 1<<53 || size < 1e-290 || math.IsInf(size, 0):
		return rough
	case y == math.Trunc(y):
		exact = wholePower(x, y).high
	default:
		exact = exp(log(x).times(wide{y, 0})).high
	}
	if math.IsNaN(exact) || math.IsInf(exact, 0) { // a step on the way left the range
		return rough
	}
	return exact
}

// wide is a number of twice the precision, held as an unevaluated sum.
type wide struct{ high, low float64 }

func normalized(large, small float64) wide {
	high := large + small
	return wide{high, small - (high - large)}
}

func reciprocal(x float64) wide { return wide{1 / x, math.FMA(-1/x, x, 1) / x} }

func (a wide) plus(b wide) wide {
	sum := a.high + b.high
	fromB := sum - a.high
	return normalized(sum, (a.high-(sum-fromB))+(b.high-fromB)+a.low+b.low)
}

func (a wide) times(b wide) wide {
	product := float64(a.high * b.high)
	return normalized(product, math.FMA(a.high, b.high, -product)+(a.high*b.low+a.low*b.high))
}

func wholePower(x, y float64) wide {
	power, square := wide{1, 0}, wide{x, 0}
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
func exp(x wide) wide {
	const halvings, terms = 6, 9
	twos := math.Round(x.high / math.Ln2)
	rest := x.plus(timesLn2(-twos)).times(wide{1.0 / (1 << halvings), 0})
	sum := wide{1, 0}
	for n := float64(terms); n > 0; n-- {
		sum = sum.times(rest.times(reciprocal(n))).plus(wide{1, 0})
	}
	for range halvings {
		sum = sum.times(sum)
	}
	return wide{math.Ldexp(sum.high, int(twos)), math.Ldexp(sum.low, int(twos))}
}

func timesLn2(n float64) wide { return wide{math.Ln2, 2.3190468138462996e-17}.times(wide{n, 0}) }

// log improves math.Log by a step of Newton's method.
func log(x float64) wide {
	fraction, twos := math.Frexp(x)
	guess := math.Log(fraction)
	correction := exp(wide{-guess, 0}).times(wide{fraction, 0}).plus(wide{-1, 0})
	return timesLn2(float64(twos)).plus(wide{guess, 0}).plus(correction)
}

// Log is math.Log, which on amd64 is wrong for subnormal numbers.
func Log(x float64) float64 {
	if 0 < x && x < 0x1p-1022 {
		return log(x).high
	}
	return math.Log(x)
}
