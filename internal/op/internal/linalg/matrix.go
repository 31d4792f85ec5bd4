// Package linalg factors dense matrices of finite float64s, by the algorithms of Golub and Van Loan's Matrix
// Computations. It is built on gonum's vector routines and not on its LAPACK, because a call of that can be neither
// stopped nor kept to one thread. Each function here reports its work to a guard, and takes its memory from it.
package linalg

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"

	"github.com/tlua/tlua/internal/limit"
)

// panelRows is how many rows are applied together to the rest of a matrix, so that they stay in the cache.
const panelRows = 32

// shortVector is a length up to which a plain loop is quicker than a call of BLAS. It matters for batches of small
// matrices.
const shortVector = 8

// Matrix is a row-major matrix, or a block of one.
type Matrix blas64.General

// New returns a matrix of zeros.
func New(guard *limit.Guard, rows, cols int) Matrix {
	return Matrix{Rows: rows, Cols: cols, Stride: cols, Data: limit.Make[float64](guard, rows*cols)}
}

// Row returns row i, on the matrix's own memory.
func (a Matrix) Row(i int) []float64 { return a.Data[i*a.Stride:][:a.Cols] }

// At returns the element in row i and column j.
func (a Matrix) At(i, j int) float64 { return a.Data[i*a.Stride+j] }

// Set changes the element in row i and column j.
func (a Matrix) Set(i, j int, x float64) { a.Data[i*a.Stride+j] = x }

// block is a[top:bottom, left:right] on the same memory. It must not be empty.
func (a Matrix) block(top, bottom, left, right int) Matrix {
	return Matrix{Rows: bottom - top, Cols: right - left, Stride: a.Stride, Data: a.Data[top*a.Stride+left:]}
}

// Transposed returns a new matrix whose rows are the columns of a.
func (a Matrix) Transposed(guard *limit.Guard) Matrix {
	t := New(guard, a.Cols, a.Rows)
	for i := range a.Rows {
		for j, x := range a.Row(i) {
			guard.Work(1)
			t.Set(j, i, x)
		}
	}
	return t
}

// Clone returns a copy of a.
func (a Matrix) Clone(guard *limit.Guard) Matrix {
	clone := New(guard, a.Rows, a.Cols)
	for i := range a.Rows {
		guard.Work(copy(clone.Row(i), a.Row(i)))
	}
	return clone
}

// IsFinite reports whether a has no NaN and no infinity.
func (a Matrix) IsFinite(guard *limit.Guard) bool {
	for i := range a.Rows {
		guard.Work(a.Cols)
		for _, x := range a.Row(i) {
			if isFinite := math.Abs(x) <= math.MaxFloat64; !isFinite {
				return false
			}
		}
	}
	return true
}

// largest is the largest magnitude of an element.
func (a Matrix) largest(guard *limit.Guard) (largest float64) {
	for i := range a.Rows {
		for _, x := range a.Row(i) {
			guard.Work(1)
			largest = max(largest, math.Abs(x))
		}
	}
	return largest
}

// scaleToUnit divides a by 2^exponent, so that its largest element is about 1. That is exact, and keeps an
// iteration clear of overflow.
func (a Matrix) scaleToUnit(guard *limit.Guard) (exponent int) {
	_, exponent = math.Frexp(a.largest(guard))
	for i := range a.Rows {
		row := a.Row(i)
		for j, x := range row {
			guard.Work(1)
			row[j] = math.Ldexp(x, -exponent)
		}
	}
	return exponent
}

func (a Matrix) swapRows(guard *limit.Guard, i, j int) {
	if i == j {
		return
	}
	guard.Work(a.Cols)
	first, second := a.Row(i), a.Row(j)
	for k := range first {
		first[k], second[k] = second[k], first[k]
	}
}

// addRows adds scale·weights·rows to y: with weights {2, 3} and a scale of -1, y loses twice the first row and
// three times the second.
func addRows(guard *limit.Guard, y []float64, scale float64, weights []float64, rows Matrix) {
	if len(y) <= shortVector {
		guard.Work(len(y) * len(weights))
		for j := range y {
			var sum float64
			for i, weight := range weights {
				sum += weight * rows.Data[i*rows.Stride+j]
			}
			y[j] += scale * sum
		}
		return
	}
	for start, length := range guard.Chunks(len(y)) {
		guard.Work(length * len(weights))
		columns := blas64.General(rows.block(0, len(weights), start, start+length))
		blas64.Gemv(blas.Trans, scale, columns, vector(weights), 1, vector(y[start:start+length]))
	}
}

func vector(x []float64) blas64.Vector { return blas64.Vector{N: len(x), Inc: 1, Data: x} }

func dot(guard *limit.Guard, x, y []float64) (sum float64) {
	for start, length := range guard.Chunks(len(x)) {
		sum += blas64.Implementation().Ddot(length, x[start:], 1, y[start:], 1)
	}
	return sum
}

// axpy adds scale·x to y.
func axpy(guard *limit.Guard, scale float64, x, y []float64) {
	for start, length := range guard.Chunks(len(x)) {
		blas64.Implementation().Daxpy(length, scale, x[start:], 1, y[start:], 1)
	}
}

// divide does not multiply by a reciprocal, which could overflow.
func divide(guard *limit.Guard, x []float64, divisor float64) {
	for start, length := range guard.Chunks(len(x)) {
		for i := start; i < start+length; i++ {
			x[i] /= divisor
		}
	}
}
