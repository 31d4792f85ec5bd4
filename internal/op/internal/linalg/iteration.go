package linalg

import (
	"math"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/tlua/tlua/internal/limit"
)

// This file has what the QR iterations of [SVD] and [Eigh] share.

const (
	epsilon = 0x1p-53
	// negligible is nothing beside a matrix of unit scale, and yet the product of two such does not underflow.
	negligible = 0x1p-400
	// maxSweeps for each row is ten times what is usual.
	maxSweeps = 30
)

// band is a bidiagonal or a symmetric tridiagonal matrix. beside[i] joins rows i and i+1.
type band struct{ diagonal, beside []float64 }

func newBand(n int) band { return band{make([]float64, n), make([]float64, n-1)} }

// diagonalise sweeps the last block that is not yet diagonal, from row first to row last, until none is left.
// It reports whether that came to an end.
func (b band) diagonalise(sweep func(first, last int)) bool {
	last := len(b.diagonal) - 1
	for range maxSweeps * len(b.diagonal) {
		for last > 0 && b.deflate(last-1) {
			last--
		}
		if last == 0 {
			return true
		}
		first := last - 1
		for first > 0 && !b.deflate(first-1) {
			first--
		}
		sweep(first, last)
	}
	return false
}

// deflate makes beside[i] zero if it is no more than rounding, and reports whether it did.
func (b band) deflate(i int) bool {
	rounding := epsilon * (math.Abs(b.diagonal[i]) + math.Abs(b.diagonal[i+1]))
	if math.Abs(b.beside[i]) <= max(rounding, negligible) {
		b.beside[i] = 0
	}
	return b.beside[i] == 0
}

// rotation is a Givens rotation.
type rotation struct{ cos, sin float64 }

// newRotation returns the rotation that takes (x, y) to (length, 0).
func newRotation(x, y float64) (r rotation, length float64) {
	r.cos, r.sin, length = gonum.Implementation{}.Dlartg(x, y)
	return r, length
}

func (r rotation) apply(x, y float64) (float64, float64) {
	return r.cos*x + r.sin*y, r.cos*y - r.sin*x
}

// applyToRows rotates rows i and i+1 of a.
func (r rotation) applyToRows(guard *limit.Guard, a Matrix, i int) {
	upper, lower := a.Row(i), a.Row(i+1)
	for start, length := range guard.Chunks(a.Cols) {
		blas64.Implementation().Drot(length, upper[start:], 1, lower[start:], 1, r.cos, r.sin)
	}
}

// sortRows sorts some values by selection, which moves each row of their vectors at most once.
func sortRows(guard *limit.Guard, values []float64, before func(x, y float64) bool, vectors ...Matrix) {
	for i := range values {
		best := i
		for j := i + 1; j < len(values); j++ {
			if before(values[j], values[best]) {
				best = j
			}
		}
		values[i], values[best] = values[best], values[i]
		for _, a := range vectors {
			a.swapRows(guard, i, best)
		}
	}
}

// leadingSign is the sign of the element of largest magnitude. The first of those within rounding of it decides,
// so that a vector like (1, -1)/√2 comes out the same on every machine.
func leadingSign(v []float64) float64 {
	largest := math.Abs(v[blas64.Iamax(vector(v))])
	for _, x := range v {
		if math.Abs(x) >= largest*(1-1e-10) {
			return math.Copysign(1, x)
		}
	}
	return 1
}
