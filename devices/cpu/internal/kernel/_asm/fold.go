package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// rowFolds reduce each row of a block to one element. They take as many rows at once as a vector has lanes.
func (g *generator) rowFolds() {
	fold := func(name string, op monoid) {
		g.kernel(name, "(dst, x []float32, cols int)", func() { g.foldRows(op) })
	}
	fold("sumOfRows", monoid{0, g.add})
	fold("maxOfRows", monoid{math.Inf(-1), g.maximum})
	fold("minOfRows", monoid{math.Inf(1), g.minimum})

	largerWord := func(x, y value) value { return g.apply(g.VPMAXUD, x, y) }
	g.reduction("maxOfWords", "x", "", monoid{0, largerWord}, first)
}

// doubleFolds reduce one row of float64s.
func (g *generator) doubleFolds() {
	fold := func(name string, op monoid) {
		g.kernel(name, "(x []float64) float64", func() {
			x, lanes := g.pointer("x"), g.length("x")
			g.ADDQ(lanes, lanes)
			g.reduce(lanes, op, func(s step) value { return g.load(s.of(x), s.extent) })
		})
	}
	g.double = true
	fold("sumOfDoubles", monoid{0, g.add})
	fold("productOfDoubles", monoid{1, g.mul})
	fold("maxOfDoubles", monoid{math.Inf(-1), g.maximum})
	fold("minOfDoubles", monoid{math.Inf(1), g.minimum})
	g.double = false
}

// foldRows reduces each row to a vector, and then merges those pairwise, which leaves one lane for each row. The last
// rows go one by one, through the same arithmetic.
func (g *generator) foldRows(op monoid) {
	dst, x, stride, rows := g.pointer("dst"), g.pointer("x"), g.stride("cols"), g.length("dst")
	g.whileAtLeast(rows, g.lanes, g.lanes, func() {
		g.store(at(dst), extent{vectors: 1}, g.mergeRows(g.rowTotals(x, stride, g.lanes, op), op))
		g.advance(operand.U32(g.vectorBytes()), dst)
		for range g.lanes / 4 {
			g.LEAQ(at(x).Idx(stride, 4), x)
		}
	})
	g.whileAtLeast(rows, 1, 1, func() {
		total := g.rowTotals(x, stride, 1, op)
		for count := 2; count <= g.lanes; count *= 2 {
			total = g.merge(total, total, count, op)
		}
		g.VMOVSS(total[0].AsX(), at(dst))
		g.advance(operand.U32(floatBytes), dst)
		g.advance(stride, x)
	})
}

// rowTotals reduces each of some rows to a vector.
func (g *generator) rowTotals(first, stride reg.Register, count int, op monoid) value {
	totals := g.assign(g.newValue(count), g.number(op.identity))
	from, left := g.clone(first), g.integer("cols")
	takeColumns := func(e extent) {
		row := g.clone(from)
		for i := range totals {
			total, next := totals[i:][:1], g.load(at(row), e)
			if e.last != nil {
				next = g.blend(e.last, next[0], g.number(op.identity)[0])
			}
			g.assign(total, op.combine(total, next))
			g.advance(stride, row)
		}
		g.advance(operand.U32(g.vectorBytes()), from)
	}
	g.whileAtLeast(left, g.lanes, g.lanes, func() { takeColumns(extent{vectors: 1}) })
	g.whileAtLeast(left, 1, g.lanes, func() { takeColumns(extent{vectors: 1, last: g.firstLanes(left)}) })
	return totals
}

// mergeRows gives one vector for several, with each of them folded into as many times fewer lanes. With four lanes,
// a and b give [a0+a1 a2+a3 b0+b1 b2+b3].
func (g *generator) mergeRows(rows value, op monoid) value {
	if len(rows) == 1 {
		return rows
	}
	half := len(rows) / 2
	return g.merge(g.mergeRows(rows[:half], op), g.mergeRows(rows[half:], op), len(rows), op)
}

// merge joins two vectors, which hold a count of rows between them.
func (g *generator) merge(x, y value, count int, op monoid) value {
	if count > 4 {
		return op.combine(g.unzipQuads(x, y))
	}
	return op.combine(g.unzipLanes(x, y))
}
