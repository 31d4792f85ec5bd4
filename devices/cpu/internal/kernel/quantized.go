package kernel

// A quantised matrix is a series of panels of 16 columns, and a panel is a series of blocks of 32 rows. A block has a
// bfloat16 scale for each column, and an unsigned code for each weight, which stands for (code - ZeroCode)·scale.
//
// The codes of a block are lines of 16 words, a word for each column. Word w holds rows 4w to 4w+3 in its bytes, as
// the processors' dot-product instructions want them. With 4 bits, those are the low nibbles, and the high ones hold
// the rows that are 16 further on.
const (
	BlockLength  = 32
	PanelColumns = 16
)

// smallestScale keeps a block of zeros from a division by zero, and products of scales from being subnormal.
const smallestScale = 0x1p-100

// A Format is the number of bits in a code, which is also the number of words that a block has for a column.
type Format int

// The formats.
const (
	Int4 Format = 4
	Int8 Format = 8
)

// ZeroCode is the code of a weight of zero.
func (f Format) ZeroCode() int { return 1 << (f - 1) }

// A RoundedBlock is BlockLength activations, each a multiple of the scale.
type RoundedBlock = struct {
	Codes [BlockLength]int8
	Scale float32
	// Correction is the sum of the codes times -ZeroCode, which makes up for the weights' codes being unsigned.
	Correction int32
}

// A quantizedStripFunc computes a fixed number of rows of C, which is some panels wide. A has the first block of every
// row, then the second of every row, and so on.
type quantizedStripFunc = func(
	c []float32, a []RoundedBlock, codes []uint32, scales []uint16, cStride, blocks, panels int,
)

type quantizedKernels struct {
	roundBlocks func(dst []RoundedBlock, x []float32, dstStride, zeroCode int)
	int4, int8  formatKernels
}

type formatKernels struct {
	quantize func(codes []uint32, scales []uint16, x []float32)
	// Element i computes i+1 rows.
	strips []quantizedStripFunc
}

func (f Format) kernels() *formatKernels {
	if f == Int4 {
		return &active.quantized.int4
	}
	return &active.quantized.int8
}

// StripRows is the most rows that [Quantized.Multiply] takes.
func (f Format) StripRows() int { return len(f.kernels().strips) }

// Round sets every dstStride-th element of dst to the next block of x, for a product with weights of the format.
// The largest magnitude of a block becomes 127. A block that is not finite gets a scale of NaN.
func (f Format) Round(dst []RoundedBlock, dstStride int, x []float32) {
	_ = dst[(len(x)/BlockLength-1)*dstStride]
	active.quantized.roundBlocks(dst, x, dstStride, f.ZeroCode())
}

// Quantized is a matrix of some panels, each of some blocks. Neither number is zero.
type Quantized struct {
	Format
	Codes          []uint32
	Scales         []uint16
	Panels, Blocks int
}

// Slice returns up to count panels of w, from first on.
func (w Quantized) Slice(first, count int) Quantized {
	w.Panels = min(count, w.Panels-first)
	start, end := first*w.Blocks*PanelColumns, (first+w.Panels)*w.Blocks*PanelColumns
	w.Scales, w.Codes = w.Scales[start:end], w.Codes[start*int(w.Format):end*int(w.Format)]
	return w
}

// Set fills a matrix of one panel from the row-major x. In each block of a column, the weight of the largest magnitude
// gets the code 0.
func (w Quantized) Set(x []float32) {
	w = w.Slice(0, 1)
	w.kernels().quantize(w.Codes, w.Scales, x[:w.Blocks*BlockLength*PanelColumns])
}

// Multiply sets some rows of c to those of a times w. A has the first block of every row, then the second of every
// row, and so on. An element does not depend on the number of rows or panels.
func (w Quantized) Multiply(c []float32, cStride int, a []RoundedBlock) {
	rows := len(a) / w.Blocks
	w = w.Slice(0, w.Panels)
	checkBlock(c, rows, cStride, w.Panels*PanelColumns, 1)
	w.kernels().strips[rows-1](c, a, w.Codes, w.Scales, cStride, w.Blocks, w.Panels)
}
