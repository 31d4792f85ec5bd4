package gemm

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

const (
	// passDepth is the most terms that one task adds, which bounds its time.
	passDepth = 1 << 14
	// minTileRows keeps the cost of reading B small beside the arithmetic.
	minTileRows = 4 * kernel.StripRows
	// columnGrain keeps tiles to whole vectors and whole cache lines.
	columnGrain = 32
	// smallSide is the side of a C whose tiles are too few or too small to share out.
	smallSide = 64
)

// A method is a way to compute one tile of C on one thread.
type method int

const (
	packed    method = iota // for products that are bound by arithmetic
	streaming               // for a few rows of A, and a B with contiguous rows
	dots                    // for a few rows of A, and a B with contiguous columns
	swapped                 // for some more rows of A, and a B with contiguous columns
	// packedAndNegated is packed, for the product with -B.
	packedAndNegated
)

func (p *product[T]) compute(how method) {
	switch how {
	case packed:
		p.multiplyPacked()
	case packedAndNegated:
		p.multiplyByPanels(true)
	case streaming:
		p.multiplyStreaming()
	case dots:
		p.multiplyDots()
	case swapped:
		p.multiplySwapped()
	}
}

// maxColumns is the width of the widest tile whose data stays in the cache.
func (p *product[T]) maxColumns(how method) int {
	switch how {
	case packed, packedAndNegated:
		const widestPanel = 64
		columns := fitting[T](blockBytes) / blockDepth(p.k)
		return min(1024, columns/widestPanel*widestPanel)
	case streaming:
		return 4096
	case swapped:
		return p.n // It takes a few at a time.
	default:
		return 1024
	}
}

// runTiles cuts C into tiles and computes each in a task of its own.
func runTiles[T kernel.Element](t workers.Threads, how method, p *product[T]) {
	if workIn[T](p.m, p.k, p.n) < 2*minTaskWork {
		p.compute(how)
		return
	}
	for l := 0; l < p.k; l += passDepth {
		shareTiles(t, how, p.terms(l, passDepth))
	}
}

func shareTiles[T kernel.Element](t workers.Threads, how method, p product[T]) {
	rows, cols := tileSize[T](p.m, p.k, p.n, p.maxColumns(how), t.Count())
	across := kernel.CeilDiv(p.n, cols)
	t.For(kernel.CeilDiv(p.m, rows)*across, func(task int) {
		tile := p.tile(task/across*rows, task%across*cols, rows, cols)
		tile.compute(how)
	})
}

// tileSize returns the largest tile that fits the cache, is short enough for a
// task, and leaves no thread idle for long. Tiles are as square as they can be,
// since that reads the least of A and B.
func tileSize[T kernel.Element](m, k, n, maxColumns, threads int) (rows, cols int) {
	threads = int(max(1, min(int64(threads), workIn[T](m, k, n)/minTaskWork)))
	down, across := 1, kernel.CeilDiv(n, maxColumns)
	for {
		rows = roundUp(kernel.CeilDiv(m, down), kernel.StripRows)
		cols = roundUp(kernel.CeilDiv(n, across), columnGrain)
		tiles := kernel.CeilDiv(m, rows) * kernel.CeilDiv(n, cols)
		shortEnough := workIn[T](rows, k, cols) <= maxTaskWork
		canCutRows, canCutCols := rows > minTileRows, cols > columnGrain
		switch {
		case shortEnough && isBalanced(tiles, threads), !canCutRows && !canCutCols:
			return rows, cols
		case canCutRows && (rows >= cols || !canCutCols):
			down++
		default:
			across++
		}
	}
}

// splitK is for a product that has too few tiles to share: each task takes a range of k into sums
// of its own, which are then added in order.
func splitK[T kernel.Element](t workers.Threads, p product[T]) {
	passes, size := kernel.CeilDiv(p.k, passDepth), scratch.Stride(p.m*p.n)
	memory, sums := scratch.Of[T](passes * size)
	defer memory.Release()
	t.For(passes, func(i int) {
		pass := p.terms(i*passDepth, passDepth)
		pass.c, pass.accumulate = Matrix[T]{Data: sums[i*size:], RowStride: p.n}, false
		dispatch(workers.Serial, &pass)
	})
	for i := range p.m {
		row := p.c.Data[i*p.c.RowStride:][:p.n]
		if !p.accumulate {
			clear(row)
		}
		for pass := range passes {
			for j, sum := range sums[pass*size+i*p.n:][:p.n] {
				row[j] += sum
			}
		}
	}
}
