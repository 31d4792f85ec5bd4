package kernel

// These are the micro-kernels of a matmul, in the manner of GotoBLAS and BLIS. A strip is the few rows of C whose
// sums are in registers together. A panel is the few columns of B that they are multiplied with.

const (
	// StripRows is the usual height of a strip, which BLIS calls MR.
	StripRows = 6
	// MaxStripRows is the greatest. A product with no more rows reads an unpacked B only once.
	MaxStripRows = 8
	// streamAhead is how far ahead of a load to prefetch, in elements, to hide the latency of memory.
	streamAhead = 192
)

// An Element is a type whose matrices can be multiplied.
type Element interface {
	float32 | float64 | int32 | int64
}

// The micro-kernels compute a strip of n columns from k terms. With accumulate they add it to c.
type (
	// A stripFunc adds up multiples of the rows of B. The rows of C and B are cStride and bStride apart, and A has
	// the strides aRow and aCol. It skips panelGap elements of B after each panel, and prefetches the element that
	// is ahead of the one that it loads.
	stripFunc[T, B any] = func(
		c, a []T, b []B, cStride, aRow, aCol, bStride, panelGap, ahead, k, n int, accumulate bool,
	)
	// A dotsFunc takes dot products. The rows of A and the columns of B are contiguous, and aStride and bStride
	// apart. C has the strides cRow and cCol.
	dotsFunc[T, B any] = func(c, a []T, b []B, cRow, cCol, aStride, bStride, k, n int, accumulate bool)
)

// products holds a level's kernels for one type. Element i of an array computes i+1 rows.
type products[T any] struct {
	panelWidth int
	strips     [MaxStripRows]stripFunc[T, T]
	dots       [MaxStripRows]dotsFunc[T, T]
	// prefetchingStrip, unless nil, is the strip of StripRows rows, which prefetches nextStep bytes for each term.
	prefetchingStrip func(
		c, a, b []T, next *byte, nextStep, cStride, aRow, aCol, bStride, panelGap, ahead, k, n int, accumulate bool,
	)
}

func productsOf[T Element]() *products[T] {
	if p, ok := any(&active.f32).(*products[T]); ok {
		return p
	}
	if p, ok := any(&active.f64).(*products[T]); ok {
		return p
	}
	if p, ok := any(&active.i32).(*products[T]); ok {
		return p
	}
	return any(&integerProducts).(*products[T])
}

// Matrix and Product are of float32s, like all other kernels.
type (
	Matrix  = MatrixOf[float32]
	Product = ProductOf[float32]
)

// A MatrixOf has its element (i, j) at Data[i*RowStride + j*ColStride].
type MatrixOf[E Element] struct {
	Data                 []E
	RowStride, ColStride int
}

// From returns the part of m that starts at element (i, j).
func (m MatrixOf[E]) From(i, j int) MatrixOf[E] {
	return MatrixOf[E]{m.Data[i*m.RowStride+j*m.ColStride:], m.RowStride, m.ColStride}
}

// T returns the transpose of m, which shares its data.
func (m MatrixOf[E]) T() MatrixOf[E] { return MatrixOf[E]{m.Data, m.ColStride, m.RowStride} }

// PanelWidth is the number of columns in a panel of a packed matrix, which BLIS calls NR.
func PanelWidth[T Element]() int { return productsOf[T]().panelWidth }

// A ProductOf is C = A·B, or with Accumulate C += A·B, for an M×K A and a K×N B.
// No size is zero. The value of an element depends on its row of A, its column
// of B and the method, but not on M, N or the layout.
type ProductOf[T Element] struct {
	C, A, B    MatrixOf[T]
	M, K, N    int
	Accumulate bool
}

// ByRows computes p by adding up multiples of the rows of B. The rows of B and
// C must be contiguous.
func (p *ProductOf[T]) ByRows() {
	checkBlock(p.B.Data, p.K, p.B.RowStride, p.N, 1)
	p.byStrips(MaxStripRows, p.B.RowStride, 0, 0)
}

// ByStreaming is ByRows for a B of a few long rows that are not in the cache.
func (p *ProductOf[T]) ByStreaming() {
	checkBlock(p.B.Data, p.K, p.B.RowStride, p.N, 1)
	p.byStrips(MaxStripRows, p.B.RowStride, 0, streamAhead)
}

// ByPanels is ByRows for a packed B, whose strides it ignores: the data is a
// series of row-major panels of K rows and PanelWidth columns, the last padded.
func (p *ProductOf[T]) ByPanels() { p.ByPanelsOf(PanelWidth[T](), nil) }

