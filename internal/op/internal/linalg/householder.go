package linalg

import (
	"math"

	"gonum.org/v1/gonum/blas/blas64"

	"github.com/tlua/tlua/internal/limit"
)

// reflection is the Householder matrix I - tau·v·vᵀ. It acts on the last len(v) elements of a vector.
type reflection struct {
	v   []float64
	tau float64
}

// newReflection returns the reflection that takes x to (head, 0, ..., 0), and overwrites x with its v.
// The signs are LAPACK's: {3, 4} gives a head of -5, v = {1, 0.5} and tau = 1.6.
func newReflection(guard *limit.Guard, x []float64) (r reflection, head float64) {
	first, tail, tailNorm := x[0], x[1:], 0.0
	for start, length := range guard.Chunks(len(tail)) {
		tailNorm = math.Hypot(tailNorm, blas64.Nrm2(vector(tail[start:start+length])))
	}
	if tailNorm == 0 {
		return reflection{v: x}, first
	}
	head = -math.Copysign(math.Hypot(first, tailNorm), first)
	if math.Abs(head) < smallestNormal { // It has too few digits for the reflection to be orthogonal.
		const scale = 0x1p-100
		divide(guard, x, scale)
		r, head = newReflection(guard, x)
		return r, head * scale
	}
	x[0] = 1
	tau := 1 - first/head
	divide(guard, tail, -head) // In two steps, since first - head may overflow.
	divide(guard, tail, tau)
	return reflection{v: x, tau: tau}, head
}

// apply reflects one vector.
func (r reflection) apply(guard *limit.Guard, x []float64) {
	if r.tau != 0 {
		x = x[len(x)-len(r.v):]
		axpy(guard, -r.tau*dot(guard, r.v, x), r.v, x)
	}
}

// applyToRows reflects each row of a.
func (r reflection) applyToRows(guard *limit.Guard, a Matrix) {
	for i := range a.Rows {
		r.apply(guard, a.Row(i))
	}
}

// applyToColumns reflects each column of a, which has len(v) rows. It works on whole rows, as memory is laid out,
// and overwrites a scratch row.
func (r reflection) applyToColumns(guard *limit.Guard, a Matrix, scratch []float64) {
	projections := scratch[:a.Cols]
	clear(projections)
	addRows(guard, projections, 1, r.v, a)
	for i, weight := range r.v {
		axpy(guard, -r.tau*weight, projections, a.Row(i))
	}
}

// basis returns, as rows, the first count columns of the product of some ever shorter reflections of the given size.
func basis(guard *limit.Guard, reflections []reflection, count, size int) Matrix {
	q := New(guard, count, size)
	for i := range count {
		q.Set(i, i, 1)
	}
	for end := len(reflections); end > 0; end -= panelRows {
		for i := range count {
			// Reflections after i would meet only the zeros at the end of row i.
			for k := min(end-1, i); k >= max(end-panelRows, 0); k-- {
				reflections[k].apply(guard, q.Row(i))
			}
		}
	}
	return q
}

// QR returns q with orthonormal columns and an upper triangular r, as small as they can be, with q·r = a.
func QR(guard *limit.Guard, a Matrix) (q, r Matrix) {
	columns, rank := a.Transposed(guard), min(a.Rows, a.Cols)
	reflections := make([]reflection, rank)
	r = New(guard, rank, a.Cols)
	for first := 0; first < rank; first += panelRows {
		end := min(first+panelRows, rank)
		for j := first; j < a.Cols; j++ {
			column := columns.Row(j)
			for k := first; k < min(j, end); k++ {
				guard.Work(1)
				reflections[k].apply(guard, column)
				r.Set(k, j, column[k])
			}
			if j < end {
				reflections[j], r.Row(j)[j] = newReflection(guard, column[j:])
			}
		}
	}
	return basis(guard, reflections, rank, a.Rows).Transposed(guard), r
}
