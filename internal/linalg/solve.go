package linalg

import "math"

// Solve overwrites a with its factors, and b with the x for which a·x = b. It reports false if a is singular to
// working precision, which means that changing its elements by the relative amount roundoff could make it singular.
// In case of doubt it calls original for another copy of a.
//
// Elimination seldom meets an exact 0: for {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}} its last pivot is 1e-16.
func (w *Workspace) Solve(a, b Matrix, roundoff float64, original func() Matrix) bool {
	if t, isTriangular := w.asTriangle(a); isTriangular { // Its pivots are exact.
		for i := range a.Rows {
			if a.At(i, i) == 0 {
				return false
			}
		}
		w.solveTriangle(t, b)
		return true
	}
	f, ok := w.factorLU(a)
	if !ok {
		return false
	}
	if w.hasCancelledPivot(a) && w.condition(&f, original())*noise(a.Rows, roundoff) >= 1 {
		return false
	}
	w.solveLU(&f, b)
	return true
}

// noise is the relative error in the elements of a matrix of side n: from their own rounding, or from elimination.
func noise(n int, roundoff float64) float64 { return max(roundoff, float64(n)*0x1p-52) }

// hasCancelledPivot reports whether a pivot of some LU factors is the small difference of much larger terms. A singular
// matrix has such a pivot, and most others do not, which spares them the estimate of their condition.
func (w *Workspace) hasCancelledPivot(factors Matrix) bool {
	const small = 0x1p-8
	data, stride := factors.Data, factors.Stride
	for k := factors.Rows - 1; k > 0; k-- { // The last are the likeliest.
		w.guard.Work(k)
		var terms float64
		for j, multiplier := range data[k*stride:][:k] {
			terms += math.Abs(multiplier * data[j*stride+k])
		}
		if math.Abs(data[k*stride+k]) < small*terms {
			return true
		}
	}
	return false
}

// units returns what to divide each row by, and then each column, so that the largest element of each is 1.
// Measured in those, diag(1e-20, 1) is as far from singular as the identity.
func (w *Workspace) units(a Matrix) (rows, columns []float64) {
	rows, columns = w.vector(a.Rows), w.vector(a.Cols)
	clear(columns)
	w.ForRows(a, func(top, bottom int) {
		for i := top; i < bottom; i++ {
			rows[i] = largest(a.Row(i))
		}
	})
	parts := min(partsFor(a.Rows*a.Cols), ceilDiv(a.Cols, 8*columnBand))
	w.forEach(parts, func(part int) {
		left, right := span(part, parts, a.Cols)
		most := columns[left:right]
		for i, unit := range rows {
			for j, x := range a.Row(i)[left:right] {
				if math.Abs(x) > most[j]*unit {
					most[j] = math.Abs(x) / unit
				}
			}
		}
	})
	return rows, columns
}

// condition estimates, from below, the condition number of a in its own units. That is the most by which its inverse
// stretches a vector, so this solves for a few vectors that follow no pattern.
func (w *Workspace) condition(f *lu, a Matrix) float64 {
	const probeCount = 8
	rowUnits, columnUnits := w.units(a)
	probes := w.New(a.Rows, probeCount)
	for i, unit := range rowUnits {
		for j := range probeCount {
			probes.Set(i, j, unit*math.Cos(float64((i+1)*(i+1+j))))
		}
	}
	w.solveLU(f, probes)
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
