package linalg

import "math"

// This file reduces a square matrix to a band by reflections from both sides, as LAPACK's sytrd and gebrd do. Each
// step needs the product of a vector with all that is left of the matrix. What the steps would subtract from it is
// put off, and done for several at once by a matrix product.

// deferredSteps is how many steps are put off together.
const deferredSteps = 16

// A deferred update is leftᵀ·right, still to be taken from a square matrix. Each step adds two rows to both.
// Its vectors, like those of the steps, all run to the last row or column.
type deferred struct {
	left, right Matrix
	weights     []float64
}

func (w *Workspace) newDeferred(n int) deferred {
	most := 2 * min(deferredSteps, n)
	d := deferred{w.New(most, n), w.New(most, n), w.vector(most)}
	d.left.Rows, d.right.Rows = 0, 0
	return d
}

// next returns the vectors of the next term, from an index on. The term counts once it is added.
func (d *deferred) next(from int) (left, right []float64) {
	return d.left.Row(d.left.Rows)[from:], d.right.Row(d.right.Rows)[from:]
}

func (d *deferred) add() { d.left.Rows, d.right.Rows = d.left.Rows+1, d.right.Rows+1 }

// takeRow subtracts the end of row k of leftᵀ·right from y. With the two exchanged, that is column k.
func (w *Workspace) takeRow(y []float64, k int, left, right *Matrix, scratch []float64) {
	weights := scratch[:left.Rows]
	for i := range weights {
		weights[i] = left.Data[i*left.Stride+k]
	}
	w.addRows(y, weights, right.Data[right.Cols-len(y):], right.Stride, -1)
}

// takeProduct subtracts leftᵀ·right·x from y.
func (w *Workspace) takeProduct(y, x []float64, left, right *Matrix, scratch []float64) {
	weights := scratch[:left.Rows]
	w.dots(weights, x, right.Data[right.Cols-len(x):], right.Stride)
	w.addRows(y, weights, left.Data[left.Cols-len(y):], left.Stride, -1)
}

// rowsInCache is how many rows of a length are still in the first cache when they are read a second time.
// It divides columnBand.
func rowsInCache(length int) int {
	rows := columnBand
	for rows > 4 && rows*length > 4096 {
		rows /= 2
	}
	return rows
}

// tridiagonalise returns the band and the q for which a symmetric a is q·band·qᵀ. It overwrites a.
func (w *Workspace) tridiagonalise(a Matrix) (b band, q reflectors) {
	n := a.Rows
	b, q = w.newBand(n), w.newReflectors(a.block(0, n-1, 1, n))
	update := w.newDeferred(n)
	for k := range n {
		if update.left.Rows == 2*deferredSteps {
			w.subtractFromUpper(a.from(k, k), update.left.from(0, k), update.right.from(0, k))
			update.left.Rows, update.right.Rows = 0, 0
		}
		row := a.Row(k)[k:]
		w.takeRow(row, k, &update.left, &update.right, update.weights)
		b.diagonal[k] = row[0]
		if k == n-1 {
			break
		}
		v := row[1:]
		tau, head := w.reflect(v)
		b.beside[k] = head
		w.include(&q, k, tau)
		w.deferTwoSidedReflection(&update, a.from(k+1, k+1), v, tau)
	}
	return b, q
}

// deferTwoSidedReflection reflects the rows and the columns of the rest of a symmetric matrix. That takes
// v·pᵀ + p·vᵀ from it, where p is y - (tau/2)·(y·v)·v, and y is tau·rest·v.
func (w *Workspace) deferTwoSidedReflection(update *deferred, rest Matrix, v []float64, tau float64) {
	from := update.left.Cols - len(v)
	vOnLeft, p := update.next(from)
	w.symmetricProduct(p, rest, v, vOnLeft)
	w.takeProduct(p, v, &update.left, &update.right, update.weights)
	along := -tau / 2 * w.dot(p, v)
	for i, element := range v {
		p[i] = tau * (p[i] + along*element)
	}
	copy(vOnLeft, v)
	update.add()
	pOnLeft, vOnRight := update.next(from)
	copy(pOnLeft, p)
	copy(vOnRight, v)
	update.add()
}

// symmetricProduct sets y to a·x. It reads only what [Workspace.subtractFromUpper] keeps up to date.
func (w *Workspace) symmetricProduct(y []float64, a Matrix, x, scratch []float64) {
	if a.Rows <= columnBand {
		w.dots(y, x, a.Data, a.Stride)
		return
	}
	height, parts := rowsInCache(a.Cols/2), partsFor(a.Rows*a.Cols/2)
	w.sumOfParts(y, parts, func(e *engine, part int, lowerHalf []float64) {
		for end := a.Rows - part*height; end > 0; end -= parts * height {
			first := max(end-height, 0)
			e.dots(scratch[first:end], x[first:], a.from(first, first).Data, a.Stride)
			if end < a.Cols { // What is right of these rows stands for what is below them too.
				e.addRows(lowerHalf[end:], x[first:end], a.from(first, end).Data, a.Stride, 1)
			}
		}
	})
	for i, upperHalf := range scratch {
		y[i] += upperHalf
	}
}

