package kernel

const (
	// StripRows is how many rows of a product are computed at once.
	StripRows = 6
	// MaxStripRows is the most rows of a product that take one pass over a plain B.
	MaxStripRows = 8
	// streamAhead is how many elements ahead a prefetch hides the latency of memory.
	streamAhead = 192
)

// An Element is a type whose matrices can be multiplied.
type Element interface{ float32 | float64 | int64 }

type (
	stripFunc[T, B any] = func(
		c, a []T, b []B, cStride, aRow, aCol, bStride, panelGap, ahead, k, n int, accumulate bool,
	)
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

// PanelWidth is the number of columns in a panel of a packed matrix.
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
	_ = p.B.Data[CeilDiv(p.N, width)*width*p.K-1]
	prefetchingStrip, c, a := productsOf[T]().prefetchingStrip, &p.C, &p.A
	panelGap, ahead := (p.K-1)*width, 8*width
	if len(next) == 0 || p.M != StripRows || prefetchingStrip == nil {
		p.byStrips(StripRows, width, panelGap, ahead)
		return
	}
	checkBlock(a.Data, p.M, a.RowStride, p.K, a.ColStride)
	checkBlock(c.Data, p.M, c.RowStride, p.N, 1)
	prefetchingStrip(c.Data, a.Data, p.B.Data, &next[0], len(next)/p.K,
		c.RowStride, a.RowStride, a.ColStride, width, panelGap, ahead, p.K, p.N, p.Accumulate)
}

// byStrips runs the strip kernels, which skip panelGap elements of B after
// each panel and prefetch the element that is ahead of the one they load.
func (p *ProductOf[T]) byStrips(maxRows, bStride, panelGap, ahead int) {
	c, a, strips := &p.C, &p.A, &productsOf[T]().strips
	checkBlock(a.Data, p.M, a.RowStride, p.K, a.ColStride)
	checkBlock(c.Data, p.M, c.RowStride, p.N, 1)
	var rows int
	for i := 0; i < p.M; i += rows {
		switch left := p.M - i; {
		case left <= StripRows || p.M <= maxRows:
			rows = left
		case left <= MaxStripRows:
			rows = left / 2 // A strip of one or two rows would leave the FMA units idle.
		default:
			rows = StripRows
		}
		strips[rows-1](c.Data[i*c.RowStride:], a.Data[i*a.RowStride:], p.B.Data,
			c.RowStride, a.RowStride, a.ColStride, bStride, panelGap, ahead, p.K, p.N, p.Accumulate)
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
