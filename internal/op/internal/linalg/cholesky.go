package linalg

import (
	"math"

	"github.com/tlua/tlua/internal/limit"
)

// Cholesky overwrites a symmetric a, of which it reads the lower half, with the lower triangular l for which
// l·lᵀ = a. It reports false unless a is positive definite by more than roundoff, the relative error of its
// elements.
func Cholesky(guard *limit.Guard, a Matrix, roundoff float64) bool {
	for first := 0; first < a.Rows; first += panelRows {
		end := min(first+panelRows, a.Rows)
		for j := range end {
			for i := max(j, first); i < end; i++ {
				rest := a.At(i, j) - dot(guard, a.Row(i)[:j], a.Row(j)[:j])
				switch {
				case i > j:
					a.Set(i, j, rest/a.At(j, j))
				case rest > noise(a.Rows, roundoff)*math.Abs(a.At(i, i)):
					a.Set(i, i, math.Sqrt(rest))
					clear(a.Row(i)[i+1:])
				default:
					return false
				}
			}
		}
	}
	return true
}
