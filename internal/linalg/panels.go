package linalg

// minPanels is how many panels of columns are worth dealing out to threads.
const minPanels = 6

// A panelled factorisation finishes a panel of columns at a time, and then brings those to its right up to date.
type panelled struct {
	cols, width int
	// rank is how many of the columns are factored. Any others are only updated.
	rank int
	// factor reports whether the factorisation can go on.
	factor func(w *Workspace, first, end int) bool
	// update applies a factored panel to the columns from left to right.
	update func(e *engine, first, end, left, right int)
}

// factorPanels deals the panels out to the threads for good, since it takes about as long to move a matrix to another
// core's cache as to update it. The owner of the next panel factors that while the others still apply the last, which
// LAPACK's authors call lookahead. Who owns a panel changes none of its arithmetic.
func (w *Workspace) factorPanels(p panelled) bool {
	owners, inTask := w.threads.Count(), &Workspace{engine: w.inTask, inTask: w.inTask}
	ok := p.factor(w, 0, min(p.width, p.rank))
	for first := 0; first < p.rank && ok; first += p.width {
		end := min(first+p.width, p.rank)
		w.share(owners, func(e *engine, owner int) {
			for panel := owner; panel*p.width < p.cols; panel += owners {
				left, right := max(panel*p.width, end), min((panel+1)*p.width, p.cols)
				if left >= right {
					continue
				}
				p.update(e, first, end, left, right)
				if isNext := left == end && end < p.rank; isNext {
					ok = p.factor(inTask, left, min(right, p.rank))
				}
			}
		})
	}
	return ok
}
