package gemm

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// With few rows in A, the time goes on fetching B. These methods read it once,
// in the order it is stored, and copy none of it.

const (
	fewRows          = kernel.MaxStripRows
	maxStreamingRows = 32
	streamCount      = 16   // rows of B read side by side
	minDotLength     = 64   // a shorter dot product is mostly the sum of its lanes
	dotDepth         = 1024 // this much of each row of A stays in the L1 cache
)

// streaming is the method for a B with contiguous rows.
var streaming = method{
	compute:    multiplyStreaming,
	maxColumns: func(_, _ int) int { return 4096 },
}

// dots is the method for a B with contiguous columns.
var dots = method{
	compute:    multiplyDots,
	maxColumns: func(_, _ int) int { return 1024 },
}

func multiplyStreaming(p kernel.Product) {
	if p.K <= streamCount && p.C.ColStride == 1 {
		p.ByStreaming()
		return
	}
	// The sums are revisited often, so they get memory that suits the cache.
	c, stride := p.C, scratch.Stride(p.N)
	memory := scratch.Get(p.M * stride)
	defer memory.Release()
	p.C = Matrix{Data: memory.Take(p.M * stride), RowStride: stride, ColStride: 1}
	if p.Accumulate {
		pack(p.C.Data, stride, c, p.M, p.N)
	}
	for l := 0; l < p.K; l += streamCount {
		part := terms(p, l, streamCount)
		part.ByStreaming()
	}
	if c.ColStride == 1 {
		pack(c.Data, c.RowStride, p.C, p.M, p.N)
	} else {
		pack(c.Data, c.ColStride, p.C.T(), p.N, p.M)
	}
}

func multiplyDots(p kernel.Product) {
	stride := scratch.Stride(min(p.K, dotDepth))
	memory := scratch.Get(p.M * stride)
	defer memory.Release()
	rows := memory.Take(p.M * stride)
	for l := 0; l < p.K; l += dotDepth {
		part := terms(p, l, dotDepth)
		part.A = pack(rows, stride, part.A, part.M, part.K)
		part.ByDots()
	}
}
