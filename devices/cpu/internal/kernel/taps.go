package kernel

import "github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"

// These are the products of a convolution. A row of B is the input as one tap of the window sees it, so the rows
// overlap in memory, and a table says where each starts.

// TapGroup is how many rows of B [Taps.AddDots] takes at a time.
const TapGroup = 4

// A Float is a type that can be convolved.
type Float interface{ float32 | float64 }

type (
	tapStripFunc[T any] = func(c, a, b []T, offsets []int, cStride, aStride, n int, accumulate bool)
	tapDotsFunc[T any]  = func(c, a, b []T, offsets []int, cStride, aStride, n int)
)

// tapKernels holds a level's kernels for one type, if it has any. Element i of a list computes i+1 rows.
type tapKernels[T any] struct {
	strips []tapStripFunc[T]
	dots   []tapDotsFunc[T]
}

// Taps is a matrix B whose row l is Data[Offsets[l]:].
type Taps[T Float] struct {
	data    []T
	offsets []int
	// longest is the length that all the rows have room for.
	longest int
	kernels *tapKernels[T]
}

// NewTaps takes at least one offset.
func NewTaps[T Float](data []T, offsets []int) Taps[T] {
	b := Taps[T]{data: data, offsets: offsets, longest: len(data)}
	for _, offset := range offsets {
		b.longest = min(b.longest, len(data[offset:]))
	}
	if kernels, ok := any(&active.tapsF32).(*tapKernels[T]); ok {
		b.kernels = kernels
	} else {
		b.kernels = any(&active.tapsF64).(*tapKernels[T])
	}
	return b
}

// First returns the first rows of b.
func (b Taps[T]) First(rows int) Taps[T] {
	b.offsets = b.offsets[:rows]
	return b
}

// WholeVectors rounds a number of columns up to what [Taps.Multiply] takes.
func WholeVectors[T Float](n int) int {
	perVector := max(active.lanes/lanesOf[T](), 1)
	return CeilDiv(n, perVector) * perVector
}

// Multiply sets C to A·B, or with accumulate adds that to it. C has at most StripRows rows, of n columns that are
// [WholeVectors]. The rows of C and A are contiguous.
func (b *Taps[T]) Multiply(c []T, cStride int, a []T, aStride, rows, n int, accumulate bool) {
	_ = b.data[:b.longest][n-1]
	checkBlock(c, rows, cStride, n, 1)
	checkBlock(a, rows, aStride, len(b.offsets), 1)
	if b.kernels.strips != nil {
		b.kernels.strips[rows-1](c, a, b.data, b.offsets, cStride, aStride, n, accumulate)
		return
	}
	const width = 64
	memory, panel := scratch.Of[T](len(b.offsets) * width)
	defer memory.Release()
	p := ProductOf[T]{
		A: MatrixOf[T]{a, aStride, 1}, B: MatrixOf[T]{panel, width, 1},
		M: rows, K: len(b.offsets), Accumulate: accumulate,
	}
	for j := 0; j < n; j += width {
		p.C, p.N = MatrixOf[T]{c[j:], cStride, 1}, min(width, n-j)
		for l, offset := range b.offsets {
			copy(panel[l*width:], b.data[offset+j:][:p.N])
		}
		p.ByRows()
	}
}

// AddDots adds A·Bᵀ to C, for rows of A and B that are n long. B has whole groups of TapGroup rows.
// The rows of C and A are contiguous.
func (b *Taps[T]) AddDots(c []T, cStride int, a []T, aStride, rows, n int) {
	_ = b.data[:b.longest][n-1]
	checkBlock(c, rows, cStride, len(b.offsets), 1)
	checkBlock(a, rows, aStride, n, 1)
	if dots := b.kernels.dots; dots != nil {
		for i := 0; i < rows; i += len(dots) {
			dots[min(len(dots), rows-i)-1](c[i*cStride:], a[i*aStride:], b.data, b.offsets, cStride, aStride, n)
		}
		return
	}
	p := ProductOf[T]{K: n, N: 1, Accumulate: true}
	for i := 0; i < rows; i += MaxStripRows {
		p.A, p.M = MatrixOf[T]{a[i*aStride:], aStride, 1}, min(MaxStripRows, rows-i)
		for l, offset := range b.offsets {
			p.C, p.B = MatrixOf[T]{c[i*cStride+l:], cStride, 1}, MatrixOf[T]{b.data[offset:], 1, n}
			p.ByDots()
		}
	}
}
