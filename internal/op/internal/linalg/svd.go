package linalg

import (
	"math"

	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/tlua/tlua/internal/limit"
)

// SVD returns the thin singular value decomposition u·diag(s)·vt = a, with s descending and the largest element of
// each column of u positive. It may overwrite a.
func SVD(guard *limit.Guard, a Matrix) (u Matrix, s []float64, vt Matrix, converged bool) {
	exponent, tall := a.scaleToUnit(guard), a.Rows >= a.Cols
	if tall {
		a = a.Transposed(guard)
	}
	b := bidiagonalise(guard, a)
	if !b.diagonalise(b.sweep) {
		return u, s, vt, false
	}
	ut, vt := b.left, b.right
	if !tall {
		ut, vt = vt, ut
	}
	s = b.diagonal
	for i, value := range s {
		direction := leadingSign(ut.Row(i))
		divide(guard, ut.Row(i), direction)
		divide(guard, vt.Row(i), direction*math.Copysign(1, value))
		s[i] = math.Ldexp(math.Abs(value), exponent)
	}
	sortRows(guard, s, func(x, y float64) bool { return x > y }, ut, vt)
	return ut.Transposed(guard), s, vt, true
}

// bidiagonal is a tall matrix written as leftᵀ·band·right, where the band is upper bidiagonal and the other two have
// orthonormal rows.
type bidiagonal struct {
	band
	left, right Matrix
	guard       *limit.Guard
}

// bidiagonalise takes the columns of a tall matrix as rows, and overwrites them. Reflections clear in turn a column
// below the diagonal and a row beyond the band.
func bidiagonalise(guard *limit.Guard, columns Matrix) bidiagonal {
	n, height := columns.Rows, columns.Cols
	b, ofColumns, ofRows := newBand(n), make([]reflection, n), make([]reflection, n-1)
	rows, scratch := New(guard, n, n), limit.Make[float64](guard, height)
	for k := range n {
		ofColumns[k], b.diagonal[k] = newReflection(guard, columns.Row(k)[k:])
		if k == n-1 {
			break
		}
		ofColumns[k].applyToRows(guard, columns.block(k+1, n, k, height))
		for j := k + 1; j < n; j++ {
			rows.Set(k, j, columns.At(j, k))
		}
		ofRows[k], b.beside[k] = newReflection(guard, rows.Row(k)[k+1:])
		ofRows[k].applyToColumns(guard, columns.block(k+1, n, k+1, height), scratch)
	}
	return bidiagonal{b, basis(guard, ofColumns, n, height), basis(guard, ofRows, n, n), guard}
}

// sweep is one QR step on a block of the band.
func (b bidiagonal) sweep(first, last int) {
	smallest, largest := math.Inf(1), 0.0
	for i := first; i < last; i++ {
		largest = max(largest, math.Abs(b.beside[i]))
	}
	for _, x := range b.diagonal[first : last+1] {
		smallest, largest = min(smallest, math.Abs(x)), max(largest, math.Abs(x))
	}
	if smallest <= epsilon*largest { // A shift would drown so small a singular value in rounding.
		b.sweepWithoutShift(first, last)
		return
	}
	shift, _ := gonum.Implementation{}.Dlas2(b.diagonal[last-1], b.beside[last-1], b.diagonal[last])
	b.sweepWithShift(first, last, shift)
}

// sweepWithShift is Golub and Kahan's step. Its first rotation is that of the shifted matrix, and makes a bulge
// outside the band. The others chase the bulge off the end.
func (b bidiagonal) sweepWithShift(first, last int, shift float64) {
	d, e := b.diagonal, b.beside
	kept, bulge := (d[first]-shift)*(1+shift/d[first]), e[first]
	for i := first; i < last; i++ {
		ofColumns, length := newRotation(kept, bulge)
		if i > first {
			e[i-1] = length
		}
		d[i], e[i] = ofColumns.apply(d[i], e[i])
		bulge, d[i+1] = ofColumns.apply(0, d[i+1])

		ofRows, length := newRotation(d[i], bulge)
		d[i] = length
		e[i], d[i+1] = ofRows.apply(e[i], d[i+1])
		if i+1 < last {
			kept = e[i]
			bulge, e[i+1] = ofRows.apply(0, e[i+1])
		}
		ofColumns.applyToRows(b.guard, b.right, i)
		ofRows.applyToRows(b.guard, b.left, i)
	}
}

// sweepWithoutShift is the step of Demmel and Kahan (1990). It subtracts nothing, so small values keep their
// digits, and it moves a zero on the diagonal to the end of the block.
func (b bidiagonal) sweepWithoutShift(first, last int) {
	d, e := b.diagonal, b.beside
	ofColumns, ofRows := rotation{cos: 1}, rotation{cos: 1}
	for i := first; i < last; i++ {
		var length float64
		ofColumns, length = newRotation(d[i]*ofColumns.cos, e[i])
		if i > first {
			e[i-1] = ofRows.sin * length
		}
		ofRows, d[i] = newRotation(ofRows.cos*length, d[i+1]*ofColumns.sin)
		ofColumns.applyToRows(b.guard, b.right, i)
		ofRows.applyToRows(b.guard, b.left, i)
	}
	corner := d[last] * ofColumns.cos
	e[last-1], d[last] = corner*ofRows.sin, corner*ofRows.cos
}
