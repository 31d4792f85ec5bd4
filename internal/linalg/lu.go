package linalg

import "math"

const (
	// luPanel is how many columns are eliminated one at a time, between matrix products.
	luPanel = 16
	// smallLU is the side of a matrix that is all one panel.
	smallLU = 48
)

// lu is a square matrix factored by Gaussian elimination with partial pivoting.
type lu struct {
	// factors holds U, and below the diagonal L, whose own diagonal is all ones.
	factors Matrix
	// Step k swapped row k with row pivots[k].
	pivots []int
}

// factorLU overwrites a with its factors. It reports false if a pivot is exactly zero.
func (w *Workspace) factorLU(a Matrix) (lu, bool) {
	f := lu{factors: a, pivots: w.indices(a.Rows)}
	if a.isTiny() {
		return f, factorTiny(a.Data, f.pivots)
	}
	if a.Rows <= smallLU {
		return f, w.factorPanel(a, f.pivots)
	}
	scratch, width := w.vector(a.Rows*luPanel), min(max(roundUp(a.Rows/12, luPanel), 2*luPanel), 8*luPanel)
	if a.Rows < minPanels*width {
		return f, w.factorColumns(&f, 0, a.Cols, scratch)
	}
	return f, w.factorByPanels(f, width, scratch)
}

func (w *Workspace) factorByPanels(f lu, width int, scratch []float64) bool {
	a := f.factors
	factor := func(w *Workspace, first, end int) bool {
		panel := lu{factors: a.block(first, a.Rows, first, end), pivots: f.pivots[first:end]}
		ok := w.factorColumns(&panel, 0, end-first, scratch)
		for k := range panel.pivots {
			panel.pivots[k] += first
		}
		return ok
	}
	update := func(e *engine, first, end, left, right int) {
		columns := a.columns(left, right)
		f.permute(columns, first, end)
		ofU := columns.rows(first, end)
		e.solveByHalves(f.lower().part(first, end), ofU)
		e.subtractProduct(columns.rows(end, a.Rows), a.from(end, first).factor(), ofU.factor(), ofU.Rows)
	}
	if !w.factorPanels(panelled{cols: a.Cols, width: width, rank: a.Cols, factor: factor, update: update}) {
		return false
	}
	w.forEach(a.Cols/width, func(i int) { f.permute(a.columns(i*width, (i+1)*width), (i+1)*width, a.Rows) })
	return true
}

// permute swaps the rows of b as some steps did.
func (f *lu) permute(b Matrix, first, end int) {
	for k := first; k < end; k++ {
		b.swapRows(k, f.pivots[k])
	}
}

// factorColumns is Toledo's recursive LU: it factors the left half of some columns, brings the right half up to date
// with one triangular solve and one product, and factors that.
func (w *Workspace) factorColumns(f *lu, first, end int, scratch []float64) bool {
	a := f.factors
	if end-first <= luPanel {
		return w.factorCopiedPanel(f, first, end, scratch)
	}
	middle := first + halve(end-first, luPanel)
	if !w.factorColumns(f, first, middle, scratch) {
		return false
	}
	ofU := a.block(first, middle, middle, end)
	w.solveTriangle(f.lower().part(first, middle), ofU)
	w.subtractProduct(a.block(middle, a.Rows, middle, end), a.from(middle, first).factor(), ofU.factor(), ofU.Rows)
	return w.factorColumns(f, middle, end, scratch)
}

// factorCopiedPanel factors some columns in scratch memory, where their rows are not a page apart.
func (w *Workspace) factorCopiedPanel(f *lu, first, end int, scratch []float64) bool {
	columns := f.factors.block(first, f.factors.Rows, first, end)
	panel := Matrix{Rows: columns.Rows, Cols: columns.Cols, Stride: luPanel, Data: scratch}
	w.copy(panel, columns)
	if !w.factorPanel(panel, f.pivots[first:end]) {
		return false
	}
	for k := first; k < end; k++ {
		f.pivots[k] += first
		f.factors.swapRows(k, f.pivots[k])
	}
	w.copy(columns, panel)
	return true
}

// factorPanel eliminates each column of a matrix that is square or tall.
func (w *Workspace) factorPanel(a Matrix, pivots []int) bool {
	pivot := 0
	var most uint64
	for i := range a.Rows {
		if size := magnitudeBits(a.Data[i*a.Stride]); size > most {
			pivot, most = i, size
		}
	}
	for k := range pivots {
		pivots[k] = pivot
		a.swapRows(k, pivot)
		rest, rows, cols := a.Data[k*a.Stride+k:], a.Rows-k, a.Cols-k
		w.guard.Work(rows * cols)
		switch {
		case rest[0] == 0:
			return false
		case cols == 1:
			for i := 1; i < rows; i++ {
				rest[i*a.Stride] /= rest[0]
			}
		case rows <= shortVector+1:
			pivot = k + eliminatePortable(rest, a.Stride, rows, cols)
		default:
			pivot = k + w.kernels.Eliminate(rest[:(rows-1)*a.Stride+cols], a.Stride, rows, cols)
		}
	}
	return true
}

func (f *lu) lower() triangle { return triangle{Matrix: f.factors, hasUnitDiagonal: true} }
func (f *lu) upper() triangle { return triangle{Matrix: f.factors, isUpper: true} }

// solveLU overwrites b with the x for which a·x = b.
func (w *Workspace) solveLU(f *lu, b Matrix) {
	if f.factors.isTiny() && b.isTiny() {
		solveTiny(f.factors.Data, f.pivots, b.Data, b.Cols)
		return
	}
	for k, pivot := range f.pivots {
		w.guard.Work(b.Cols)
		b.swapRows(k, pivot)
	}
	w.solveTriangle(f.lower(), b)
	w.solveTriangle(f.upper(), b)
}

// Det overwrites a with its LU factors, and returns its determinant.
func (w *Workspace) Det(a Matrix) float64 {
	f, invertible := w.factorLU(a)
	if !invertible {
		return 0
	}
	return f.det()
}

// det is the product of the pivots, with a change of sign for each swap of rows.
func (f *lu) det() float64 {
	product := wideProduct{fraction: 1}
	swaps := 0
	for k, pivot := range f.pivots {
		product.multiply(f.factors.At(k, k))
		swaps += min(pivot-k, 1)
	}
	return product.value() * float64(1-swaps%2*2)
}

// A wideProduct is fraction·2^exponent. It overflows or underflows only if the whole product does:
// 1e200, 1e200 and 1e-300 give 1e100.
type wideProduct struct {
	fraction float64
	exponent int
}

func (p *wideProduct) multiply(factor float64) {
	plain := p.fraction * factor
	if size := math.Abs(plain); size >= smallestNormal && size <= math.MaxFloat64 {
		p.fraction = plain
		return
	}
	first, firstExponent := math.Frexp(p.fraction)
	second, secondExponent := math.Frexp(factor)
	p.fraction = first * second
	p.exponent += firstExponent + secondExponent
}

func (p *wideProduct) value() float64 {
	if p.exponent == 0 {
		return p.fraction
	}
	return math.Ldexp(p.fraction, p.exponent)
}
