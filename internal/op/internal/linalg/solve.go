package linalg

import (
	"math"

	"github.com/tlua/tlua/internal/limit"
)

// Solve overwrites a with its factors, and b with the x for which a·x = b. It reports false if a is singular to
// working precision, which means that changing its elements by the relative amount roundoff could make it singular.
//
// Elimination seldom meets an exact 0: for {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}} its last pivot is 1e-16.
func Solve(guard *limit.Guard, a, b Matrix, roundoff float64) bool {
	exactPivots := a.isLowerTriangular(guard)
	rowUnits, columnUnits := a.units(guard)
	lu, ok := FactorLU(guard, a)
	if !ok {
		return false
	}
	if !exactPivots && lu.hasCancelledPivot(guard) {
		if lu.condition(guard, rowUnits, columnUnits)*noise(a.Rows, roundoff) >= 1 {
			return false
		}
	}
	lu.Solve(guard, b)
	return true
}

// noise is the relative error in the elements of a matrix of side n: from their own rounding, or from elimination.
func noise(n int, roundoff float64) float64 { return max(roundoff, float64(n)*0x1p-52) }

func (a Matrix) isLowerTriangular(guard *limit.Guard) bool {
	for i := range a.Rows {
		guard.Work(a.Cols)
		for _, x := range a.Row(i)[i+1:] {
			if x != 0 {
				return false
			}
		}
	}
	return true
}

// units returns what to divide each row by, and then each column, so that the largest element of each is 1.
// Measured in those, diag(1e-20, 1) is as far from singular as the identity.
func (a Matrix) units(guard *limit.Guard) (rows, columns []float64) {
	both := limit.Make[float64](guard, a.Rows+a.Cols)
	rows, columns = both[:a.Rows], both[a.Rows:]
	for i := range a.Rows {
		guard.Work(a.Cols)
		row := a.Row(i)
		var unit float64
		for _, x := range row {
			if math.Abs(x) > unit {
				unit = math.Abs(x)
			}
		}
		rows[i] = unit
		for j, x := range row {
			if math.Abs(x) > columns[j]*unit {
				columns[j] = math.Abs(x) / unit
			}
		}
	}
	return rows, columns
}

// hasCancelledPivot reports whether a pivot is the small difference of much larger terms. A singular matrix has such
// a pivot, and most others do not, which spares them the estimate of their condition.
func (lu LU) hasCancelledPivot(guard *limit.Guard) bool {
	const small = 0x1p-8
	a := lu.factors
	for k := range a.Rows {
		guard.Work(k)
		var terms float64
		for j := range k {
			terms += math.Abs(a.At(k, j) * a.At(j, k))
		}
		if math.Abs(a.At(k, k)) < small*terms {
			return true
		}
	}
	return false
}

// condition estimates, from below, the condition number of the matrix in the given units. That is the most by which
// its inverse stretches a vector, so this solves for a few vectors that follow no pattern.
func (lu LU) condition(guard *limit.Guard, rowUnits, columnUnits []float64) float64 {
	const probeCount = 8
	probes := New(guard, len(rowUnits), probeCount)
	for i, unit := range rowUnits {
		for j := range probeCount {
			probes.Set(i, j, unit*math.Cos(float64((i+1)*(i+1+j))))
		}
	}
	lu.Solve(guard, probes)
	var longest float64
	for j := range probeCount {
		var length float64
		for i, unit := range columnUnits {
			length += unit * math.Abs(probes.At(i, j))
		}
		longest = max(longest, length)
	}
	return longest
}
