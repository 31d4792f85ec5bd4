package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// dots64 takes the dot product of each of three rows with each of four. It counts and loads a
// float64 as two lanes.
func (m *machine) dots64() {
	a := []reg.Register{m.pointer("a0"), m.pointer("a1"), m.pointer("a2")}
	b := []reg.Register{m.pointer("b0"), m.pointer("b1"), m.pointer("b2"), m.pointer("b3")}
	sums, lanes := m.zeros(len(a)*len(b)), m.length("a0")
	m.ADDQ(lanes, lanes)
	m.whileAtLeast(lanes, m.lanes, m.lanes, func() {
		one := extent{vectors: 1}
		ofA := slices.Concat(m.load(at(a[0]), one), m.load(at(a[1]), one), m.load(at(a[2]), one))
		for j := range b {
			m.into(sums[j*len(a):][:len(a)], m.VFMADD231PD, ofA, m.load(at(b[j]), one))
		}
		m.advance(operand.U32(m.vectorBytes()), slices.Concat(a, b)...)
	})
	// AVX2 needs a register for the mask, so the tail keeps only one row of each.
	m.whileAtLeast(lanes, 1, m.lanes, func() {
		tail := extent{1, m.firstLanes(lanes)}
		for i, sum := range sums {
			m.into(value{sum}, m.VFMADD231PD, m.load(at(a[i%len(a)]), tail), m.load(at(b[i/len(a)]), tail))
		}
	})
	dots := m.pointer("dots")
	for i := range sums {
		sum := sums[i : i+1]
		for lanes := m.lanes; lanes > 4; lanes /= 2 {
			even, odd := m.unzipQuads(sum, sum)
			sum = m.apply(m.VADDPD, even, odd)
		}
		m.VMOVSD(m.apply(m.VADDPD, sum, m.apply(m.VUNPCKHPD, sum, sum))[0].AsX(), at(dots).Offset(2*floatBytes*i))
	}
}
