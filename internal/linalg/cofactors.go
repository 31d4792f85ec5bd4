package linalg

import "math"

const smallestNormal = 0x1p-1022

// Cofactors returns det(a)·a⁻ᵀ, the gradient of the determinant, which a singular matrix has too.
// It may overwrite a.
func (w *Workspace) Cofactors(a Matrix) (Matrix, bool) {
	f, invertible := w.factorLU(w.Transposed(a))
	if invertible && math.Abs(f.det()) >= smallestNormal {
		cofactors := w.diagonalMatrix(a.Rows, a.Rows, f.det())
		w.solveLU(&f, cofactors)
		if w.isFinite(cofactors) {
			return cofactors, true
		}
	}
	return w.cofactorsBySVD(a)
}

func (w *Workspace) isFinite(a Matrix) bool {
	scratch := w.vector(1)
	for i := range a.Rows {
		w.guard.Work(a.Cols)
		if !w.IsFinite(a.Row(i), scratch) {
			return false
		}
	}
	return true
}

// cofactorsBySVD computes ±u·p·vt, where element i of the diagonal p is the product of all singular values but i.
func (w *Workspace) cofactorsBySVD(a Matrix) (Matrix, bool) {
	u, s, vt, converged := w.SVD(a)
	if !converged {
		return Matrix{}, false
	}
	sign := math.Copysign(1, w.Det(w.clone(u))*w.Det(w.clone(vt)))
	diagonal := w.vector(len(s))
	for i := range diagonal {
		w.guard.Work(len(s))
		others := wideProduct{fraction: sign}
		for j, value := range s {
			if j != i {
				others.multiply(value)
			}
		}
		diagonal[i] = others.value()
	}
	w.scaleColumns(u, diagonal)
	w.multiply(a, u.factor(), vt.factor(), len(s))
	return a, true
}
