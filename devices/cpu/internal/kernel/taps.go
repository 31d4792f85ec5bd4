package kernel

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// These are the products of a convolution. A row of B is the input as one tap of the window sees it, so the rows
// overlap in memory, and a table says where each starts.

// TapGroup is how many rows of B [Taps.AddDots] takes at a time.
const TapGroup = 4

type (
	tapStripFunc[T any] = func(c, a, b []T, offsets []int, cStride, aStride, n int, accumulate bool)
	tapDotsFunc[T any]  = func(c, a, b []T, offsets []int, cStride, aStride, n int)
)

// tapKernels holds a level's kernels for one type, if it has any. Element i of a list computes i+1 rows.
type tapKernels[T any] struct {
	strips []tapStripFunc[T]
	dots   []tapDotsFunc[T]
}

// Taps describes a matrix B whose row l starts at offset l of its memory.
type Taps[T Element] struct {
	offsets  []int
	furthest int
	kernels  tapKernels[T]
}

// NewTaps takes at least one offset, and none that is negative.
func NewTaps[T Element](offsets []int) *Taps[T] {
	taps := &Taps[T]{offsets: offsets, furthest: slices.Max(offsets)}
	for _, kernels := range []any{&active.tapsF32, &active.tapsF64} {
		if ofT, ok := kernels.(*tapKernels[T]); ok {
			taps.kernels = *ofT
		}
	}
	return taps
}

// WholeVectors rounds a number of columns up to what [Taps.Multiply] and [Gather] take.
func WholeVectors[T Element](n int) int {
	perVector := max(active.lanes/lanesOf[T](), 1)
	return (n + perVector - 1) &^ (perVector - 1)
}

// Multiply computes p, whose B has its rows at the first K offsets. N is [WholeVectors], and the rows of C and A are
// contiguous.
func (t *Taps[T]) Multiply(p *ProductOf[T]) {
	c, a, offsets, strips := &p.C, &p.A, t.offsets[:p.K], t.kernels.strips
	if strips == nil {
		multiplyTapsPortable(p, offsets)
		return
	}
	t.check(p, p.N, p.K, p.N)
	for i := 0; i < p.M; i += len(strips) {
		strip := strips[min(len(strips), p.M-i)-1]
		strip(c.Data[i*c.RowStride:], a.Data[i*a.RowStride:], p.B.Data, offsets,
			c.RowStride, a.RowStride, p.N, p.Accumulate)
	}
}

// AddDots adds the product to C, for a B that has its columns at the first N offsets. N is whole groups of TapGroup,
// and the rows of C and A are contiguous.
func (t *Taps[T]) AddDots(p *ProductOf[T]) {
	c, a, offsets, dots := &p.C, &p.A, t.offsets[:p.N], t.kernels.dots
	if dots == nil {
		addTapDotsPortable(p, offsets)
		return
	}
	t.check(p, p.N, p.K, p.K)
	for i := 0; i < p.M; i += len(dots) {
		dot := dots[min(len(dots), p.M-i)-1]
		dot(c.Data[i*c.RowStride:], a.Data[i*a.RowStride:], p.B.Data, offsets, c.RowStride, a.RowStride, p.K)
	}
}

// check panics unless the matrices have room for rows of these lengths, since the kernels check no bounds.
func (t *Taps[T]) check(p *ProductOf[T], ofC, ofA, ofB int) {
	_ = p.C.Data[(p.M-1)*p.C.RowStride+ofC-1]
	_ = p.A.Data[(p.M-1)*p.A.RowStride+ofA-1]
	_ = p.B.Data[t.furthest+ofB-1]
}

// multiplyTapsPortable copies the rows of B into a plain matrix, a panel at a time.
func multiplyTapsPortable[T Element](p *ProductOf[T], offsets []int) {
	const width = 64
	memory, panel := scratch.Of[T](p.K * width)
	defer memory.Release()
	part := *p
	part.B = MatrixOf[T]{panel, width, 1}
	for j := 0; j < p.N; j += width {
		part.C.Data, part.N = p.C.Data[j:], min(width, p.N-j)
		for l, offset := range offsets {
			copy(panel[l*width:], p.B.Data[offset+j:][:part.N])
		}
		part.ByRows()
	}
}

func addTapDotsPortable[T Element](p *ProductOf[T], offsets []int) {
	part := ProductOf[T]{K: p.K, N: 1, Accumulate: true}
	for i := 0; i < p.M; i += MaxStripRows {
		part.A, part.M = p.A.From(i, 0), min(MaxStripRows, p.M-i)
		for j, offset := range offsets {
			part.C, part.B = p.C.From(i, j), MatrixOf[T]{p.B.Data[offset:], 1, p.K}
			part.ByDots()
		}
	}
}
