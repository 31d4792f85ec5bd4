package linalg

// QR returns q with orthonormal columns and an upper triangular r, as small as they can be, with q·r = a.
// It overwrites a.
func (w *Workspace) QR(a Matrix) (q, r Matrix) {
	reflections, r := w.factorQR(a)
	return w.basis(&reflections, a.Rows, r.Rows), r
}

// factorQR returns q as reflections, and r in the first rows of a.
func (w *Workspace) factorQR(a Matrix) (q reflectors, r Matrix) {
	rank := min(a.Rows, a.Cols)
	q = w.newReflectors(w.New(rank, a.Rows))
	width := q.blockWidth()
	if isSlender := a.Rows > 8*a.Cols; isSlender || a.Cols < minPanels*width || rank <= width {
		for first := 0; first < rank; first += width { // Each step has all the threads.
			end := min(first+width, rank)
			w.reflectPanel(&q, a, first, end)
			if end < a.Cols {
				w.reflectColumns(q.block(first).transposed(), a.from(first, end))
			}
		}
	} else {
		w.reflectByPanels(q, a)
	}
	r = a.rows(0, rank)
	w.clearBelowDiagonal(r)
	return q, r
}

func (w *Workspace) reflectByPanels(q reflectors, a Matrix) {
	scratch := w.New(2*q.blockWidth(), a.Cols)
	w.factorPanels(panelled{
		cols: a.Cols, width: q.blockWidth(), rank: q.v.Rows,
		factor: func(w *Workspace, first, end int) bool {
			w.reflectPanel(&q, a, first, end)
			return true
		},
		update: func(e *engine, first, _, left, right int) {
			columns := a.block(first, a.Rows, left, right)
			e.reflectBand(q.block(first).transposed(), columns, scratch.columns(left, right))
		},
	})
}

// reflectPanel finds the block of reflections that clears some columns of a below the diagonal.
func (w *Workspace) reflectPanel(q *reflectors, a Matrix, first, end int) {
	w.transpose(q.v.from(first, first), a.block(first, a.Rows, first, end))
	for k := first; k < end; k++ {
		column := q.v.Row(k)
		w.reflectByEarlier(q, k, column[first:])
		for i := first; i < k; i++ {
			a.Set(i, k, column[i])
		}
		tau, head := w.reflect(column[k:])
		a.Set(k, k, head)
		w.include(q, k, tau)
	}
}
