package gemm

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// Checkpoints store weights by columns, [outputs, inputs]. To pack such a B is to transpose it, which takes longer than
// the arithmetic if A is a short prompt. So this method computes Cᵀ = Bᵀ·Aᵀ: it packs the small A, and reads B once,
// as it lies, fetching each strip of it during the arithmetic of an earlier one.

const (
	// maxSwappedBytes is the largest A. Each strip of B meets all of it, so it has to stay in the cache.
	maxSwappedBytes = 1 << 20
	// stripsAhead hides the latency of memory. The rows of a strip arrive in turn, but are all needed at its start.
	stripsAhead = 2
	// swappedColumns is how many columns of C are transposed at once: whole strips and whole vectors.
	swappedColumns = 16 * kernel.StripRows
)

func (p *product[T]) suitsSwapping() bool {
	aIsSmall := p.m*p.k <= fitting[T](maxSwappedBytes)
	// It transposes C in place of B, and A too.
	transposesLess := 2*p.m <= p.k && 2*p.m <= p.n
	return p.b.RowStride == 1 && p.b.ColStride > 1 && aIsSmall && transposesLess
}

func (p *product[T]) multiplySwapped() {
	depth, width := blockDepth(p.k), min(kernel.PanelWidth[T](), roundUp(p.m, scratch.Line))
	padded, sumStride := roundUp(p.m, width), scratch.Stride(p.m)
	panelMemory, panels := scratch.Of[T](p.k * padded)
	defer panelMemory.Release()
	sumMemory, sums := scratch.Of[T](swappedColumns * sumStride)
	defer sumMemory.Release()

	for l := 0; l < p.k; l += depth {
		packPanels(panels[l*padded:], width, p.a.from(0, l).transposed(), min(depth, p.k-l), p.m)
	}
	for j := 0; j < p.n; j += swappedColumns {
		part := p.tile(0, j, p.m, swappedColumns)
		flipped := part.transposed()
		if p.accumulate {
			pack(sums, sumStride, flipped.c, flipped.m, flipped.n)
		}
		flipped.c = Matrix[T]{Data: sums, RowStride: sumStride, ColStride: 1}
		flipped.multiplyStrips(panels, width)
		pack(part.c.Data, part.c.RowStride, flipped.c.transposed(), part.m, part.n)
	}
}

// multiplyStrips computes p a strip at a time, for a B that is packed in panels of a width, block after block.
// It prefetches the rows of A that follow.
func (p *product[T]) multiplyStrips(panels []T, width int) {
	depth, padded := blockDepth(p.k), roundUp(p.n, width)
	memory, widened := scratch.Of[T](kernel.StripRows * scratch.Stride(depth))
	defer memory.Release()

	block, a := p.plain(), &p.a
	if a.narrow() {
		block.A = kernel.MatrixOf[T]{Data: widened, RowStride: scratch.Stride(depth), ColStride: 1}
	}
	for i := 0; i < p.m; i += kernel.StripRows {
		block.C.Data, block.M = p.c.Data[i*p.c.RowStride:], min(kernel.StripRows, p.m-i)
		for l := 0; l < p.k; l += depth {
			block.B.Data, block.K, block.Accumulate = panels[l*padded:], min(depth, p.k-l), p.accumulate || l > 0
			if a.narrow() {
				pack(widened, block.A.RowStride, a.from(i, l), block.M, block.K)
			} else {
				block.A.Data = a.Data[i*a.RowStride+l:]
			}
			ahead := (i+stripsAhead*kernel.StripRows)*a.RowStride + kernel.StripRows*l
			block.ByPanelsOf(width, a.bytes(ahead, kernel.StripRows*block.K))
		}
	}
}
