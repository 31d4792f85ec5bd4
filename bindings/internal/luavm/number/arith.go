package number

import "math"

// Apply computes a binary operator, one of + - * / % ^.
func Apply(operator byte, a, b float64) float64 {
	switch operator {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	case '/':
		return a / b
	case '%':
		// The conversion forbids a fused multiply-add, which rounds differently.
		return a - float64(math.Floor(a/b)*b)
	}
	return Pow(a, b)
}

// Invalid returns the NaN that C gives for an argument outside a function's
// domain. Its sign is set, so it prints as -nan.
func Invalid() float64 {
	return math.Copysign(math.NaN(), -1)
}

// Pow is math.Pow, but rounds a whole power only once, so that 10^30 == 1e30.
func Pow(x, y float64) float64 {
	rough := math.Pow(x, y)
	switch size := math.Abs(rough); {
	case math.IsNaN(rough) && math.IsNaN(x):
		return x
	case math.IsNaN(rough) && math.IsNaN(y):
		return y
	case math.IsNaN(rough):
		return Invalid()
	case y != math.Trunc(y) || math.Abs(y) > 1<<53 || size < 1e-290 || math.IsInf(size, 0):
		return rough
	}
	power, square := wide{1, 0}, wide{x, 0}
	if y < 0 {
		square = wide{1 / x, math.FMA(-1/x, x, 1) / x}
	}
	for n := uint64(math.Abs(y)); n > 0; n >>= 1 {
		if n&1 == 1 {
			power = power.times(square)
		}
		square = square.times(square)
	}
	if math.IsNaN(power.high) { // overflowed by the last bit
		return rough
	}
	return power.high
}

// wide is a number of twice the precision, held as an unevaluated sum.
type wide struct{ high, low float64 }

func (a wide) times(b wide) wide {
	product := float64(a.high * b.high)
	rest := math.FMA(a.high, b.high, -product) + (a.high*b.low + a.low*b.high)
	high := product + rest
	return wide{high, rest - (high - product)}
}
