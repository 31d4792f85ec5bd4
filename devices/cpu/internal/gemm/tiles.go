package gemm

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/workers"
)

const (
	// passDepth is the most terms that one task adds, which bounds its time.
	passDepth = 1 << 14
	// minTileRows keeps the cost of reading B small beside the arithmetic.
	minTileRows = 4 * kernel.StripRows
	// columnGrain keeps tiles to whole vectors and whole cache lines.
	columnGrain = 32
)

// A method is a way to compute one tile of C on one thread.
type method struct {
	compute func(p kernel.Product)
	// maxColumns is the width of the widest tile whose data stays in the cache.
	maxColumns func(m, k int) int
}

// run cuts C into tiles and computes each in a task of its own.
func (how method) run(t workers.Threads, p kernel.Product) {
	for l := 0; l < p.K; l += passDepth {
		pass := terms(p, l, passDepth)
		rows, cols := how.tileSize(pass.M, pass.K, pass.N, t.Count())
		if rows >= p.M && cols >= p.N && workOf(p.M, p.K, p.N) < 2*minTaskWork {
			how.compute(pass)
		} else {
			how.runTiles(t, pass, rows, cols)
		}
	}
}

func (how method) runTiles(t workers.Threads, p kernel.Product, rows, cols int) {
	across := ceilDiv(p.N, cols)
	t.For(ceilDiv(p.M, rows)*across, func(task int) {
		how.compute(tile(p, task/across*rows, task%across*cols, rows, cols))
	})
}

// tileSize returns the largest tile that fits the cache, is short enough for a
// task, and leaves no thread idle for long. Tiles are as square as they can be,
// since that reads the least of A and B.
func (how method) tileSize(m, k, n, threads int) (rows, cols int) {
	threads = int(max(1, min(int64(threads), workOf(m, k, n)/minTaskWork)))
	down, across := 1, ceilDiv(n, how.maxColumns(m, k))
	for {
		rows, cols = roundUp(ceilDiv(m, down), kernel.StripRows), roundUp(ceilDiv(n, across), columnGrain)
		tiles := ceilDiv(m, rows) * ceilDiv(n, cols)
		done := workOf(rows, k, cols) <= maxTaskWork && (tiles%threads == 0 || tiles >= 8*threads)
		switch {
		case done || rows <= minTileRows && cols <= columnGrain:
			return rows, cols
		case rows >= cols && rows > minTileRows || cols <= columnGrain:
			down++
		default:
			across++
		}
	}
}

// tile returns the part of p that gives up to rows×cols elements from C(i, j) on.
func tile(p kernel.Product, i, j, rows, cols int) kernel.Product {
	p.C, p.A, p.B = p.C.From(i, j), p.A.From(i, 0), p.B.From(0, j)
	p.M, p.N = min(rows, p.M-i), min(cols, p.N-j)
	return p
}

// terms returns the part of p that adds up to depth terms from term l on.
func terms(p kernel.Product, l, depth int) kernel.Product {
	p.A, p.B = p.A.From(0, l), p.B.From(l, 0)
	p.K, p.Accumulate = min(depth, p.K-l), p.Accumulate || l > 0
	return p
}
