package linalg

import (
	"math"

	"gonum.org/v1/gonum/lapack/gonum"
)

// SVD returns the thin singular value decomposition u·diag(s)·vt = a, with s descending and the largest element of
// each column of u positive. It overwrites a.
func (w *Workspace) SVD(a Matrix) (u Matrix, s []float64, vt Matrix, converged bool) {
	scale := w.scaleToUnit(a)
	q, square := w.toSquare(a)
	n := square.Rows
	b, left, right := w.bidiagonalise(w.Transposed(square))
	rotated := []strips{w.toStrips(w.basis(&left, n, n)), w.toStrips(w.basis(&right, n, n))}
	if !w.diagonalise(b, sweepBidiagonal, rotated) {
		return u, s, vt, false
	}
	s, order := w.singularValues(b, scale)

	u, v := w.zeros(max(a.Rows, a.Cols), n), square
	w.fromStrips(u, &rotated[0], order)
	w.fromStrips(v, &rotated[1], order)
	if a.Rows != a.Cols {
		w.applyReflectors(&q, u)
	}
	if a.Rows < a.Cols {
		u, v = v, u
	}
	signs := w.leadingSigns(u)
	w.scaleColumns(u, signs)
	for j, source := range order {
		signs[j] *= math.Copysign(1, b.diagonal[source])
	}
	w.scaleColumns(v, signs)
	return u, s, w.Transposed(v), true
}

// SingularValues is [Workspace.SVD] without the vectors.
func (w *Workspace) SingularValues(a Matrix) (s []float64, converged bool) {
	scale := w.scaleToUnit(a)
	_, square := w.toSquare(a)
	b, _, _ := w.bidiagonalise(w.Transposed(square))
	converged = w.diagonalise(b, sweepBidiagonal, nil)
	s, _ = w.singularValues(b, scale)
	return s, converged
}

// toSquare returns the QR factors of a tall matrix, or of the transpose of a wide one. Their r has the same singular
// values. A square matrix is its own r, and has no q.
func (w *Workspace) toSquare(a Matrix) (q reflectors, r Matrix) {
	switch {
	case a.Rows > a.Cols:
		return w.factorQR(a)
	case a.Rows < a.Cols:
		return w.factorQR(w.Transposed(a))
	}
	return reflectors{}, a
}

// singularValues sorts and scales the magnitudes on the diagonal of a band, and says where each was.
func (w *Workspace) singularValues(b band, scale float64) (s []float64, order []int) {
	s = w.vector(len(b.diagonal))
	for i, value := range b.diagonal {
		s[i] = -math.Abs(value)
	}
	order = w.ascending(s)
	for i, source := range order {
		s[i] = math.Abs(b.diagonal[source]) * scale
	}
	return s, order
}

// sweepBidiagonal is one QR step.
func sweepBidiagonal(d, e, ofLeft, ofRight []float64) {
	least := magnitudeBits(math.Inf(1))
	for _, x := range d {
		least = min(least, magnitudeBits(x))
	}
	// A shift would drown so small a singular value in rounding.
	if math.Float64frombits(least) <= epsilon*max(largest(d), largest(e)) {
		sweepWithoutShift(d, e, ofLeft, ofRight)
		return
	}
	last := len(e)
	shift, _ := gonum.Implementation{}.Dlas2(d[last-1], e[last-1], d[last])
	sweepWithShift(d, e, ofLeft, ofRight, shift)
}

// sweepWithShift is Golub and Kahan's step. Its first rotation is that of the shifted matrix, and makes a bulge
// outside the band. The others chase the bulge off the end.
func sweepWithShift(d, e, ofLeft, ofRight []float64, shift float64) {
	last := len(e)
	kept, bulge := (d[0]-shift)*(1+shift/d[0]), e[0]
	for i := range last {
		ofColumns, length := newRotation(kept, bulge)
		if i > 0 {
			e[i-1] = length
		}
		diagonal, beside := ofColumns.apply(d[i], e[i])
		below, next := ofColumns.sin*d[i+1], ofColumns.cos*d[i+1]

		ofRows, length := newRotation(diagonal, below)
		d[i] = length
		kept, d[i+1] = ofRows.apply(beside, next)
		if i+1 < last {
			bulge, e[i+1] = ofRows.sin*e[i+1], ofRows.cos*e[i+1]
		}
		ofColumns.store(ofRight, i)
		ofRows.store(ofLeft, i)
	}
	e[last-1] = kept
}

// sweepWithoutShift is the step of Demmel and Kahan (1990). It subtracts nothing, so small values keep their
// digits, and it moves a zero on the diagonal to the end of the block.
func sweepWithoutShift(d, e, ofLeft, ofRight []float64) {
	last := len(e)
	ofColumns, ofRows := rotation{cos: 1}, rotation{cos: 1}
	for i := range last {
		var length float64
		ofColumns, length = newRotation(d[i]*ofColumns.cos, e[i])
		if i > 0 {
			e[i-1] = ofRows.sin * length
		}
		ofRows, d[i] = newRotation(ofRows.cos*length, d[i+1]*ofColumns.sin)
		ofColumns.store(ofRight, i)
		ofRows.store(ofLeft, i)
	}
	corner := d[last] * ofColumns.cos
	e[last-1], d[last] = corner*ofRows.sin, corner*ofRows.cos
}
