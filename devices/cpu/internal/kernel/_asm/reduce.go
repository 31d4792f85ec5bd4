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

func (g *generator) reductions() {
	sum := monoid{0, g.add}
	itself := func(v []value) value { return v[0] }
	g.reduction("sum", "x", "", sum, itself)
	g.reduction("maxOf", "x", "", monoid{math.Inf(-1), g.maximum}, itself)
	g.reduction("minOf", "x", "", monoid{math.Inf(1), g.minimum}, itself)
	g.reduction("dot", "x y", "", sum, binary(g.mul))
	g.reduction("sumSquares", "x", "center", sum, func(v []value) value {
		distance := g.sub(v[0], v[1])
		return g.mul(distance, distance)
	})
	g.kernel("expSum", signature("dst x", "shift")+" float32", func() {
		dst, read := g.pointer("dst"), g.reader("x", "shift")
		g.reduce(g.length("x"), sum, func(s step) value {
			g.prefetchAhead(s, "x", "dst") // Memory would be idle during this much arithmetic.
			power := g.exp(binary(g.sub)(read(s)))
			g.store(s.of(dst), s.extent, power)
			return power
		})
	})
}

// reduction emits a kernel that combines f of the named slices and scalars.
func (g *generator) reduction(name, slices, scalars string, op monoid, f formula) {
	g.kernel(name, signature(slices, scalars)+" float32", func() {
		read := g.reader(slices, scalars)
		g.reduce(g.length("x"), op, func(s step) value { return f(read(s)) })
	})
}

// reduce makes the combination of the terms in n lanes the function's result.
func (g *generator) reduce(n reg.Register, op monoid, terms func(step) value) {
	totals := g.assign(g.newValue(g.unroll), g.number(op.identity))
	g.sweep(n, func(s step) {
		next, totals := terms(s), totals[:s.vectors]
		if s.last != nil {
			next = g.blend(s.last, next[0], g.number(op.identity)[0])
		}
		g.assign(totals, op.combine(totals, next))
	})
	store := g.byPrecision(g.VMOVSS, g.VMOVSD)
	store(g.reduceLanes(totals, op.combine)[0].AsX(), g.address(g.ReturnIndex(0)))
}
