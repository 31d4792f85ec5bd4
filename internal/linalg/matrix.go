// Package linalg factors dense matrices of finite float64s, by the algorithms of Golub and Van Loan's Matrix
// Computations, blocked as in LAPACK so that most of the arithmetic is in matrix products.
//
// The inner loops are a table of [Kernels], which a device fills with its own. How work is cut into tasks depends only
// on the shapes, so results are the same bits on any number of threads. It is not gonum's LAPACK, because a call of
// that can be neither stopped nor given our kernels and threads.
package linalg

import "math"

// Matrix is a row-major matrix, or a block of one.
type Matrix struct {
	Rows, Cols, Stride int
	Data               []float64
}

// Row returns row i, on the matrix's own memory.
func (a Matrix) Row(i int) []float64 { return a.Data[i*a.Stride:][:a.Cols] }

// At returns the element in row i and column j.
func (a Matrix) At(i, j int) float64 { return a.Data[i*a.Stride+j] }

// Set changes the element in row i and column j.
func (a Matrix) Set(i, j int, x float64) { a.Data[i*a.Stride+j] = x }

// OneRow returns a vector as a matrix.
func OneRow(x []float64) Matrix { return Matrix{Rows: 1, Cols: len(x), Stride: len(x), Data: x} }

// block is a[top:bottom, left:right] on the same memory. Its first element must exist, even if it is empty.
func (a Matrix) block(top, bottom, left, right int) Matrix {
	return Matrix{Rows: bottom - top, Cols: right - left, Stride: a.Stride, Data: a.Data[top*a.Stride+left:]}
}

// from is the block of a from an element to the bottom right corner.
func (a Matrix) from(top, left int) Matrix { return a.block(top, a.Rows, left, a.Cols) }

// rows is a[top:bottom], and columns is a[:, left:right].
func (a Matrix) rows(top, bottom int) Matrix    { return a.block(top, bottom, 0, a.Cols) }
func (a Matrix) columns(left, right int) Matrix { return a.block(0, a.Rows, left, right) }

func (a Matrix) swapRows(i, j int) {
	if i == j {
		return
	}
	first, second := a.Row(i), a.Row(j)
	const piece = 32 // Copies of a fixed length use vector registers.
	for len(first) >= piece {
		x, y := (*[piece]float64)(first), (*[piece]float64)(second)
		*x, *y = *y, *x
		first, second = first[piece:], second[piece:]
	}
	exchange(first, second)
}

// exchange swaps the elements of x with the first ones of y.
func exchange(x, y []float64) {
	y = y[:len(x)]
	for i, element := range x {
		x[i], y[i] = y[i], element
	}
}

// largest is the largest magnitude in x, or NaN if it has one.
func largest(x []float64) float64 {
	var most uint64
	for _, element := range x {
		most = max(most, magnitudeBits(element))
	}
	return math.Float64frombits(most)
}

// magnitudeBits are the bits of |x|. They are in the order of the magnitudes, and compare without a branch.
func magnitudeBits(x float64) uint64 { return math.Float64bits(x) &^ (1 << 63) }

// Transposed returns a new matrix whose rows are the columns of a.
func (w *Workspace) Transposed(a Matrix) Matrix {
	t := w.New(a.Cols, a.Rows)
	w.transpose(t, a)
	return t
}

func (w *Workspace) zeros(rows, cols int) Matrix {
	a := w.New(rows, cols)
	for start, length := range w.guard.Chunks(len(a.Data)) {
		clear(a.Data[start : start+length])
	}
	return a
}

// diagonalMatrix has one value all along its diagonal, and zeros elsewhere.
func (w *Workspace) diagonalMatrix(rows, cols int, value float64) Matrix {
	a := w.zeros(rows, cols)
	for i := range min(rows, cols) {
		a.Set(i, i, value)
	}
	return a
}

func (w *Workspace) clone(a Matrix) Matrix {
	clone := w.New(a.Rows, a.Cols)
	w.copy(clone, a)
	return clone
}

func (w *Workspace) copy(dst, src Matrix) {
	for i := range src.Rows {
		w.guard.Work(copy(dst.Row(i), src.Row(i)))
	}
}

// clearBelowDiagonal leaves the upper triangle of a matrix that is square or wide.
func (w *Workspace) clearBelowDiagonal(a Matrix) {
	for i := range a.Rows {
		w.guard.Work(i)
		clear(a.Row(i)[:i])
	}
}

// scaleToUnit divides a by a power of two, so that its largest element is about 1. That is exact, and keeps an
// iteration clear of overflow.
func (w *Workspace) scaleToUnit(a Matrix) (scale float64) {
	var most float64
	for i := range a.Rows {
		w.guard.Work(a.Cols)
		most = max(most, largest(a.Row(i)))
	}
	_, exponent := math.Frexp(most)
	scale = math.Ldexp(0.5, exponent)
	for i := range a.Rows {
		w.divide(a.Row(i), scale)
	}
	return scale
}
