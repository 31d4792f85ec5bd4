package gemm

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

const (
	maxDepth  = 512       // the most rows in a block of B
	blockSize = 128 << 10 // elements in a block of B, which stays in the L2 cache
	l1Size    = 8 << 10   // elements that stay in the L1 cache
	bandRows  = 96        // rows of A packed at once: whole strips and whole cache lines
)

// packed is the method for products that are bound by arithmetic. Each task
// copies a block of B into its own core's cache and runs all its rows of A past it.
var packed = method{
	compute:    multiplyPacked,
	maxColumns: func(_, k int) int { return min(1024, blockSize/blockDepth(k)&^63) },
}

// blockDepth divides k evenly into blocks.
func blockDepth(k int) int { return ceilDiv(k, ceilDiv(k, maxDepth)) }

func multiplyPacked(p kernel.Product) {
	if p.K <= maxDepth && p.B.ColStride == 1 && p.K*p.B.RowStride <= l1Size && p.K*p.A.ColStride <= blockSize {
		p.ByRows()
		return
	}
	depth := blockDepth(p.K)
	panelsSize, bandSize := depth*roundUp(p.N, kernel.PanelWidth()), bandRows*scratch.Stride(depth)
	memory, bandMemory := scratch.Get(panelsSize), scratch.Get(bandSize)
	defer memory.Release()
	defer bandMemory.Release()
	panels, band := memory.Take(panelsSize), bandMemory.Take(bandSize)

	for l := 0; l < p.K; l += depth {
		block := terms(p, l, depth)
		packPanels(panels, block.B, block.K, block.N)
		block.B = Matrix{Data: panels}
		if block.K*block.A.ColStride <= blockSize {
			block.ByPanels()
			continue
		}
		for i := 0; i < p.M; i += bandRows {
			part := tile(block, i, 0, bandRows, p.N)
			part.A = pack(band, scratch.Stride(depth), part.A, part.M, part.K)
			part.ByPanels()
		}
	}
}

// packPanels lays out b as Product.ByPanels wants it.
func packPanels(panels []float32, b Matrix, k, n int) {
	width, height := kernel.PanelWidth(), k
	if b.ColStride == 1 {
		height = 16 // Finish a few rows at a time, so that the source is read in order.
	}
	for l := 0; l < k; l += height {
		for j := 0; j < n; j += width {
			pack(panels[j*k+l*width:], width, b.From(l, j), min(height, k-l), min(width, n-j))
		}
	}
}

// pack copies src into dst as a matrix with contiguous rows, stride apart.
func pack(dst []float32, stride int, src Matrix, rows, cols int) Matrix {
	switch {
	case src.ColStride == 1:
		kernel.Copy(dst, stride, src.Data, src.RowStride, rows, cols)
	case src.RowStride == 1:
		kernel.Transpose(dst, stride, src.Data, src.ColStride, cols, rows)
	default:
		for i := range rows {
			for j := range cols {
				dst[i*stride+j] = src.Data[i*src.RowStride+j*src.ColStride]
			}
		}
	}
	return Matrix{Data: dst, RowStride: stride, ColStride: 1}
}
