package fused

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

// GroupNorm normalises each of some groups of [Channels, Pixels]. Its scale and bias are [Groups, Channels].
type GroupNorm struct {
	Groups, Channels, Pixels int
	Eps                      float32
}

func (p GroupNorm) ofOneGroup() Norm { return Norm{N: p.Channels * p.Pixels, Eps: p.Eps, Center: true} }

// Forward sets y, which may be x.
func (p GroupNorm) Forward(t workers.Threads, y, x, scale, bias []float32) {
	norm := p.ofOneGroup()
	forRanges(t, p.Groups, rowsPerTask(norm.N), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			x, y, bias := row(x, i, norm.N), row(y, i, norm.N), row(bias, i, p.Channels)
			mean, factor, accurate := norm.statistics(x)
			if !accurate {
				norm.normalizeInFloat64(y, x)
				x, mean, factor = y, 0, 1
			}
			for channel, weight := range row(scale, i, p.Channels) {
				kernel.Affine(row(y, channel, p.Pixels), row(x, channel, p.Pixels), mean, factor*weight, bias[channel])
			}
		}
	})
}

// Backward sets dx, dscale and dbias to the gradients of Forward, given that of y. Dx may be x or dy.
func (p GroupNorm) Backward(t workers.Threads, dx, dscale, dbias, x, scale, dy []float32) {
	norm := p.ofOneGroup()
	forRanges(t, p.Groups, rowsPerTask(norm.N), func(lo, hi int) {
		memory := scratch.Get(norm.N, p.Pixels)
		defer memory.Release()
		unit, grad := memory.Take(norm.N), memory.Take(p.Pixels) // normalised x, and the gradient of a channel of it
		for i := lo; i < hi; i++ {
			dx, dy := row(dx, i, norm.N), row(dy, i, norm.N)
			scale, dscale, dbias := row(scale, i, p.Channels), row(dscale, i, p.Channels), row(dbias, i, p.Channels)
			factor := norm.normalizeInto(unit, row(x, i, norm.N))
			for channel := range p.Channels {
				dy := row(dy, channel, p.Pixels)
				dscale[channel], dbias[channel] = kernel.Dot(dy, row(unit, channel, p.Pixels)), kernel.Sum(dy)
			}
			mean, projection := kernel.Dot(scale, dbias)/float32(norm.N), kernel.Dot(scale, dscale)/float32(norm.N)
			for channel, weight := range scale {
				kernel.Affine(grad, row(dy, channel, p.Pixels), 0, weight, 0)
				dx, unit := row(dx, channel, p.Pixels), row(unit, channel, p.Pixels)
				kernel.NormGrad(dx, grad, unit, mean, projection, factor)
			}
		}
	})
}
