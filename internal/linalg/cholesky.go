package linalg

import "math"

// choleskyPanel is how many rows are finished one at a time, between matrix products.
const choleskyPanel = 32

// Cholesky returns the lower triangular l for which l·lᵀ = a. It reads the upper half of a, and overwrites all of it.
// It reports false unless a is positive definite by more than roundoff, the relative error of its elements.
func (w *Workspace) Cholesky(a Matrix, roundoff float64) (l Matrix, ok bool) {
	c := cholesky{w: w, r: a, floors: w.vector(a.Rows), column: w.vector(choleskyPanel)}
	relative := noise(a.Rows, roundoff)
	for i := range c.floors {
		c.floors[i] = relative * math.Abs(a.At(i, i))
	}
	if !c.factorRows(0, a.Rows) {
		return Matrix{}, false
	}
	w.clearBelowDiagonal(a)
	return w.Transposed(a), true
}

// cholesky turns a matrix into r, the transpose of l, whose rows are what the kernels work along.
type cholesky struct {
	w *Workspace
	r Matrix
	// floors has, for each row, the square of a pivot that would be no more than rounding.
	floors []float64
	column []float64
}

// factorRows finishes the upper half of some rows, takes those out of the lower half, and finishes that.
func (c *cholesky) factorRows(first, end int) bool {
	if end-first <= choleskyPanel {
		return c.factorPanel(first, end)
	}
	middle := first + halve(end-first, choleskyPanel)
	if !c.factorRows(first, middle) {
		return false
	}
	finished := c.r.rows(first, middle).from(0, middle)
	c.w.subtractFromUpper(c.r.rows(middle, end).from(0, middle), finished, finished)
	return c.factorRows(middle, end)
}

func (c *cholesky) factorPanel(first, end int) bool {
	data, stride := c.r.Data, c.r.Stride
	for k := first; k < end; k++ {
		row, above, weights := data[k*stride+k:][:c.r.Cols-k], data[first*stride+k:], c.column[:k-first]
		for i := range weights {
			weights[i] = above[i*stride]
		}
		c.w.addRows(row, weights, above, stride, -1)
		if isPositive := row[0] > c.floors[k]; !isPositive {
			return false
		}
		pivot := math.Sqrt(row[0])
		c.w.divide(row, pivot)
		row[0] = pivot
	}
	return true
}
