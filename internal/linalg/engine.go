package linalg

import (
	"math"
	"math/bits"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/workers"
)

const (
	// shortVector is a length up to which a plain loop is quicker than a call of a kernel, and smallProduct is such
	// a number of multiply-adds. They matter for batches of small matrices.
	shortVector  = 3
	smallProduct = 64
	// A pass over a matrix is cut into parts of at least minPart elements, since less is not worth a thread, and
	// at most maxPart, which keeps cancellation prompt. Between those there are no more than manyParts.
	minPart   = 16 << 10
	maxPart   = 4 << 20
	manyParts = 16
)

// An engine calls the kernels. It checks their bounds, lets sizes be zero, and reports their work to its guard.
type engine struct {
	kernels *Kernels
	threads workers.Threads
	guard   *limit.Guard
}

// forEach stops the factorisation if tasks were skipped, so that nothing reads what they left unwritten.
func (e *engine) forEach(count int, task func(i int)) {
	e.threads.For(count, task)
	e.guard.Poll()
}

// partsFor returns how many tasks a pass over some elements deserves. A power of two suits most numbers of threads.
func partsFor(elements int) int {
	if elements < 2*minPart {
		return 1
	}
	powerOfTwo := 1 << (bits.Len(uint(elements/minPart)) - 1)
	return max(min(powerOfTwo, manyParts), elements/maxPart)
}

// span returns part i of n indices, cut at whole cache lines. The last parts may be empty.
func span(i, parts, n int) (start, end int) {
	size := roundUp(ceilDiv(n, parts), 8)
	return min(i*size, n), min((i+1)*size, n)
}

// ForRows calls pass on ranges that cover the rows of a, on several threads if it is large.
func (w *Workspace) ForRows(a Matrix, pass func(top, bottom int)) {
	parts := partsFor(a.Rows * a.Cols)
	w.forEach(parts, func(i int) { pass(span(i, parts, a.Rows)) })
}

// IsSmall reports whether a pass over a is too short for threads.
func (a Matrix) IsSmall() bool { return partsFor(a.Rows*a.Cols) == 1 }

// multiply sets c to a·b, a sum of some terms.
func (e *engine) multiply(c Matrix, a, b Factor, terms int) {
	e.compute(Product{c, a, b, terms, false})
}

// subtractProduct takes a·b from c.
func (e *engine) subtractProduct(c Matrix, a, b Factor, terms int) {
	e.compute(Product{c, a, b, terms, true})
}

func (e *engine) compute(p Product) {
	if p.C.Rows*p.C.Cols*p.Terms <= smallProduct {
		for i := range p.C.Rows {
			p.computeRow(i)
		}
		return
	}
	e.kernels.Multiply(e.threads, p)
	e.guard.Poll()
}

// dots sets dst[i] to the dot product of x with row i of a block.
func (e *engine) dots(dst, x, block []float64, stride int) {
	if len(x) <= shortVector || len(dst) == 0 {
		dotsPortable(dst, x, block, stride)
		return
	}
	e.guard.Work(len(dst) * len(x))
	e.kernels.Dots(dst, x, block[:(len(dst)-1)*stride+len(x)], stride)
}

// addRows adds scale·weights·block to y: with weights {2, 3} and a scale of -1, y loses twice the first row and
// three times the second.
func (e *engine) addRows(y, weights, block []float64, stride int, scale float64) {
	if len(y) <= shortVector || len(weights) == 0 {
		addRowsPortable(y, weights, block, stride, scale)
		return
	}
	e.guard.Work(len(y) * len(weights))
	e.kernels.AddRows(y, weights, block[:(len(weights)-1)*stride+len(y)], stride, scale)
}

func (e *engine) divide(x []float64, divisor float64) {
	e.guard.Work(len(x))
	if len(x) <= shortVector {
		dividePortable(x, divisor)
		return
	}
	e.kernels.Divide(x, divisor)
}

// shortRun is a length up to which a plain loop is quicker at a pass that has next to no arithmetic.
const shortRun = 32

// Widen converts as many elements as dst has. Like Narrow and IsFinite, it may be called from several goroutines.
func (w *Workspace) Widen(dst []float64, src []float32) {
	if len(dst) <= shortRun {
		convertPortable(dst, src)
		return
	}
	w.kernels.Widen(dst, src[:len(dst)])
}

// Narrow is the converse of Widen.
func (w *Workspace) Narrow(dst []float32, src []float64) {
	if len(dst) <= shortRun {
		convertPortable(dst, src)
		return
	}
	w.kernels.Narrow(dst, src[:len(dst)])
}

