package gemm

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// With few rows in A, the time goes on fetching B. These methods read it once,
// in the order it is stored, and copy none of it unless it is narrow and the
// kernels cannot widen it in registers.

const (
	fewRows          = kernel.MaxStripRows
	maxStreamingRows = 32
	veryFew          = 2
	streamCount      = 16   // rows of B read side by side
	minDotLength     = 64   // a shorter dot product is mostly the sum of its lanes
	dotDepth         = 4096 // this much of one row of A stays in the L1 cache
)

// multiplyStreaming adds up multiples of the rows of B, a few rows at a time.
func (p *product[T]) multiplyStreaming() {
	if p.a.narrow() {
		memory, rows := scratch.Of[T](p.m * scratch.Stride(p.k))
		defer memory.Release()
		widened := *p
		widened.a = pack(rows, scratch.Stride(p.k), p.a, p.m, p.k)
		p = &widened
	}
	if p.k <= streamCount && p.c.ColStride == 1 {
		p.stream()
		return
	}
	// The sums are revisited often, so they get memory that suits the cache.
	summed, stride := *p, scratch.Stride(p.n)
	memory, sums := scratch.Of[T](p.m * stride)
	defer memory.Release()
	summed.c = Matrix[T]{Data: sums, RowStride: stride, ColStride: 1}
	if p.accumulate {
		pack(sums, stride, p.c, p.m, p.n)
	}
	for l := 0; l < p.k; l += streamCount {
		part := summed.terms(l, streamCount)
		part.stream()
	}
	if p.c.ColStride == 1 {
		pack(p.c.Data, p.c.RowStride, summed.c, p.m, p.n)
	} else {
		pack(p.c.Data, p.c.ColStride, summed.c.transposed(), p.n, p.m)
	}
}

// stream computes a product of at most streamCount terms, whose A is not narrow.
func (p *product[T]) stream() {
	if !p.b.narrow() {
		new(p.plain()).ByStreaming()
		return
	}
	if p.b.Half.InRegisters(p.m, p.n) {
		new(p.plain()).ByHalfStreaming(p.b.Half, p.b.Halves)
		return
	}
	stride := scratch.Stride(p.n)
	memory, wide := scratch.Of[T](p.k * stride)
	defer memory.Release()
	part := *p
	part.b = pack(wide, stride, p.b, p.k, p.n)
	new(part.plain()).ByRows()
}

// multiplyDots takes the dot product of each row of A with each column of B.
func (p *product[T]) multiplyDots() {
	// The longer the dot products, the longer the runs in which B is read.
	const wholeVectors = 64
	depth := max(dotDepth/4, dotDepth/p.m/wholeVectors*wholeVectors)
	stride := scratch.Stride(min(p.k, depth))
	memory, rows := scratch.Of[T](p.m * stride)
	defer memory.Release()
	for l := 0; l < p.k; l += depth {
		part := p.terms(l, depth)
		part.a = pack(rows, stride, part.a, part.m, part.k)
		switch {
		case !p.b.narrow():
			new(part.plain()).ByDots()
		case p.b.Half.InRegisters(part.m, part.k):
			new(part.plain()).ByHalfDots(p.b.Half, part.b.Halves)
		default:
			part.dotNarrowColumns(stride)
		}
	}
}

// dotNarrowColumns widens as many columns of B at a time as the kernels take.
func (p *product[T]) dotNarrowColumns(stride int) {
	const count = 4
	memory, columns := scratch.Of[T](count * stride)
	defer memory.Release()
	for j := 0; j < p.n; j += count {
		part := p.tile(0, j, p.m, count)
		part.b = pack(columns, stride, part.b.transposed(), part.n, part.k).transposed()
		new(part.plain()).ByDots()
	}
}
