package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// dots computes some rows of C as dot products, a few columns at a time.
func (g *generator) dots(rows int) {
	c, b, n := g.pointer("c"), g.pointer("b"), g.integer("n")
	inGroupsOf := func(columns int) {
		g.whileAtLeast(n, columns, columns, func() {
			sums := g.dotSums(b, rows, columns)
			g.storeDots(c, sums)
			cCol, bStride := g.stride("cCol"), g.strideOfB("bStride")
			for range columns {
				g.advance(cCol, c)
				g.advance(bStride, b)
			}
		})
	}
	width := g.tileWidth(rows)
	if rows == 1 {
		width = 4 // With fewer sums, each would wait for its last addition.
	}
	if width > 1 {
		inGroupsOf(width)
	}
	inGroupsOf(1)
}

// dotSums returns, for each row of A and column of B, a vector whose lanes add up to their dot product.
func (g *generator) dotSums(firstColumn reg.Register, rows, columns int) []value {
	sums := g.newSums(rows, columns)
	b := g.rowsAt(firstColumn, g.strideOfB("bStride"), columns)
	prefetchLines := g.prefetcherAfter(b, columns)
	a, k := g.rowsAt(g.pointer("a"), g.stride("aStride"), rows), g.laneCount("k")
	iteration := func(vectors int, e extent) {
		for v := range vectors {
			var ofB value
			for j := range columns {
				ofB = append(ofB, g.loadB(b.row(j).Offset(g.bytesOfB(v)), e)...)
			}
			for i := range sums {
				g.addProducts(sums[i], g.load(a.row(i).Offset(v*g.vectorBytes()), e), ofB)
			}
		}
		g.advance(operand.U32(vectors*g.vectorBytes()), a.pointers...)
		g.advance(operand.U32(g.bytesOfB(vectors)), b.pointers...)
	}
	perLine := lineBytes / g.bytesOfB(1)
	g.whileAtLeast(k, perLine*g.lanes, perLine*g.lanes, func() {
		prefetchLines()
		iteration(perLine, extent{vectors: 1})
	})
	if g.loadHalves != nil { // Such a B has no partial vector.
		g.whileAtLeast(k, g.lanes, g.lanes, func() { iteration(1, extent{vectors: 1}) })
	} else {
		g.whileAtLeast(k, 1, g.lanes, func() { iteration(1, extent{vectors: 1, last: g.firstLanes(k)}) })
	}
	return sums
}

// prefetcherAfter returns a function that prefetches as many cache lines as b has columns, from the columns that
// follow. Memory is fastest when it is read in order. So if the columns have no gaps between them, the lines are
// consecutive, and further off. Otherwise there is one line of each column.
func (g *generator) prefetcherAfter(b rows, columns int) func() {
	const lead = 2048 // bytes, so that even short columns are asked for in time
	first, stride, step := g.GP64(), g.clone(b.stride), g.GP64()
	g.LEAQ(b.row(columns-1), first)
	g.ADDQ(stride, first)
	g.MOVQ(operand.U32(lineBytes), step)

	hasGaps := g.label("gaps")
	g.CMPQ(g.integer("k"), g.address(g.Param("bStride")))
	g.JNE(hasGaps)
	g.ADDQ(operand.U32(lead), first)
	g.MOVQ(operand.U32(lineBytes), stride)
	g.MOVQ(operand.U32(columns*lineBytes), step)
	g.placeLabel(hasGaps)

	lines := g.rowsAt(first, stride, columns)
	return func() {
		for j := range columns {
			g.PREFETCHT0(lines.row(j))
		}
		g.advance(step, lines.pointers...)
	}
}

// storeDots finishes the sums, into the block of C that starts at c.
func (g *generator) storeDots(c reg.Register, sums []value) {
	const quadBytes = 16
	rowOfC, cRow, cCol := g.clone(c), g.stride("cRow"), g.stride("cCol")
	move := g.byPrecision(g.VMOVSS, g.VMOVSD)
	for _, row := range sums {
		to := g.clone(rowOfC)
		for vectors := range slices.Chunk(row, quadBytes/g.laneBytes()) {
			dots := g.sumsOfLanes(vectors)[0].AsX()
			for range vectors {
				dot := g.XMM()
				g.VMOVAPS(dots, dot)
				g.onlyIf("accumulate", func() {
					old := g.XMM()
					move(at(to), old)
					g.addition()(old, dot, dot)
				})
				move(dot, at(to))
				g.VPALIGNR(operand.U8(g.laneBytes()), dots, dots, dots) // The next comes to the front.
				g.advance(cCol, to)
			}
		}
		g.advance(cRow, rowOfC)
	}
}

// sumsOfLanes adds up the elements of each of a few vectors, which share the shuffles. The sums are the first elements
// of the one vector that it returns, so there is room for four float32s or two float64s.
func (g *generator) sumsOfLanes(x value) value {
	add := func(x, y value) value { return g.apply(g.addition(), x, y) }
	rounds, unzip := 2, g.unzipLanes
	if g.double {
		rounds = 1
		unzip = func(x, y value) (even, odd value) { return g.apply(g.VUNPCKLPD, x, y), g.apply(g.VUNPCKHPD, x, y) }
	}
	for range rounds {
		var halved value
		for pair := range slices.Chunk(x, 2) {
			halved = append(halved, add(unzip(pair[:1], pair[len(pair)-1:]))...)
		}
		x = halved
	}
	for lanes := g.lanes; lanes > 4; lanes /= 2 {
		x = add(g.unzipQuads(x, x))
	}
	return x
}
