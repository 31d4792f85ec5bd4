package gemm

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

const (
	// A task multiplies up to quantizedBandRows rows by up to taskWeightBytes of weights, which stay in the cache.
	quantizedBandRows = 256
	taskWeightBytes   = 128 << 10
	// tasksPerThread keeps a thread from waiting long for the last task of another.
	tasksPerThread = 5
	// taskBlocks is how many blocks of a panel one task quantises.
	taskBlocks = 64
)

// Quantize fills w from a matrix of its size, as [kernel.Quantized.Set] does.
func Quantize(t workers.Threads, w kernel.Quantized, from Matrix[float32]) {
	perPanel := kernel.CeilDiv(w.Blocks, taskBlocks)
	t.For(w.Panels*perPanel, func(task int) {
		panel, firstBlock := task/perPanel, task%perPanel*taskBlocks
		part, skipped := w.Slice(panel, 1), firstBlock*kernel.PanelColumns
		part.Codes, part.Scales = part.Codes[skipped*int(w.Format):], part.Scales[skipped:]
		part.Blocks = min(taskBlocks, w.Blocks-firstBlock)

		rows := part.Blocks * kernel.BlockLength
		memory, weights := scratch.Of[float32](rows * kernel.PanelColumns)
		defer memory.Release()
		source := from.from(firstBlock*kernel.BlockLength, panel*kernel.PanelColumns)
		pack(weights, kernel.PanelColumns, source, rows, kernel.PanelColumns)
		part.Set(weights)
	})
}

// MultiplyQuantized sets the row-major c to the first m rows of a, rounded to 8 bits, times w. The rows of a must be
// contiguous.
func MultiplyQuantized(t workers.Threads, c []float32, a Matrix[float32], w kernel.Quantized, m int) {
	n := w.Panels * kernel.PanelColumns
	for top := 0; top < m; top += quantizedBandRows {
		p := &quantizedProduct{c: c[top*n:], a: a.from(top, 0), w: w, m: min(quantizedBandRows, m-top)}
		p.run(t)
	}
}

// GroupedQuantized is [Grouped] for quantised matrices.
func GroupedQuantized(t workers.Threads, c []float32, a Rows, matrixOf func(int) kernel.Quantized, groups Groups) {
	for group, members := range groups {
		for rows := range slices.Chunk(members, quantizedBandRows) {
			w := matrixOf(group)
			n := w.Panels * kernel.PanelColumns
			gatheredMemory, gathered := a.gather(t, rows)
			memory, products := scratch.Of[float32](len(rows) * n)
			MultiplyQuantized(t, products, gathered, w, len(rows))
			eachRow(t, len(rows), n, func(i int) { copy(c[rows[i]*n:][:n], products[i*n:]) })
			memory.Release()
			gatheredMemory.Release()
		}
	}
}

// A quantizedProduct is c = a·w for m rows.
type quantizedProduct struct {
	c []float32
	a Matrix[float32]
	w kernel.Quantized
	m int
	// rounded is a in strips, as the kernels take them.
	rounded       []kernel.RoundedBlock
	panelsPerTask int
}

// run rounds the rows once, and then shares out the panels of w.
func (p *quantizedProduct) run(t workers.Threads) {
	k, n := p.w.Blocks*kernel.BlockLength, p.w.Panels*kernel.PanelColumns
	if workOf(p.m, k, n) < 2*minTaskWork {
		t = workers.Serial
	}
	memory, rounded := scratch.Of[kernel.RoundedBlock](p.m * p.w.Blocks)
	defer memory.Release()
	p.rounded = rounded

	strips := kernel.CeilDiv(p.m, p.w.StripRows())
	if strips == 1 {
		p.round(0)
	} else {
		t.For(strips, p.round)
	}
	panelBytes := k * kernel.PanelColumns * int(p.w.Format) / 8
	evenShare := kernel.CeilDiv(p.w.Panels, tasksPerThread*t.Count())
	p.panelsPerTask = max(1, min(taskWeightBytes/panelBytes, evenShare))
	t.For(kernel.CeilDiv(p.w.Panels, p.panelsPerTask), p.multiply)
}

func (p *quantizedProduct) strip(top int) []kernel.RoundedBlock {
	return p.rounded[top*p.w.Blocks : min(top+p.w.StripRows(), p.m)*p.w.Blocks]
}

func (p *quantizedProduct) round(strip int) {
	top, k := strip*p.w.StripRows(), p.w.Blocks*kernel.BlockLength
	rows, height := p.a.from(top, 0), min(p.w.StripRows(), p.m-top)
	if rows.narrow() {
		memory, widened := scratch.Of[float32](height * k)
		defer memory.Release()
		rows = pack(widened, k, rows, height, k)
	}
	for i := range height {
		p.w.Round(p.strip(top)[i:], height, rows.Data[i*rows.RowStride:][:k])
	}
}

func (p *quantizedProduct) multiply(task int) {
	first, n := task*p.panelsPerTask, p.w.Panels*kernel.PanelColumns
	part := p.w.Slice(first, p.panelsPerTask)
	for top := 0; top < p.m; top += p.w.StripRows() {
		part.Multiply(p.c[top*n+first*kernel.PanelColumns:], n, p.strip(top))
	}
}
