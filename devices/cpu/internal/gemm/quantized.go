package gemm

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

const (
	// A task multiplies up to quantizedBandRows rows by about taskWeightBytes of weights, which stay in the cache.
	quantizedBandRows = 256
	taskWeightBytes   = 32 << 10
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
		rowAt := func(i int) Matrix[float32] { return a.from(top+i, 0) }
		multiplyBand(t, c[top*n:], rowAt, min(quantizedBandRows, m-top), w)
	}
}

// GroupedQuantized is [Grouped] for quantised matrices.
func GroupedQuantized(t workers.Threads, c []float32, a Rows, matrixOf func(group int) kernel.Quantized, groups Groups) {
	for group, members := range groups {
		for rows := range slices.Chunk(members, quantizedBandRows) {
			w := matrixOf(group)
			n := w.Panels * kernel.PanelColumns
			memory, products := scratch.Of[float32](len(rows) * n)
			rowAt := func(i int) Matrix[float32] { return a.from(rows[i]/a.Repeat, 0) }
			multiplyBand(t, products, rowAt, len(rows), w)
			eachRow(t, len(rows), n, func(i int) { copy(c[rows[i]*n:][:n], products[i*n:]) })
			memory.Release()
		}
	}
}

// multiplyBand rounds m rows once, and then shares out the panels of w.
func multiplyBand(t workers.Threads, c []float32, rowAt func(i int) Matrix[float32], m int, w kernel.Quantized) {
	memory, rounded := scratch.Of[kernel.RoundedBlock](m * w.Blocks)
	defer memory.Release()
	height, k, n := w.StripRows(), w.Blocks*kernel.BlockLength, w.Panels*kernel.PanelColumns
	strip := func(top int) []kernel.RoundedBlock { return rounded[top*w.Blocks : min(top+height, m)*w.Blocks] }

	eachRow(t, kernel.CeilDiv(m, height), height*k, func(i int) {
		roundStrip(w.Format, strip(i*height), rowAt, i*height, k)
	})
	if workOf(m, k, n) < 2*minTaskWork {
		t = workers.Serial
	}
	panelBytes := k * kernel.PanelColumns * int(w.Format) / 8
	perTask := max(1, taskWeightBytes/panelBytes)
	t.For(kernel.CeilDiv(w.Panels, perTask), func(task int) {
		part, left := w.Slice(task*perTask, perTask), task*perTask*kernel.PanelColumns
		for top := 0; top < m; top += height {
			part.Multiply(c[top*n+left:], n, strip(top))
		}
	})
}

// roundStrip fills a strip with the rows of length k from top on.
func roundStrip(f kernel.Format, strip []kernel.RoundedBlock, rowAt func(i int) Matrix[float32], top, k int) {
	memory, widened := scratch.Of[float32](k)
	defer memory.Release()
	rows := len(strip) * kernel.BlockLength / k
	for i := range rows {
		row := rowAt(top + i)
		if row.narrow() {
			row = pack(widened, k, row, 1, k)
		}
		f.Round(strip[i:], rows, row.Data[:k])
	}
}
