package linalg

import "math"

// Eigh returns the eigenvalues of a symmetric matrix, ascending, and its eigenvectors as columns, each with its
// largest element positive. It overwrites a.
func (w *Workspace) Eigh(a Matrix) (values []float64, vectors Matrix, converged bool) {
	scale := w.scaleToUnit(a)
	b, q := w.tridiagonalise(a)
	rotated := []strips{w.toStrips(w.basis(&q, a.Rows, a.Rows))}
	if !w.diagonalise(b, sweepTridiagonal, rotated) {
		return nil, Matrix{}, false
	}
	values, order := w.eigenvalues(b, scale)
	w.fromStrips(a, &rotated[0], order)
	w.scaleColumns(a, w.leadingSigns(a))
	return values, a, true
}

// Eigenvalues is [Workspace.Eigh] without the vectors.
func (w *Workspace) Eigenvalues(a Matrix) (values []float64, converged bool) {
	scale := w.scaleToUnit(a)
	b, _ := w.tridiagonalise(a)
	converged = w.diagonalise(b, sweepTridiagonal, nil)
	values, _ = w.eigenvalues(b, scale)
	return values, converged
}

// eigenvalues sorts and scales the diagonal of a band, and says where each value was.
func (w *Workspace) eigenvalues(b band, scale float64) (values []float64, order []int) {
	values, order = w.vector(len(b.diagonal)), w.ascending(b.diagonal)
	for i, source := range order {
		values[i] = b.diagonal[source] * scale
	}
	return values, order
}

// sweepTridiagonal is one implicit QR step. Its first rotation is that of the shifted matrix, and makes a bulge outside
// the band. The others chase the bulge off the end.
func sweepTridiagonal(d, e, rotations, _ []float64) {
	last := len(e)
	kept, bulge := d[0]-wilkinsonShift(d[last-1], e[last-1], d[last]), e[0]
	for i := range last {
		r, length := newRotation(kept, bulge)
		if i > 0 {
			e[i-1] = length
		}
		// The 2×2 block at i is rotated from the left, and then from the right.
		topLeft, bottomLeft := r.apply(d[i], e[i])
		topRight, bottomRight := r.apply(e[i], d[i+1])
		d[i], kept = r.apply(topLeft, topRight)
		_, d[i+1] = r.apply(bottomLeft, bottomRight)
		if i+1 < last {
			bulge, e[i+1] = r.sin*e[i+1], r.cos*e[i+1]
		}
		r.store(rotations, i)
	}
	e[last-1] = kept
}

// wilkinsonShift is the eigenvalue of {{a, b}, {b, c}} that is nearer to c: {{4, 2}, {2, 1}} has 5 and 0, and gives 0.
func wilkinsonShift(a, b, c float64) float64 {
	half := (a - c) / 2
	return c - b*b/(half+math.Copysign(math.Sqrt(half*half+b*b), half))
}
