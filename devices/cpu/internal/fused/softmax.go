package fused

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

// Softmax sets each row of y to the softmax of that row of x, or with log to
// its logarithm. Y may be x.
func Softmax(t workers.Threads, y, x []float32, rows, n int, log bool) {
	forRanges(t, rows, rowsPerTask(n), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			y, x := row(y, i, n), row(x, i, n)
			if log {
				peak, logTotal := logSumExp(x)
				kernel.Affine(y, x, peak, 1, -logTotal)
			} else {
				scaledSoftmax(y, x, 1)
			}
		}
	})
}

// CrossEntropy sets loss[i] to -log softmax(row i of logits)[labels[i]].
func CrossEntropy(t workers.Threads, loss, logits []float32, labels []int32, rows, n int) {
	forRanges(t, rows, rowsPerTask(n), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			x := row(logits, i, n)
			peak, logTotal := logSumExp(x)
			loss[i] = logTotal - (x[labels[i]] - peak)
		}
	})
}

// CrossEntropyGrad sets dlogits to the gradient of CrossEntropy, given that of
// its loss. Dlogits may be logits.
func CrossEntropyGrad(t workers.Threads, dlogits, logits []float32, labels []int32, dloss []float32, rows, n int) {
	forRanges(t, rows, rowsPerTask(n), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			dx := row(dlogits, i, n)
			scaledSoftmax(dx, row(logits, i, n), dloss[i])
			dx[labels[i]] -= dloss[i]
		}
	})
}

func scaledSoftmax(y, x []float32, scale float32) {
	total := kernel.ExpSum(y, x, kernel.MaxOf(x))
	kernel.Affine(y, y, 0, scale/total, 0)
}

// logSumExp returns log Σ exp(x) as two terms, since adding them would round
// away the second when the first is large.
func logSumExp(x []float32) (peak, logTotal float32) {
	memory := scratch.Get(len(x))
	defer memory.Release()
	peak = kernel.MaxOf(x)
	return peak, log32(kernel.ExpSum(memory.Take(len(x)), x, peak))
}
