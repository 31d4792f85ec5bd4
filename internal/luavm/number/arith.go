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
