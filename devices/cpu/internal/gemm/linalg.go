package gemm

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/linalg"
	"github.com/tlua/tlua/internal/workers"
)

// LinalgKernels returns this package's product, and the other kernels that the level in use has for factorisations.
func LinalgKernels() *linalg.Kernels {
	kernels := kernel.Linalg()
	kernels.Multiply = multiplyForLinalg
	return kernels
}

func multiplyForLinalg(t workers.Threads, p linalg.Product) {
	operand := func(f linalg.Factor) Matrix[float64] {
		return Matrix[float64]{Data: f.Data, RowStride: f.RowStride, ColStride: f.ColStride}
	}
	c := Matrix[float64]{Data: p.C.Data, RowStride: p.C.Stride, ColStride: 1}
	whole := product[float64]{c: c, a: operand(p.A), b: operand(p.B), m: p.C.Rows, k: p.Terms, n: p.C.Cols}
	if !p.Subtract {
		dispatch(t, &whole)
		return
	}
	whole.accumulate = true
	runTiles(t, packedAndNegated, &whole)
}
