package fused

import (
	"math"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

// Norm normalises each of Rows rows of N elements: as layer norm with Center,
// and as RMS norm without.
type Norm struct {
	Rows, N int
	Eps     float32
	Center  bool
	// Streamed has Forward store past the caches.
	Streamed bool
}

// Forward sets y to normalised x times scale plus bias, which have N elements.
// Bias may be nil, and y may be x.
func (p Norm) Forward(t workers.Threads, y, x, scale, bias []float32) {
	normalize := kernel.Normalize
	if p.Streamed {
		normalize = kernel.NormalizeStreamed
	}
	forRanges(t, p.Rows, rowsPerTask(p.N), func(lo, hi int) {
		if p.Streamed {
			defer kernel.Fence()
		}
		for i := lo; i < hi; i++ {
			x := row(x, i, p.N)
			mean, factor := p.statistics(x)
			normalize(row(y, i, p.N), x, scale, bias, mean, factor)
		}
	})
}

// Backward sets dx and dscale to the gradients of Forward, given that of y.
// Dx may be x or dy.
func (p Norm) Backward(t workers.Threads, dx, dscale, x, scale, dy []float32) {
	// Each task adds its rows' part of dscale into a row of partial sums.
	perTask := max(32, rowsPerTask(p.N))
	tasks := kernel.CeilDiv(p.Rows, perTask)
	stride := scratch.Stride(p.N)
	memory := scratch.Get(tasks * stride)
	defer memory.Release()
	partials := memory.Take(tasks * stride)
	forRanges(t, p.Rows, perTask, func(lo, hi int) {
		p.backwardRows(lo, hi, dx, partials[lo/perTask*stride:][:p.N], x, scale, dy)
	})
	if tasks == 0 {
		clear(dscale[:p.N])
		return
	}
	for left := tasks; left > 1; left = kernel.CeilDiv(left, 2) { // Adding pairwise keeps the error small.
		lower, upper := partials[:left/2*stride], partials[kernel.CeilDiv(left, 2)*stride:]
		for i := range left / 2 {
			sums := lower[i*stride:][:p.N]
			kernel.Add(sums, sums, upper[i*stride:])
		}
	}
	copy(dscale[:p.N], partials)
}

func (p Norm) backwardRows(lo, hi int, dx, dscale, x, scale, dy []float32) {
	memory := scratch.Get(p.N, p.N)
	defer memory.Release()
	unit, grad := memory.Take(p.N), memory.Take(p.N) // normalised x, and its gradient
	clear(dscale)
	for i := lo; i < hi; i++ {
		x, dy := row(x, i, p.N), row(dy, i, p.N)
		mean, factor := p.statistics(x)
		kernel.Mul(grad, dy, scale)
		kernel.Affine(unit, x, mean, factor, 0)
		projection := kernel.Dot(grad, unit) / float32(p.N)
		kernel.MulAdd(dscale, dy, unit, dscale)
		kernel.NormGrad(row(dx, i, p.N), grad, unit, p.center(grad), projection, factor)
	}
}

// statistics returns what to subtract from x and what to multiply it by then.
func (p Norm) statistics(x []float32) (mean, factor float32) {
	mean = p.center(x)
	variance := kernel.SumSquares(x, mean) / float32(p.N)
	return mean, float32(1 / math.Sqrt(float64(variance+p.Eps)))
}

func (p Norm) center(x []float32) float32 {
	if !p.Center {
		return 0
	}
	return kernel.Sum(x) / float32(p.N)
}
