package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/operand"
)

// words are the dtypes that stand for all of their size, in a kernel that only moves bits.
var words = []dtype{{name: "u8", bytes: 1}, {name: "u16", bytes: 2}, {name: "u32", bytes: 4}, u64}

// transposes emits transpose1 to transpose8, by the size of an element. Their strides are in bytes.
func (g *generator) transposes() {
	for _, d := range words {
		g.double = d.bytes == doubleBytes
		name := fmt.Sprint("transpose", d.bytes)
		g.kernel(name, "(dst, src *byte, dstStride, srcStride, rows, cols int)", func() { g.transpose(d) })
		g.double = false
	}
}

// transpose moves one square of whole vectors at a time, with an element in each lane.
func (g *generator) transpose(d dtype) {
	dst, src := g.integer("dst"), g.integer("src")
	dstStride, srcStride := g.integer("dstStride"), g.integer("srcStride")
	side := g.vectorBytes() / g.laneBytes()
	sideBytes := operand.U32(side * d.bytes)
	g.whileAtLeast(g.integer("rows"), side, side, func() {
		to, corner := g.clone(dst), g.clone(src)
		g.whileAtLeast(g.integer("cols"), side, side, func() {
			from, square := g.clone(corner), make([]value, side)
			for i := range square {
				square[i] = g.loadLanes(at(from), d)
				g.advance(srcStride, from)
			}
			for _, row := range g.transposed(square) {
				g.storeLanes(at(to), d, row)
				g.advance(dstStride, to)
			}
			g.advance(sideBytes, corner)
		})
		g.advance(sideBytes, dst)
		for range side / 2 { // Move src down a square.
			g.LEAQ(at(src).Idx(srcStride, 2), src)
		}
	})
}

// transposed transposes a square of vectors: first each of its small squares, whose rows are 16 bytes, and then the
// arrangement of those.
func (g *generator) transposed(square []value) []value {
	smallSide, unzip := 4, g.unzipLanes
	if g.double {
		smallSide, unzip = 2, g.unzipDoubles
	}
	for group := range slices.Chunk(square, smallSide) {
		copy(group, unzipAll(group, unzip))
	}
	for offset := range smallSide {
		var group []value
		for i := offset; i < len(square); i += smallSide {
			group = append(group, square[i])
		}
		for i, row := range unzipAll(group, g.unzipQuads) {
			square[offset+smallSide*i] = row
		}
	}
	return square
}

// unzipDoubles is unzipLanes for pairs of 64-bit lanes: from [a b] and [c d] it gives [a c] and [b d].
func (g *generator) unzipDoubles(x, y value) (even, odd value) {
	return g.apply(g.VUNPCKLPD, x, y), g.apply(g.VUNPCKHPD, x, y)
}

// unzipAll transposes n rows of n parts: dealing all the parts out into evens
// and odds log₂(n) times exchanges their row and column numbers.
func unzipAll(rows []value, unzip func(x, y value) (even, odd value)) []value {
	for n := len(rows); n > 1; n /= 2 {
		var evens, odds []value
		for pair := range slices.Chunk(rows, 2) {
			even, odd := unzip(pair[0], pair[1])
			evens, odds = append(evens, even), append(odds, odd)
		}
		rows = append(evens, odds...)
	}
	return rows
}
