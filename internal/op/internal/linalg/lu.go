package linalg

import (
	"math"

	"github.com/tlua/tlua/internal/limit"
)

// LU is a square matrix factored by Gaussian elimination with partial pivoting.
type LU struct {
	// factors holds U, and below the diagonal L, whose own diagonal is all ones.
	factors Matrix
	// Step k swapped row k with row pivots[k].
	pivots []int
}

// FactorLU overwrites a with its factors. It reports false if a pivot is exactly zero.
func FactorLU(guard *limit.Guard, a Matrix) (LU, bool) {
	n := a.Rows
	lu := LU{factors: a, pivots: make([]int, n)}
	for first := 0; first < n; first += panelRows {
		end := min(first+panelRows, n)
		for k := first; k < end; k++ {
			if !lu.eliminate(guard, k, end) {
				return LU{}, false
			}
		}
		if end < n {
			lu.substituteForward(guard, first, end, a.block(0, n, end, n))
		}
	}
	return lu, true
}

// eliminate chooses the pivot of column k and clears what is below it. It updates only the columns before end.
func (lu LU) eliminate(guard *limit.Guard, k, end int) bool {
	a, pivot := lu.factors, k
	var largest float64
	for i := k; i < a.Rows; i++ {
		if size := math.Abs(a.Data[i*a.Stride+k]); size > largest {
			pivot, largest = i, size
		}
	}
	if largest == 0 {
		return false
	}
	lu.pivots[k] = pivot
	a.swapRows(guard, k, pivot)
	pivotRow := a.Row(k)[k:end]
	guard.Work((a.Rows - k) * len(pivotRow))
	for i := k + 1; i < a.Rows; i++ {
		row := a.Data[i*a.Stride+k:][:len(pivotRow)]
		multiplier := row[0] / pivotRow[0]
		for j, x := range pivotRow { // It is at most a panel wide, which is too short for a call of BLAS to pay.
			row[j] -= multiplier * x
		}
		row[0] = multiplier
	}
	return true
}

// substituteForward does to the rows of b what eliminating the columns from first to end did to those of the matrix.
func (lu LU) substituteForward(guard *limit.Guard, first, end int, b Matrix) {
	panel := b.block(first, end, 0, b.Cols)
	for i := first + 1; i < b.Rows; i++ {
		addRows(guard, b.Row(i), -1, lu.factors.Row(i)[first:min(i, end)], panel)
	}
}

// substituteBack finishes the rows of the solution from first to end, and takes them out of the rows above.
func (lu LU) substituteBack(guard *limit.Guard, first, end int, b Matrix) {
	for i := end - 1; i >= 0; i-- {
		if known := max(i+1, first); known < end {
			addRows(guard, b.Row(i), -1, lu.factors.Row(i)[known:end], b.block(known, end, 0, b.Cols))
		}
		if i >= first {
			divide(guard, b.Row(i), lu.factors.At(i, i))
		}
	}
}

// Solve overwrites b with the x for which a·x = b.
func (lu LU) Solve(guard *limit.Guard, b Matrix) {
	for k, pivot := range lu.pivots {
		b.swapRows(guard, k, pivot)
	}
	for first := 0; first < b.Rows; first += panelRows {
		lu.substituteForward(guard, first, min(first+panelRows, b.Rows), b)
	}
	for end := b.Rows; end > 0; end -= panelRows {
		lu.substituteBack(guard, max(end-panelRows, 0), end, b)
	}
}

// Det overwrites a with its LU factors, and returns its determinant.
func Det(guard *limit.Guard, a Matrix) float64 {
	lu, invertible := FactorLU(guard, a)
	if !invertible {
		return 0
	}
	return lu.Det()
}

// Det is the product of the pivots, with a change of sign for each swap of rows.
func (lu LU) Det() float64 {
	diagonal := make([]float64, len(lu.pivots))
	for k, pivot := range lu.pivots {
		diagonal[k] = lu.factors.At(k, k)
		if pivot != k {
			diagonal[k] = -diagonal[k]
		}
	}
	return rangeSafeProduct(diagonal)
}

// rangeSafeProduct overflows or underflows only if the whole product does: {1e200, 1e200, 1e-300} gives 1e100.
func rangeSafeProduct(factors []float64) float64 {
	fraction, exponent := 1.0, 0
	for _, factor := range factors {
		var carry int
		f, e := math.Frexp(factor)
		fraction, carry = math.Frexp(fraction * f)
		exponent += e + carry
	}
	return math.Ldexp(fraction, exponent)
}