// bidiagonalise returns the band and the two factors for which aᵀ is left·band·rightᵀ, with the band upper
// bidiagonal. Reflections clear in turn a row of a beyond the diagonal, and a column below the band. It overwrites a.
func (w *Workspace) bidiagonalise(a Matrix) (b band, left, right reflectors) {
	n := a.Rows
	b, left, right = w.newBand(n), w.newReflectors(a), w.newReflectors(w.New(n-1, n-1))
	update := w.newDeferred(n)
	for k := range n {
		if update.left.Rows == 2*deferredSteps {
			ofLeft, ofRight := update.left.from(0, k), update.right.from(0, k)
			w.subtractProduct(a.from(k, k), ofLeft.transposedFactor(), ofRight.factor(), ofLeft.Rows)
			update.left.Rows, update.right.Rows = 0, 0
		}
		v := a.Row(k)[k:]
		w.takeRow(v, k, &update.left, &update.right, update.weights)
		tau, head := w.reflect(v)
		b.diagonal[k] = head
		w.include(&left, k, tau)
		if k < n-1 {
			tau, b.beside[k] = w.deferBothReflections(&update, a.from(k+1, k), v, tau, right.v.Row(k)[k:])
			w.include(&right, k, tau)
		}
	}
	return b, left, right
}

// deferBothReflections reflects each row of the rest of a matrix by v, which takes y·vᵀ from it. It then finds the
// reflection u that clears the first column, and reflects the other columns by that, which takes u·xᵀ from them.
//
// As in Howell et al. (2008), one pass over the matrix gives both y and x. That can be since u is, but for its first
// element, a multiple of the first column, and each element of that is known as soon as its row has been read.
func (w *Workspace) deferBothReflections(
	update *deferred, rest Matrix, v []float64, tauOfV float64, u []float64,
) (tauOfU, head float64) {
	k := update.left.Cols - len(v)
	y, vOnRight := update.next(k + 1)
	copy(vOnRight, v[1:])
	clear(y)
	clear(u)
	w.takeProduct(y, v, &update.left, &update.right, update.weights)
	w.takeRow(u, k, &update.right, &update.left, update.weights)
	update.add()

	uOnLeft, x := update.next(k + 1)
	w.reflectRows(&rowPass{rest: rest, v: v, tau: tauOfV, y: y, column: u, scratch: uOnLeft}, x)
	first, others := u[0], rest.from(0, 1)
	tauOfU, head = w.reflect(u)
	if tauOfU != 0 && math.Abs(head) > negligible { // u is (column - head·e₁) / (first - head).
		for j, element := range others.Row(0) {
			x[j] -= head * element
		}
		w.divide(x, first-head)
	} else { // The column was clear already, or so short that the products with it may have underflowed.
		clear(x)
		w.addRows(x, u, others.Data, others.Stride, 1)
	}
	w.takeProduct(x, u, &update.right, &update.left, update.weights)
	for j := range x {
		x[j] *= tauOfU
	}
	copy(uOnLeft, u)
	update.add()
	return tauOfU, head
}

// A rowPass finds y = tau·rest·v, and the first column of rest - y·vᵀ. Both start as what the deferred update adds.
type rowPass struct {
	rest                  Matrix
	tau                   float64
	v, y, column, scratch []float64
}

// reflectRows runs a pass, and sets x to the product of its column with the other columns of the matrix.
func (w *Workspace) reflectRows(pass *rowPass, x []float64) {
	parts := partsFor(pass.rest.Rows * pass.rest.Cols)
	if parts == 1 {
		clear(x)
		pass.run(&w.engine, 0, 1, x)
		return
	}
	shared := *pass // Only this copy escapes to the heap.
	w.sumOfParts(x, parts, func(e *engine, part int, partial []float64) { shared.run(e, part, parts, partial) })
}

func (p *rowPass) run(e *engine, part, parts int, x []float64) {
	height, stride := max(rowsInCache(p.rest.Cols), 8), p.rest.Stride
	for end := p.rest.Rows - part*height; end > 0; end -= parts * height {
		first := max(end-height, 0)
		rows, y, column := p.rest.Data[first*stride:], p.y[first:end], p.column[first:end]
		e.dots(p.scratch[first:end], p.v, rows, stride)
		for i, product := range p.scratch[first:end] {
			y[i] = p.tau * (y[i] + product)
			column[i] += rows[i*stride] - y[i]
		}
		e.addRows(x, column, rows[1:], stride, 1)
	}
}
