package main

import "math"

// fit returns the coefficients, constant first, of the polynomial that meets f
// at the Chebyshev points of [lo, hi]. That is close to the best of its degree.
func fit(f func(float64) float64, lo, hi float64, degree int) []float64 {
	return preciseFit(func(x precise) precise { return exactly(f(x.rounded())) }, lo, hi, degree)
}

// preciseFit is [fit] for a function that is known to more digits than a float64 has.
func preciseFit(f func(precise) precise, lo, hi float64, degree int) (coefficients []float64) {
	points, differences := make([]precise, degree+1), make([]precise, degree+1)
	for i := range points {
		points[i] = exactly((lo+hi)/2 + (hi-lo)/2*math.Cos(math.Pi*(float64(i)+0.5)/float64(degree+1)))
		differences[i] = f(points[i])
	}
	// Take Newton's divided differences, then expand Newton's form into powers of x, in place.
	for order := 1; order <= degree; order++ {
		for i := degree; i >= order; i-- {
			differences[i] = differences[i].minus(differences[i-1]).over(points[i].minus(points[i-order]))
		}
	}
	for i := degree - 1; i >= 0; i-- {
		for j := i; j < degree; j++ {
			differences[j] = differences[j].minus(points[i].times(differences[j+1]))
		}
	}
	for _, coefficient := range differences {
		coefficients = append(coefficients, coefficient.rounded())
	}
	return coefficients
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
