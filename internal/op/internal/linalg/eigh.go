package linalg

import (
	"math"

	"github.com/tlua/tlua/internal/limit"
)

// Eigh returns the eigenvalues of a symmetric matrix, ascending, and its eigenvectors as columns, each with its
// largest element positive. It reads the lower half of a, and overwrites all of it.
func Eigh(guard *limit.Guard, a Matrix) (values []float64, vectors Matrix, converged bool) {
	for i := range a.Rows {
		guard.Work(i)
		for j := range i {
			a.Set(j, i, a.At(i, j))
		}
	}
	exponent := a.scaleToUnit(guard)
	t := tridiagonalise(guard, a)
	if !t.diagonalise(t.sweep) {
		return nil, Matrix{}, false
	}
	values = t.diagonal
	for i, value := range values {
		divide(guard, t.vectors.Row(i), leadingSign(t.vectors.Row(i)))
		values[i] = math.Ldexp(value, exponent)
	}
	sortRows(guard, values, func(x, y float64) bool { return x < y }, t.vectors)
	return values, t.vectors.Transposed(guard), true
}

// tridiagonal is a symmetric matrix written as vectorsᵀ·band·vectors, where vectors is orthogonal.
type tridiagonal struct {
	band
	vectors Matrix
	guard   *limit.Guard
}

// tridiagonalise overwrites a. Each reflection clears a row and a column beyond the band.
func tridiagonalise(guard *limit.Guard, a Matrix) tridiagonal {
	n := a.Rows
	b, reflections, scratch := newBand(n), make([]reflection, n-1), make([]float64, n)
	for k := range n - 1 {
		reflections[k], b.beside[k] = newReflection(guard, a.Row(k)[k+1:])
		rest := a.block(k+1, n, k+1, n)
		reflections[k].applyToRows(guard, rest)
		reflections[k].applyToColumns(guard, rest, scratch)
	}
	for k := range n {
		b.diagonal[k] = a.At(k, k)
	}
	return tridiagonal{b, basis(guard, reflections, n, n), guard}
}

// sweep is one implicit QR step on a block of the band. Its first rotation is that of the shifted matrix, and makes
// a bulge outside the band. The others chase the bulge off the end.
func (t tridiagonal) sweep(first, last int) {
	d, e := t.diagonal, t.beside
	kept, bulge := d[first]-wilkinsonShift(d[last-1], e[last-1], d[last]), e[first]
	for i := first; i < last; i++ {
		r, length := newRotation(kept, bulge)
		if i > first {
			e[i-1] = length
		}
		// The 2×2 block at i is rotated from the left, and then from the right.
		topLeft, bottomLeft := r.apply(d[i], e[i])
		topRight, bottomRight := r.apply(e[i], d[i+1])
		d[i], e[i] = r.apply(topLeft, topRight)
		_, d[i+1] = r.apply(bottomLeft, bottomRight)
		if i+1 < last {
			kept = e[i]
			bulge, e[i+1] = r.apply(0, e[i+1])
		}
		r.applyToRows(t.guard, t.vectors, i)
	}
}

// wilkinsonShift is the eigenvalue of {{a, b}, {b, c}} that is nearer to c: {{4, 2}, {2, 1}} has 5 and 0, and gives 0.
func wilkinsonShift(a, b, c float64) float64 {
	half := (a - c) / 2
	return c - b*b/(half+math.Copysign(math.Hypot(half, b), half))
}
