package kernel

// A Half is a format of 16-bit floats. The zero value is none.
type Half uint8

// The formats.
const (
	BF16 Half = iota + 1
	F16
)

// WidenHalves converts bit patterns of a format to Ts, which must be float32s.
func WidenHalves[T Element](format Half, dst []T, x []uint16) {
	if format == BF16 {
		WidenBF16(asLanes(dst), x)
	} else {
		WidenF16(asLanes(dst), x)
	}
}

// halfProducts are the kernels of [products] for a B of 16-bit floats. They give the bits that a widened B would.
type halfProducts struct {
	strips [MaxStripRows]stripFunc[float32, uint16]
	dots   [MaxStripRows]dotsFunc[float32, uint16]
}

func (h Half) products() *halfProducts {
	if h == BF16 {
		return active.bf16
	}
	return active.f16
}

// InRegisters reports whether a product of some rows can widen B in registers, if its contiguous runs have a length.
func (h Half) InRegisters(rows, length int) bool {
	return h.products() != nil && rows <= MaxStripRows && length%active.lanes == 0
}

// ByHalfDots is ByDots for a B that is stored in b, where [Half.InRegisters] allows M and K.
func (p *ProductOf[T]) ByHalfDots(format Half, b []uint16) {
	c, a := &p.C, &p.A
	checkBlock(a.Data, p.M, a.RowStride, p.K, 1)
	checkBlock(b, p.K, 1, p.N, p.B.ColStride)
	checkBlock(c.Data, p.M, c.RowStride, p.N, c.ColStride)
	format.products().dots[p.M-1](asLanes(c.Data), asLanes(a.Data), b,
		c.RowStride, c.ColStride, a.RowStride, p.B.ColStride, p.K, p.N, p.Accumulate)
}

// ByHalfStreaming is ByStreaming for a B that is stored in b, where [Half.InRegisters] allows M and N.
func (p *ProductOf[T]) ByHalfStreaming(format Half, b []uint16) {
	c, a := &p.C, &p.A
	checkBlock(a.Data, p.M, a.RowStride, p.K, a.ColStride)
	checkBlock(b, p.K, p.B.RowStride, p.N, 1)
	checkBlock(c.Data, p.M, c.RowStride, p.N, 1)
	format.products().strips[p.M-1](asLanes(c.Data), asLanes(a.Data), b,
		c.RowStride, a.RowStride, a.ColStride, p.B.RowStride, 0, 2*streamAhead, p.K, p.N, p.Accumulate)
}
