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
	for first := 0; first < rank; first += q.blockWidth() {
		end := min(first+q.blockWidth(), rank)
		w.transpose(q.v.from(first, first), a.block(first, a.Rows, first, end))
		for k := first; k < end; k++ {
			column := q.v.Row(k)
			w.reflectByEarlier(&q, k, column[first:])
			for i := first; i < k; i++ {
				a.Set(i, k, column[i])
			}
			tau, head := w.reflect(column[k:])
			a.Set(k, k, head)
			w.include(&q, k, tau)
		}
		if end < a.Cols {
			w.reflectColumns(q.block(first).transposed(), a.from(first, end))
		}
	}
	r = a.rows(0, rank)
	w.clearBelowDiagonal(r)
	return q, r
}
