package main

import (
	"math"

	"github.com/mmcloughlin/avo/reg"
)

// A monoid is an associative operation with its identity.
type monoid struct {
	identity float64
	combine  func(x, y value) value
}

func (m *machine) reductions() {
	sum := monoid{0, m.add}
	itself := func(v []value) value { return v[0] }
	m.reduction("sum", "x", "", sum, itself)
	m.reduction("maxOf", "x", "", monoid{math.Inf(-1), m.maximum}, itself)
	m.reduction("minOf", "x", "", monoid{math.Inf(1), m.minimum}, itself)
	m.reduction("dot", "x y", "", sum, binary(m.mul))
	m.reduction("sumSquares", "x", "center", sum, func(v []value) value {
		distance := m.sub(v[0], v[1])
		return m.mul(distance, distance)
	})
	m.kernel("expSum", signature("dst x", "shift")+" float32", func() {
		dst, read := m.pointer("dst"), m.reader("x", "shift")
		m.reduce(m.length("x"), sum, func(s step) value {
			m.prefetchAhead(s, "x", "dst") // Memory would be idle during this much arithmetic.
			power := m.exp(binary(m.sub)(read(s)))
			m.store(s.of(dst), s.extent, power)
			return power
		})
	})
}

// reduction emits a kernel that combines f of the named slices and scalars.
func (m *machine) reduction(name, slices, scalars string, op monoid, f formula) {
	m.kernel(name, signature(slices, scalars)+" float32", func() {
		read := m.reader(slices, scalars)
		m.reduce(m.length("x"), op, func(s step) value { return f(read(s)) })
	})
}

// reduce makes the combination of n terms the function's result.
func (m *machine) reduce(n reg.Register, op monoid, terms func(step) value) {
	totals := m.assign(m.newValue(m.unroll), m.number(op.identity))
	m.sweep(n, func(s step) {
		next, totals := terms(s), totals[:s.vectors]
		if s.last != nil {
			next = m.blend(s.last, next[0], m.number(op.identity)[0])
		}
		m.assign(totals, op.combine(totals, next))
	})
	m.VMOVSS(m.fold(totals, op.combine)[0].AsX(), m.address(m.ReturnIndex(0)))
}
