package fused

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/workers"
)

// ArgExtreme sets indices to the place in each row of its first NaN, or else of its first largest
// or smallest element. Rows have n > 0 elements.
func ArgExtreme(t workers.Threads, indices []int32, x []float32, rows, n int, largest bool) {
	extreme := kernel.MinOf
	if largest {
		extreme = kernel.MaxOf
	}
	forRanges(t, rows, rowsPerTask(n), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			indices[i] = int32(firstExtreme(row(x, i, n), extreme))
		}
	})
}

// firstExtreme halves x with vector reductions until it is short enough to search.
func firstExtreme(x []float32, extreme func([]float32) float32) int {
	const short = 64
	best, start := extreme(x), 0
	isBest := func(v float32) bool { return v == best || v != v }
	for len(x) > short {
		if half := len(x) / 2; isBest(extreme(x[:half])) {
			x = x[:half]
		} else {
			x, start = x[half:], start+half
		}
	}
	return start + slices.IndexFunc(x, isBest)
}
