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
			x, y := row(x, i, p.N), row(y, i, p.N)
			mean, factor, accurate := p.statistics(x)
			if !accurate {
				p.normalizeInFloat64(y, x)
				x, mean, factor = y, 0, 1
			}
			normalize(y, x, scale, bias, mean, factor)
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
		factor := p.normalizeInto(unit, x)
		kernel.Mul(grad, dy, scale)
		projection := kernel.Dot(grad, unit) / float32(p.N)
		kernel.MulAdd(dscale, dy, unit, dscale)
		kernel.NormGrad(row(dx, i, p.N), grad, unit, p.center(grad), projection, factor)
	}
}

// normalizeInto sets unit to the normalised row, and returns the factor that it applied.
func (p Norm) normalizeInto(unit, x []float32) float32 {
	mean, factor, accurate := p.statistics(x)
	if !accurate {
		return p.normalizeInFloat64(unit, x)
	}
	kernel.Affine(unit, x, mean, factor, 0)
	return factor
}

const (
	// maxMeanOverDeviation bounds the mean of a row that float32 can centre. Rounding the mean moves every result
	// by about this many units in the last place.
	maxMeanOverDeviation = 16
	// minVariance is large enough that the squares which underflow are a negligible part of it.
	minVariance = 0x1p-100
)

// statistics returns what to subtract from x and what to multiply it by then, and whether float32 is enough for
// that. It is not for 1e6 + {0, 1, 1}, whose mean it rounds by 0.02, nor for {3e20, 4e20}, whose squares overflow.
func (p Norm) statistics(x []float32) (mean, factor float32, accurate bool) {
	mean = p.center(x)
	variance := kernel.SumSquares(x, mean)/float32(p.N) + p.Eps
	factor = float32(1 / math.Sqrt(float64(variance)))

	inRange := variance >= minVariance && variance < infinity
	nearZero := max(mean, -mean)*factor <= maxMeanOverDeviation
	return mean, factor, inRange && nearZero
}

// normalizeInFloat64 sets unit, which may be x, to the normalised row. It returns the factor that it applied.
func (p Norm) normalizeInFloat64(unit, x []float32) float32 {
	var mean, squares float64
	if p.Center {
		for _, v := range x {
			mean += float64(v)
		}
		mean /= float64(p.N)
	}
	for _, v := range x {
		deviation := float64(v) - mean
		squares += deviation * deviation
	}
	factor := 1 / math.Sqrt(squares/float64(p.N)+float64(p.Eps))
	for i, v := range x {
		unit[i] = float32((float64(v) - mean) * factor)
	}
	return float32(factor)
}

func (p Norm) center(x []float32) float32 {
	if !p.Center {
		return 0
	}
	return kernel.Sum(x) / float32(p.N)
}
