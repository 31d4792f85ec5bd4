package main

import "math/big"

// A precise number has far more digits than a float64, as the fit of a function for float64s needs.
type precise struct{ *big.Float }

// preciseBits leave enough after scaledErfc has cancelled e^(28²), which is 1,131 bits.
const preciseBits = 1400

func exactly(x float64) precise { return precise{big.NewFloat(x).SetPrec(preciseBits)} }

func (x precise) plus(y precise) precise  { return precise{new(big.Float).Add(x.Float, y.Float)} }
func (x precise) minus(y precise) precise { return precise{new(big.Float).Sub(x.Float, y.Float)} }
func (x precise) times(y precise) precise { return precise{new(big.Float).Mul(x.Float, y.Float)} }
func (x precise) over(y precise) precise  { return precise{new(big.Float).Quo(x.Float, y.Float)} }

// sumSeries adds up positive terms until they no longer count. Term k is the one before it times ratio(k).
func sumSeries(first precise, ratio func(k float64) precise) precise {
	sum, term := first, first
	for k := 1.0; term.MantExp(nil) > sum.MantExp(nil)-preciseBits; k++ {
		term = term.times(ratio(k))
		sum = sum.plus(term)
	}
	return sum
}

// precisePi is 2·(1 + 1/3 + 1·2/(3·5) + ...).
var precisePi = sumSeries(exactly(2), func(k float64) precise { return exactly(k).over(exactly(2*k + 1)) })

// scaledErfc is e^(a²)·erfc(a) for a > 0. It uses e^(a²)·erf(a) = 2/√π·(a + 2a³/3 + 4a⁵/(3·5) + ...).
func scaledErfc(a precise) precise {
	square, rootPi := a.times(a), precise{new(big.Float).Sqrt(precisePi.Float)}
	exponential := sumSeries(exactly(1), func(k float64) precise { return square.over(exactly(k)) })
	series := sumSeries(a, func(k float64) precise { return square.over(exactly(k + 0.5)) })
	return exponential.minus(series.times(exactly(2)).over(rootPi))
}

func (x precise) rounded() float64 {
	nearest, _ := x.Float64()
	return nearest
}
