// Package fused computes the composite operations of neural networks in
// float32, without storing their intermediate values.
//
// Every function fills its outputs completely, accepts sizes of zero, and gives
// the same bits for any number of threads. Tensors are row-major unless they
// carry strides, and outputs overlap no input unless the function allows it.
package fused

import (
	"math"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/workers"
)

// taskElements is about how many elements are worth a task of their own.
const taskElements = 16 << 10

var infinity = float32(math.Inf(1))

// rowsPerTask counts the fixed cost of a row as that of 64 elements.
func rowsPerTask(n int) int { return max(1, taskElements/(n+64)) }

// forRanges covers [0, count) with tasks of size items, the last of fewer.
func forRanges(t workers.Threads, count, size int, task func(lo, hi int)) {
	t.For(kernel.CeilDiv(count, size), func(i int) { task(i*size, min(count, (i+1)*size)) })
}

// row returns row i of a matrix with n columns.
func row(matrix []float32, i, n int) []float32 { return matrix[i*n : (i+1)*n] }

func log32(x float32) float32 { return float32(math.Log(float64(x))) }