// ByPanelsOf is ByPanels for panels of a width, which may be less if there is only one. While it computes a single
// strip, it brings next into the cache.
func (p *ProductOf[T]) ByPanelsOf(width int, next []byte) {
	_ = p.B.Data[CeilDiv(p.N, width)*width*p.K-1] // The kernels check no bounds.
	prefetchingStrip, c, a := productsOf[T]().prefetchingStrip, &p.C, &p.A
	const rowsAhead = 8
	panelGap, ahead := (p.K-1)*width, rowsAhead*width
	if len(next) == 0 || p.M != StripRows || prefetchingStrip == nil {
		p.byStrips(StripRows, width, panelGap, ahead)
		return
	}
	checkBlock(a.Data, p.M, a.RowStride, p.K, a.ColStride)
	checkBlock(c.Data, p.M, c.RowStride, p.N, 1)
	prefetchingStrip(c.Data, a.Data, p.B.Data, &next[0], len(next)/p.K,
		c.RowStride, a.RowStride, a.ColStride, width, panelGap, ahead, p.K, p.N, p.Accumulate)
}

// byStrips runs a [stripFunc] on each strip: 14 rows are cut into 6, 4 and 4. Up to maxRows are one strip.
func (p *ProductOf[T]) byStrips(maxRows, bStride, panelGap, ahead int) {
	c, a, strips := &p.C, &p.A, &productsOf[T]().strips
	checkBlock(a.Data, p.M, a.RowStride, p.K, a.ColStride)
	checkBlock(c.Data, p.M, c.RowStride, p.N, 1)
	var rows int
	for i := 0; i < p.M; i += rows {
		rows = p.stripFrom(i, maxRows)
		strips[rows-1](c.Data[i*c.RowStride:], a.Data[i*a.RowStride:], p.B.Data,
			c.RowStride, a.RowStride, a.ColStride, bStride, panelGap, ahead, p.K, p.N, p.Accumulate)
	}
}

// stripFrom returns the height of the strip that starts at row i.
func (p *ProductOf[T]) stripFrom(i, maxRows int) int {
	switch left := p.M - i; {
	case left <= StripRows || p.M <= maxRows:
		return left
	case left <= MaxStripRows:
		return left / 2 // A strip of one or two rows would leave the FMA units idle.
	}
	return StripRows
}

// Steps are the distances between the matrices of one product and those of the next.
type Steps struct{ C, A, B int }

// checkRun panics unless the matrices hold a run of products.
func (p *ProductOf[T]) checkRun(count int, steps Steps) {
	last := count - 1
	checkBlock(p.C.Data[last*steps.C:], p.M, p.C.RowStride, p.N, p.C.ColStride)
	checkBlock(p.A.Data[last*steps.A:], p.M, p.A.RowStride, p.K, p.A.ColStride)
	checkBlock(p.B.Data[last*steps.B:], p.K, p.B.RowStride, p.N, p.B.ColStride)
}

// EachByRows is ByRows for a run of small products, of which p is the first.
func (p *ProductOf[T]) EachByRows(count int, steps Steps) {
	p.checkRun(count, steps)
	c, a, b, strips := &p.C, &p.A, &p.B, &productsOf[T]().strips
	ahead := 2 * steps.B
	for item := range count {
		var rows int
		for i := 0; i < p.M; i += rows {
			rows = p.stripFrom(i, MaxStripRows)
			ofC, ofA := c.Data[item*steps.C+i*c.RowStride:], a.Data[item*steps.A+i*a.RowStride:]
			strips[rows-1](ofC, ofA, b.Data[item*steps.B:],
				c.RowStride, a.RowStride, a.ColStride, b.RowStride, 0, ahead, p.K, p.N, p.Accumulate)
		}
	}
}

// EachByDots is the same for ByDots.
func (p *ProductOf[T]) EachByDots(count int, steps Steps) {
	p.checkRun(count, steps)
	c, a, b, dots := &p.C, &p.A, &p.B, productsOf[T]().dots[p.M-1]
	for item := range count {
		dots(c.Data[item*steps.C:], a.Data[item*steps.A:], b.Data[item*steps.B:],
			c.RowStride, c.ColStride, a.RowStride, b.ColStride, p.K, p.N, p.Accumulate)
	}
}

// ByDots computes p as dot products, in one pass over B. The rows of A and the
// columns of B must be contiguous, and M at most MaxStripRows.
func (p *ProductOf[T]) ByDots() {
	c, a, b := &p.C, &p.A, &p.B
	checkBlock(a.Data, p.M, a.RowStride, p.K, 1)
	checkBlock(b.Data, p.K, 1, p.N, b.ColStride)
	checkBlock(c.Data, p.M, c.RowStride, p.N, c.ColStride)
	dots := productsOf[T]().dots[p.M-1]
	dots(c.Data, a.Data, b.Data, c.RowStride, c.ColStride, a.RowStride, b.ColStride, p.K, p.N, p.Accumulate)
}
