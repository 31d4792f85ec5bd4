package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

func (g *generator) columnKernels() {
	g.kernel("softmaxStep", "(peak, total, rescale, scores []float32, stride, rows int)", g.softmaxStep)
	g.kernel("softmaxGrad", "(lse, delta, scores, grads []float32, stride, rows int, scale float32)", g.softmaxGrad)
	g.kernel("scaleColumns", "(factors, block []float32, stride, rows int)", g.scaleColumns)
}

// downColumns runs body on each row of the named blocks, at the columns of s.
func (g *generator) downColumns(s step, body func(rows []operand.Mem), blocks ...string) {
	stride, rows := g.stride("stride"), make([]operand.Mem, len(blocks))
	for i, name := range blocks {
		first := g.pointer(name)
		g.LEAQ(s.of(first), first)
		rows[i] = at(first)
	}
	g.repeat(g.integer("rows"), func() {
		body(rows)
		for _, row := range rows {
			g.advance(stride, row.Base)
		}
	})
}

// softmaxStep is the online softmax of kernel.SoftmaxStep: one pass for the maximum, and one for the exponentials.
func (g *generator) softmaxStep() {
	peaks, totals, rescales := g.pointer("peak"), g.pointer("total"), g.pointer("rescale")
	g.sweep(g.length("peak"), func(s step) {
		before := g.load(s.of(peaks), s.extent)
		peak := g.apply(g.VMOVAPS, before)
		g.downColumns(s, func(rows []operand.Mem) {
			g.into(peak, g.VMAXPS, g.load(rows[0], s.extent), peak)
		}, "scores")
		g.store(s.of(peaks), s.extent, peak)

		// A column that is all masked would give -Inf - -Inf, which is NaN.
		shift := g.choose(peak, equal, g.number(math.Inf(-1)), g.zeros(1), peak)
		g.store(s.of(rescales), s.extent, g.expOfNegative(g.sub(before, shift)))
		sum := g.zeros(s.vectors)
		g.downColumns(s, func(rows []operand.Mem) {
			power := g.expOfNegative(g.sub(g.load(rows[0], s.extent), shift))
			g.store(rows[0], s.extent, power)
			g.into(sum, g.VADDPS, sum, power)
		}, "scores")
		total, rescale := g.load(s.of(totals), s.extent), g.load(s.of(rescales), s.extent)
		g.store(s.of(totals), s.extent, g.fma(total, rescale, sum))
	})
}

func (g *generator) softmaxGrad() {
	lses, deltas := g.pointer("lse"), g.pointer("delta")
	g.sweep(g.length("lse"), func(s step) {
		lse, delta := g.load(s.of(lses), s.extent), g.load(s.of(deltas), s.extent)
		g.downColumns(s, func(rows []operand.Mem) {
			scores, grads := rows[0], rows[1]
			p := g.exp(g.sub(g.load(scores, s.extent), lse))
			g.store(scores, s.extent, p)
			grad := g.mul(p, g.sub(g.load(grads, s.extent), delta))
			g.store(grads, s.extent, g.mul(grad, g.scalar("scale")))
		}, "scores", "grads")
	})
}

func (g *generator) scaleColumns() {
	factors := g.pointer("factors")
	g.sweep(g.length("factors"), func(s step) {
		factor := g.load(s.of(factors), s.extent)
		g.downColumns(s, func(rows []operand.Mem) {
			g.store(rows[0], s.extent, g.mul(g.load(rows[0], s.extent), factor))
		}, "block")
	})
}
