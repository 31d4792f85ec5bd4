package linalg

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/limit"
)

const smallestNormal = 0x1p-1022

// Cofactors returns det(a)·a⁻ᵀ, the gradient of the determinant, which a singular matrix has too.
// It may overwrite a.
func Cofactors(guard *limit.Guard, a Matrix) (Matrix, bool) {
	lu, invertible := FactorLU(guard, a.Transposed(guard))
	if invertible && math.Abs(lu.Det()) >= smallestNormal {
		cofactors, det := New(guard, a.Rows, a.Rows), lu.Det()
		for i := range a.Rows {
			cofactors.Set(i, i, det)
		}
		lu.Solve(guard, cofactors)
		if cofactors.IsFinite(guard) {
			return cofactors, true
		}
	}
	return cofactorsBySVD(guard, a)
}

// cofactorsBySVD computes ±u·p·vt, where element i of the diagonal p is the product of all singular values but i.
func cofactorsBySVD(guard *limit.Guard, a Matrix) (Matrix, bool) {
	u, s, vt, converged := SVD(guard, a)
	if !converged {
		return Matrix{}, false
	}
	sign := math.Copysign(1, Det(guard, u.Clone(guard))*Det(guard, vt.Clone(guard)))
	cofactors := New(guard, a.Rows, a.Rows)
	for j := range s {
		others := rangeSafeProduct(slices.Concat(s[:j], s[j+1:]))
		for i := range a.Rows {
			axpy(guard, sign*others*u.At(i, j), vt.Row(j), cofactors.Row(i))
		}
	}
	return cofactors, true
}
