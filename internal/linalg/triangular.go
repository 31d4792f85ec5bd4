package linalg

// substitutionRows is the side of a triangle that is solved a row at a time.
const substitutionRows = 16

// A triangle is the upper or the lower half of a square matrix.
type triangle struct {
	Matrix
	isUpper bool
	// hasUnitDiagonal says that its diagonal is all ones, whatever the matrix has there.
	hasUnitDiagonal bool
}

// part is the smaller triangle from one row to another.
func (t triangle) part(first, end int) triangle {
	return triangle{t.block(first, end, first, end), t.isUpper, t.hasUnitDiagonal}
}

// step gives the row that substitution finishes at a step, and the range of the rows that it has finished by then.
func (t *triangle) step(k int) (row, first, end int) {
	if t.isUpper {
		return t.Rows - 1 - k, t.Rows - k, t.Rows
	}
	return k, 0, k
}

// solveTriangle overwrites b with the x for which t·x = b.
func (w *Workspace) solveTriangle(t triangle, b Matrix) {
	switch {
	case b.Cols == 1 || b.Cols <= shortVector && b.Rows > substitutionRows:
		w.solveColumns(&t, b)
	case b.Cols <= columnBand:
		w.solveByHalves(t, b)
	default:
		w.solveByBands(t, b)
	}
}

func (w *Workspace) solveByBands(t triangle, b Matrix) {
	w.forColumns(b, t.Rows/2, func(e *engine, left, right int) { e.solveByHalves(t, b.columns(left, right)) })
}

// solveByHalves solves for one half of the rows, takes those out of the other half, and solves for that.
func (e *engine) solveByHalves(t triangle, b Matrix) {
	if t.Rows <= substitutionRows {
		e.substitute(&t, b)
		return
	}
	middle := halve(t.Rows, substitutionRows)
	earlier, later := [2]int{0, middle}, [2]int{middle, t.Rows}
	if t.isUpper {
		earlier, later = later, earlier
	}
	known, unknown := b.rows(earlier[0], earlier[1]), b.rows(later[0], later[1])
	e.solveByHalves(t.part(earlier[0], earlier[1]), known)
	e.subtractProduct(unknown, t.from(later[0], earlier[0]).factor(), known.factor(), known.Rows)
	e.solveByHalves(t.part(later[0], later[1]), unknown)
}

// substitute finishes one row of b at a time.
func (e *engine) substitute(t *triangle, b Matrix) {
	for k := range t.Rows {
		i, first, end := t.step(k)
		row, coefficients := b.Data[i*b.Stride:][:b.Cols], t.Data[i*t.Stride:]
		if first < end {
			e.addRows(row, coefficients[first:end], b.Data[first*b.Stride:], b.Stride, -1)
		}
		if !t.hasUnitDiagonal {
			e.divide(row, coefficients[i])
		}
	}
}

// solveColumns takes one column of b at a time, since its rows are too short for vectors.
func (w *Workspace) solveColumns(t *triangle, b Matrix) {
	if b.Stride == 1 {
		w.solveVector(t, b.Data[:b.Rows])
		return
	}
	columns := w.Transposed(b)
	for j := range columns.Rows {
		w.solveVector(t, columns.Row(j))
	}
	w.transpose(b, columns)
}

func (w *Workspace) solveVector(t *triangle, x []float64) {
	// A vector load has to wait for the scalar stores before it, so a kernel pays only on a longer row than usual.
	const shortRow = 24
	sum := w.vector(1)
	for k := range x {
		i, first, end := t.step(k)
		coefficients, rest := t.Data[i*t.Stride:], x[i]
		if k <= shortRow {
			rest -= shortDot(x[first:end], coefficients[first:end])
		} else {
			w.dots(sum, x[first:end], coefficients[first:end], 0)
			rest -= sum[0]
		}
		if !t.hasUnitDiagonal {
			rest /= coefficients[i]
		}
		x[i] = rest
	}
}

// asTriangle reports whether all of a is zero on one side of the diagonal.
func (w *Workspace) asTriangle(a Matrix) (t triangle, isTriangular bool) {
	isLower, isUpper := true, true
	for i := 0; i < a.Rows && (isLower || isUpper); i++ {
		w.guard.Work(a.Cols)
		row := a.Row(i)
		isLower = isLower && isZero(row[i+1:])
		isUpper = isUpper && isZero(row[:i])
	}
	return triangle{Matrix: a, isUpper: isUpper}, isLower || isUpper
}

func isZero(x []float64) bool {
	for _, element := range x {
		if element != 0 {
			return false
		}
	}
	return true
}