// IsFinite reports whether x has no NaN and no infinity. It may overwrite scratch, which has one element.
func (w *Workspace) IsFinite(x, scratch []float64) bool {
	if len(x) > shortRun {
		w.kernels.Dots(scratch, x, x, 0)
		if squaresAreFinite := scratch[0] <= math.MaxFloat64; squaresAreFinite {
			return true
		}
	}
	return largest(x) <= math.MaxFloat64
}

func (e *engine) transpose(dst, src Matrix) {
	if src.IsSmall() {
		e.kernels.Transpose(dst.Data, dst.Stride, src.Data, src.Stride, src.Rows, src.Cols)
		return
	}
	parts := partsFor(src.Rows * src.Cols)
	e.forEach(parts, func(i int) {
		top, bottom, left, right := 0, src.Rows, 0, src.Cols
		if src.Rows >= src.Cols {
			top, bottom = span(i, parts, src.Rows)
		} else {
			left, right = span(i, parts, src.Cols)
		}
		if top < bottom && left < right {
			to, from := dst.from(left, top), src.from(top, left)
			e.kernels.Transpose(to.Data, to.Stride, from.Data, from.Stride, bottom-top, right-left)
		}
	})
}

// longDots is dots for a few rows that may be long enough to share out by their columns.
func (w *Workspace) longDots(dst, x, block []float64, stride int) {
	parts := partsFor(len(dst) * len(x))
	if parts == 1 {
		w.dots(dst, x, block, stride)
		return
	}
	w.sumOfParts(dst, parts, func(e *engine, i int, partial []float64) {
		start, end := span(i, parts, len(x))
		e.dots(partial, x[start:end], block[start:], stride)
	})
}

// longAddRows is the same for addRows.
func (w *Workspace) longAddRows(y, weights, block []float64, stride int, scale float64) {
	parts := partsFor(len(y) * len(weights))
	if parts == 1 {
		w.addRows(y, weights, block, stride, scale)
		return
	}
	w.share(parts, func(e *engine, i int) {
		start, end := span(i, parts, len(y))
		e.addRows(y[start:end], weights, block[start:], stride, scale)
	})
}

// sumOfParts has each of some tasks add to zeros of its own, and sets total to the sum of those, taken in order.
func (w *Workspace) sumOfParts(total []float64, parts int, add func(e *engine, i int, partial []float64)) {
	mark := w.floats.used
	stride := roundUp(len(total), 8) // Two threads must not write to one cache line.
	partials, ones := w.vector(parts*stride), w.vector(parts)
	w.share(parts, func(e *engine, i int) {
		partial := partials[i*stride:][:len(total)]
		clear(partial)
		add(e, i, partial)
	})
	for i := range ones {
		ones[i] = 1
	}
	clear(total)
	w.addRows(total, ones, partials, stride, 1)
	w.floats.used = mark
}

// columnBand is the narrowest band of columns that gives a matrix product whole registers.
const columnBand = 32

// bandWidth cuts some columns into bands that are enough to share out, and wide enough for a matrix product.
func bandWidth(cols int) int { return min(roundUp(ceilDiv(cols, 8), columnBand), 4*columnBand) }

// forColumns calls pass on bands that cover the columns of a, for work that treats each column alone, and takes
// a number of multiply-adds for each element. If there is only one band, its products get the threads.
func (w *Workspace) forColumns(a Matrix, workEach int, pass func(e *engine, left, right int)) {
	const minWork = 1 << 18
	if a.Cols <= columnBand || a.Rows*a.Cols*workEach < minWork {
		pass(&w.engine, 0, a.Cols)
		return
	}
	width := bandWidth(a.Cols)
	bands := ceilDiv(a.Cols, width)
	w.share(bands, func(e *engine, i int) {
		left := (bands - 1 - i) * width // Where they differ, the last have the most work.
		pass(e, left, min(left+width, a.Cols))
	})
}

// subtractFromUpper takes aᵀ·b from the upper triangle of c, which is square or wide. It also does so all over the
// squares of side columnBand that lie along the diagonal, counted from the last column.
func (w *Workspace) subtractFromUpper(c, a, b Matrix) {
	if c.Cols <= columnBand {
		w.subtractProduct(c, a.transposedFactor(), b.factor(), a.Rows)
		return
	}
	width := bandWidth(c.Cols)
	w.share(ceilDiv(c.Cols, width), func(e *engine, i int) {
		left, right := max(c.Cols-(i+1)*width, 0), c.Cols-i*width
		band := c.block(0, min(right, c.Rows), left, right)
		e.subtractProduct(band, a.transposedFactor(), b.columns(left, right).factor(), a.Rows)
	})
}

// halve returns where a recursion cuts n rows or columns: near the middle, and after whole panels.
func halve(n, panel int) int { return roundUp(n/2, panel) }
