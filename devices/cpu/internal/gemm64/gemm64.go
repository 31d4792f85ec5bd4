// Package gemm64 multiplies matrices of float64s or int64s on several threads. The shapes alone
// settle the order of the additions, so results are the same for any number of threads.
package gemm64

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/workers"
)

// A tile of C has this many rows and columns, and takes this many terms at a time. Its rows of A
// and B then stay in the L2 cache.
const (
	side  = 72
	depth = 512
)

// A Product is Count matrices C = A·Bᵀ, for an M×K A and an N×K B. No size is zero.
type Product[T int64 | float64] struct {
	Count, M, K, N int
	// Dots is the kernel for T.
	Dots func(*kernel.Block[T])
}

// Run fills c. All three are row-major.
func (p Product[T]) Run(t workers.Threads, c, a, b []T) {
	down, across := (p.M+side-1)/side, (p.N+side-1)/side
	cost := split.Vector * float64(p.Count*p.M*p.N) * float64(p.K)
	split.Ranges(t, p.Count*down*across, split.Tasks(t, cost), func(lo, hi int) {
		block := &kernel.Block[T]{}
		for tile := lo; tile < hi; tile++ {
			matrix, i, j := tile/(down*across), tile/across%down*side, tile%across*side
			row := matrix*p.M + i
			p.tile(block, c[row*p.N+j:], a[row*p.K:], b[(matrix*p.N+j)*p.K:], min(side, p.M-i), min(side, p.N-j))
		}
	})
}

func (p *Product[T]) tile(block *kernel.Block[T], c, a, b []T, rows, cols int) {
	for i := range rows {
		clear(c[i*p.N:][:cols])
	}
	for l := 0; l < p.K; l += depth {
		// point repeats the last row where a block reaches over the edge.
		point := func(to [][]T, matrix []T, first, end int) {
			for i := range to {
				to[i] = matrix[min(first+i, end-1)*p.K+l:][:min(depth, p.K-l)]
			}
		}
		for j0 := 0; j0 < cols; j0 += len(block.B) {
			point(block.B[:], b, j0, cols)
			for i0 := 0; i0 < rows; i0 += len(block.A) {
				point(block.A[:], a, i0, rows)
				p.Dots(block)
				for i := range min(len(block.A), rows-i0) {
					sums := c[(i0+i)*p.N+j0:][:min(len(block.B), cols-j0)]
					for j := range sums {
						sums[j] += block.Dot(i, j)
					}
				}
			}
		}
	}
}
