package main

import "math"

// fit returns the coefficients, constant first, of the polynomial that meets f
// at the Chebyshev points of [lo, hi]. That is close to the best of its degree.
func fit(f func(float64) float64, lo, hi float64, degree int) []float64 {
	points, differences := make([]float64, degree+1), make([]float64, degree+1)
	for i := range points {
		points[i] = (lo+hi)/2 + (hi-lo)/2*math.Cos(math.Pi*(float64(i)+0.5)/float64(degree+1))
		differences[i] = f(points[i])
	}
	// Take Newton's divided differences, then expand Newton's form into powers of x, in place.
	for order := 1; order <= degree; order++ {
		for i := degree; i >= order; i-- {
			differences[i] = (differences[i] - differences[i-1]) / (points[i] - points[i-order])
		}
	}
	for i := degree - 1; i >= 0; i-- {
		for j := i; j < degree; j++ {
			differences[j] -= points[i] * differences[j+1]
		}
	}
	return differences
}

// polynomial evaluates coefficients, constant first, at x by Horner's rule.
func (g *generator) polynomial(x value, coefficients []float64) value {
	last := len(coefficients) - 1
	result := g.assign(g.newValue(len(x)), g.number(coefficients[last]))
	for i := last - 1; i >= 0; i-- {
		g.into(result, g.byPrecision(g.VFMADD213PS, g.VFMADD213PD), x, g.number(coefficients[i]))
	}
	return result
}
