package linalg

import "math"

// reflect finds the Householder matrix I - tau·v·vᵀ that takes x to (head, 0, ..., 0), and overwrites x with its v.
// The signs are LAPACK's: {3, 4} gives a head of -5, v = {1, 0.5} and tau = 1.6.
func (w *Workspace) reflect(x []float64) (tau, head float64) {
	first, tail := x[0], x[1:]
	squares := w.sumOfSquares(tail)
	squaresAreInRange := squares > 0x1p-900 && squares < 0x1p900 && math.Abs(first) < 0x1p450
	if !squaresAreInRange {
		return w.reflectScaled(x)
	}
	head = -math.Copysign(math.Sqrt(first*first+squares), first)
	x[0] = 1
	w.divide(tail, first-head)
	return 1 - first/head, head
}

// reflectScaled is reflect for a vector whose squares overflow or underflow.
func (w *Workspace) reflectScaled(x []float64) (tau, head float64) {
	first, tail := x[0], x[1:]
	x[0] = 1
	if isZero(tail) {
		return 0, first
	}
	_, exponent := math.Frexp(max(math.Abs(first), largest(tail)))
	scale := math.Ldexp(0.5, exponent)
	first /= scale
	w.divide(tail, scale)
	// Any square that underflows now is nothing beside the largest.
	head = -math.Copysign(math.Sqrt(first*first+w.sumOfSquares(tail)), first)
	w.divide(tail, first-head)
	return 1 - first/head, head * scale
}

func (w *Workspace) sumOfSquares(x []float64) float64 { return w.dot(x, x) }

func (w *Workspace) dot(x, y []float64) float64 {
	if len(x) <= 2*shortVector {
		return shortDot(x, y)
	}
	sum := w.vector(1)
	w.longDots(sum, x, y, 0)
	w.floats.used--
	return sum[0]
}

// reflectors is a product of ever shorter Householder matrices, in the compact WY form of Schreiber and Van Loan:
// each block of them is I - Vᵀ·T·V, for a small upper triangular T.
type reflectors struct {
	// Row k of v is the vector of reflection k. It starts at column k.
	v Matrix
	// The rows of t that go with a block hold the transpose of its T.
	t Matrix
	// overlaps and weights are scratch vectors, one block long.
	overlaps, weights []float64
}

// newReflectors takes the matrix whose rows are to hold the vectors.
func (w *Workspace) newReflectors(v Matrix) reflectors {
	// A wider block makes better matrix products, but leaves more of the work to products with vectors.
	width := 16
	switch {
	case v.Rows > 1024:
		width = 64
	case v.Rows > 128:
		width = 32
	}
	width = max(min(width, v.Rows), 1)
	return reflectors{v, w.New(v.Rows, width), w.vector(width), w.vector(width)}
}

func (r *reflectors) blockWidth() int { return r.t.Cols }

// include takes reflection k, whose vector is in place, into its block. The earlier ones must be there.
func (w *Workspace) include(r *reflectors, k int, tau float64) {
	count := k % r.blockWidth()
	first, v, row := k-count, r.v.Row(k), r.t.Row(k)
	clear(v[first:k])
	clear(row)
	overlaps := r.overlaps[:count]
	w.longDots(overlaps, v[k:], r.v.Data[first*r.v.Stride+k:], r.v.Stride)
	w.addRows(row[:count], overlaps, r.t.Data[first*r.t.Stride:], r.t.Stride, -tau)
	row[count] = tau
}

// reflectByEarlier applies, to a vector that starts where their block does, the reflections of that block before k.
func (w *Workspace) reflectByEarlier(r *reflectors, k int, x []float64) {
	count := k % r.blockWidth()
	first := k - count
	overlaps, weights, v := r.overlaps[:count], r.weights[:count], r.v.Data[first*r.v.Stride+first:]
	w.longDots(overlaps, x, v, r.v.Stride)
	w.dots(weights, overlaps, r.t.Data[first*r.t.Stride:], r.t.Stride)
	w.longAddRows(x, weights, v, r.v.Stride, -1)
}

// A blockReflector is I - Vᵀ·T·V, with T or its transpose.
type blockReflector struct {
	v Matrix
	t Factor
}

// block returns the product of the block that starts with reflection first. It acts on the rows from that one on.
func (r *reflectors) block(first int) blockReflector {
	end := min(first+r.blockWidth(), r.v.Rows)
	return blockReflector{r.v.block(first, end, first, r.v.Cols), r.t.from(first, 0).transposedFactor()}
}

func (b blockReflector) transposed() blockReflector {
	b.t.RowStride, b.t.ColStride = b.t.ColStride, b.t.RowStride
	return b
}

// reflectColumns multiplies c by a block from the left.
func (w *Workspace) reflectColumns(b blockReflector, c Matrix) {
	mark := w.floats.used
	scratch := w.New(2*b.v.Rows, c.Cols)
	if c.Cols <= columnBand {
		w.reflectBand(b, c, scratch)
	} else {
		w.forColumns(c, 2*b.v.Rows, func(e *engine, left, right int) {
			e.reflectBand(b, c.columns(left, right), scratch.columns(left, right))
		})
	}
	w.floats.used = mark
}

func (e *engine) reflectBand(b blockReflector, c, scratch Matrix) {
	count := b.v.Rows
	overlaps, weights := scratch.rows(0, count), scratch.rows(count, 2*count)
	e.multiply(overlaps, b.v.factor(), c.factor(), c.Rows)
	e.multiply(weights, b.t, overlaps.factor(), count)
	e.subtractProduct(c, b.v.transposedFactor(), weights.factor(), count)
}

// lastBlock is where the last block starts, or negative if there are no reflections.
func (r *reflectors) lastBlock() int { return roundUp(r.v.Rows, r.blockWidth()) - r.blockWidth() }

// applyReflectors multiplies c from the left by the product of all the reflections.
func (w *Workspace) applyReflectors(r *reflectors, c Matrix) { w.reflectBands(r, c, false) }

// basis returns the first count columns of the product of all the reflections, which act on the last of size rows.
func (w *Workspace) basis(r *reflectors, size, count int) Matrix {
	q, untouched := w.diagonalMatrix(size, count, 1), size-r.v.Cols
	if r.v.Rows > 0 {
		w.reflectBands(r, q.from(untouched, untouched), true)
	}
	return q
}

// reflectBands takes each band of the columns of c through all the blocks, while it is in one core's cache.
func (w *Workspace) reflectBands(r *reflectors, c Matrix, isDiagonal bool) {
	scratch := w.New(2*r.blockWidth(), c.Cols)
	reflect := func(e *engine, left, right int) {
		for first := r.lastBlock(); first >= 0; first -= r.blockWidth() {
			start := left
			if isDiagonal { // The columns before the block's own are still zero in its rows.
				start = max(left, first)
			}
			if start < right {
				e.reflectBand(r.block(first), c.block(first, c.Rows, start, right), scratch.columns(start, right))
			}
		}
	}
	w.forColumns(c, 2*r.v.Rows, reflect)
}
