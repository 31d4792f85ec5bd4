package main

import "math"

// pow is e^(y·ln x). The exponential magnifies the error of its argument, so that is kept as a sum of two float64s.
// It declines all but a positive x, and the exponents for which package math can be exact, as in 10³ and 9^½.
func (e elementary) pow(x, y value) value {
	const smallest = 0x1p-1022
	log, logError := e.preciseLog(x)
	exponent := e.mul(y, log)
	exponentError := e.fma(y, logError, e.neg(e.fnma(y, log, exponent)))
	power := e.exp(exponent)
	power = e.onlyBelow(e.abs(exponent), nearExpOverflow, e.fma(power, exponentError, power))

	nan := math.NaN()
	power = e.choose(y, equal, e.round(y, down), e.number(nan), power)
	power = e.choose(e.abs(y), equal, e.number(0.5), e.number(nan), power)
	return e.onlyBelow(x, math.Inf(1), e.onlyBelow(e.neg(x), -smallest, power))
}

// preciseLog returns ln x and what rounding it lost. As in logOfParts, it is n·ln 2 + 2·atanh s.
func (e elementary) preciseLog(x value) (log, lost value) {
	const ln2High = 0x1.62e42feep-1 // Its product with an exponent is exact.
	const largest = (math.Sqrt2 - 1) / (math.Sqrt2 + 1)
	n, f := e.splitExponent(x)
	divisor := e.add(f, e.number(2))
	divisorError := e.sub(f, e.sub(divisor, e.number(2)))
	s := e.div(f, divisor)
	sError := e.div(e.fnma(s, divisorError, e.fnma(s, divisor, f)), divisor)

	square := e.mul(s, s)
	rest := e.series(square, largest*largest, func(k float64) float64 { return 2 / (2*k + 3) })
	slope := e.fma(square, e.number(2), e.number(2))
	small := e.fma(e.mul(s, square), rest, e.fma(sError, slope, e.mul(n, e.number(math.Ln2-ln2High))))

	large, largeError := e.exactSum(e.mul(n, e.number(ln2High)), e.add(s, s))
	return e.exactSum(large, e.add(small, largeError))
}

// exactSum returns x + y and what rounding it lost, for an x that is 0 or the larger (Dekker's fast two-sum).
func (e elementary) exactSum(x, y value) (sum, lost value) {
	sum = e.add(x, y)
	return sum, e.sub(y, e.sub(sum, x))
}
