package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

func (m *machine) columnKernels() {
	m.kernel("softmaxStep", "(peak, total, rescale, scores []float32, stride, rows int)", m.softmaxStep)
	m.kernel("softmaxGrad", "(lse, delta, scores, grads []float32, stride, rows int, scale float32)", m.softmaxGrad)
	m.kernel("scaleColumns", "(factors, block []float32, stride, rows int)", m.scaleColumns)
}

// downColumns runs body on each row of the named blocks, at the columns of s.
func (m *machine) downColumns(s step, body func(rows []operand.Mem), blocks ...string) {
	stride, rows := m.stride("stride"), make([]operand.Mem, len(blocks))
	for i, name := range blocks {
		first := m.pointer(name)
		m.LEAQ(s.of(first), first)
		rows[i] = at(first)
	}
	m.repeat(m.integer("rows"), func() {
		body(rows)
		for _, row := range rows {
			m.advance(stride, row.Base)
		}
	})
}

// softmaxStep is the online softmax of kernel.SoftmaxStep: one pass for the maximum, and one for the exponentials.
func (m *machine) softmaxStep() {
	peaks, totals, rescales := m.pointer("peak"), m.pointer("total"), m.pointer("rescale")
	m.sweep(m.length("peak"), func(s step) {
		before := m.load(s.of(peaks), s.extent)
		peak := m.apply(m.VMOVAPS, before)
		m.downColumns(s, func(rows []operand.Mem) {
			m.into(peak, m.VMAXPS, m.load(rows[0], s.extent), peak)
		}, "scores")
		m.store(s.of(peaks), s.extent, peak)

		// A column that is all masked would give -Inf - -Inf, which is NaN.
		shift := m.choose(peak, equal, m.number(math.Inf(-1)), m.zeros(1), peak)
		m.store(s.of(rescales), s.extent, m.expOfNegative(m.sub(before, shift)))
		sum := m.zeros(s.vectors)
		m.downColumns(s, func(rows []operand.Mem) {
			power := m.expOfNegative(m.sub(m.load(rows[0], s.extent), shift))
			m.store(rows[0], s.extent, power)
			m.into(sum, m.VADDPS, sum, power)
		}, "scores")
		total, rescale := m.load(s.of(totals), s.extent), m.load(s.of(rescales), s.extent)
		m.store(s.of(totals), s.extent, m.fma(total, rescale, sum))
	})
}

func (m *machine) softmaxGrad() {
	lses, deltas := m.pointer("lse"), m.pointer("delta")
	m.sweep(m.length("lse"), func(s step) {
		lse, delta := m.load(s.of(lses), s.extent), m.load(s.of(deltas), s.extent)
		m.downColumns(s, func(rows []operand.Mem) {
			scores, grads := rows[0], rows[1]
			p := m.exp(m.sub(m.load(scores, s.extent), lse))
			m.store(scores, s.extent, p)
			grad := m.mul(p, m.sub(m.load(grads, s.extent), delta))
			m.store(grads, s.extent, m.mul(grad, m.scalar("scale")))
		}, "scores", "grads")
	})
}

func (m *machine) scaleColumns() {
	factors := m.pointer("factors")
	m.sweep(m.length("factors"), func(s step) {
		factor := m.load(s.of(factors), s.extent)
		m.downColumns(s, func(rows []operand.Mem) {
			m.store(rows[0], s.extent, m.mul(m.load(rows[0], s.extent), factor))
		}, "block")
	})
}
