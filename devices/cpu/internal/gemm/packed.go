package gemm

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

const (
	maxDepth   = 512       // the most rows in a block of B
	blockBytes = 512 << 10 // a block of B, which stays in the L2 cache
	l1Bytes    = 32 << 10  // what stays in the L1 cache
	bandRows   = 96        // rows of A packed at once: whole strips and whole cache lines
)

// blockDepth divides k evenly into blocks.
func blockDepth(k int) int { return kernel.CeilDiv(k, kernel.CeilDiv(k, maxDepth)) }

// aNeedsPacking reports whether A is 16-bit, or its columns are far apart. A strip of it is read once for each panel,
// so with many panels it has to stay in the first cache, and with few in the second.
func (p *product[T]) aNeedsPacking() bool {
	const manyPanels = 8
	cache := blockBytes
	if p.n >= manyPanels*kernel.PanelWidth[T]() && p.k >= minDotLength {
		cache = l1Bytes
	}
	return p.a.narrow() || p.k*p.a.ColStride > fitting[T](cache)
}

func (p *product[T]) multiplyPacked() {
	rowsOfBAreContiguous := !p.b.narrow() && p.b.ColStride == 1
	bFitsL1 := p.k <= maxDepth && p.k*p.b.RowStride <= fitting[T](l1Bytes)
	if rowsOfBAreContiguous && bFitsL1 && !p.aNeedsPacking() { // Packing would gain nothing.
		new(p.plain()).ByRows()
		return
	}
	p.multiplyByPanels(false)
}

// multiplyByPanels is the blocked matmul of GotoBLAS. It packs a block of B, or of -B, into panels that stay in the L2
// cache, and multiplies all the rows of A with it.
func (p *product[T]) multiplyByPanels(negated bool) {
	depth := blockDepth(p.k)
	memory, panels := scratch.Of[T](depth * roundUp(p.n, kernel.PanelWidth[T]()))
	defer memory.Release()
	bandMemory, band := scratch.Of[T](bandRows * scratch.Stride(depth))
	defer bandMemory.Release()

	for l := 0; l < p.k; l += depth {
		block := p.terms(l, depth)
		packPanels(panels, kernel.PanelWidth[T](), block.b, block.k, block.n)
		if negated {
			kernel.Negate(panels)
		}
		block.b = Matrix[T]{Data: panels}
		if !block.aNeedsPacking() {
			new(block.plain()).ByPanels()
			continue
		}
		for i := 0; i < p.m; i += bandRows {
			part := block.tile(i, 0, bandRows, p.n)
			part.a = pack(band, scratch.Stride(depth), part.a, part.m, part.k)
			new(part.plain()).ByPanels()
		}
	}
}

// packPanels lays out b as ByPanels wants it.
func packPanels[T kernel.Element](panels []T, width int, b Matrix[T], k, n int) {
	height := k
	if b.ColStride == 1 {
		height = 16 // Finish a few rows at a time, so that the source is read in order.
	}
	for l := 0; l < k; l += height {
		for j := 0; j < n; j += width {
			pack(panels[j*k+l*width:], width, b.from(l, j), min(height, k-l), min(width, n-j))
		}
	}
}
