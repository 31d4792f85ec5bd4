package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
)

func (g *generator) moves() {
	const signature = "(dst []float32, dstStride int, src []float32, srcStride, rows, cols int)"
	g.kernel("copyRows", signature, g.copyRows)
	if !g.isNEON() {
		g.kernel("copyEvens", signature, g.copyEvens)
	}
	g.kernel("transpose", signature, g.transpose)
	g.streamedMapping("stream", "x", "", func(v []value) value { return v[0] })
	g.kernel("fence", "()", func() { g.SFENCE() })
	g.kernel("prefetch", "(x []byte)", func() {
		x := g.pointer("x")
		g.whileAtLeast(g.length("x"), 1, lineBytes, func() {
			g.PREFETCHT1(at(x))
			g.advance(operand.U32(lineBytes), x)
		})
	})
}

func (g *generator) copyRows() {
	dst, dstStride, src, srcStride := g.pointer("dst"), g.stride("dstStride"), g.pointer("src"), g.stride("srcStride")
	g.repeat(g.integer("rows"), func() {
		g.sweep(g.integer("cols"), func(s step) { g.store(s.of(dst), s.extent, g.load(s.of(src), s.extent)) })
		g.advance(dstStride, dst)
		g.advance(srcStride, src)
	})
}

// copyEvens turns each vector of src into half a vector of dst.
func (g *generator) copyEvens() {
	var evens []uint32
	for i := range g.lanes {
		evens = append(evens, uint32(2*i%g.lanes))
	}
	one := extent{vectors: 1}
	order := g.load(g.pooled(evens...), one)
	dst, src := g.pointer("dst"), g.pointer("src")
	g.repeat(g.integer("rows"), func() {
		to, from, left := g.clone(dst), g.clone(src), g.integer("cols")
		g.whileAtLeast(left, g.lanes/2+1, g.lanes/2, func() {
			picked := g.apply(g.VPERMPS, order, g.load(at(from), one))
			g.VMOVUPS(g.lowHalf(picked), at(to))
			g.advance(operand.U32(g.vectorBytes()), from)
			g.advance(operand.U32(g.vectorBytes()/2), to)
		})
		// Read only 2·left - 1 elements, since src may end at the last even one.
		span := g.GP64()
		g.LEAQ(at(left).Idx(left, 1).Offset(-1), span)
		last := g.apply(g.VPERMPS, order, g.load(at(from), extent{vectors: 1, last: g.firstLanes(span)}))
		g.store(at(to), extent{vectors: 1, last: g.firstLanes(left)}, last)
		g.advance(g.stride("dstStride"), dst)
		g.advance(g.stride("srcStride"), src)
	})
}

// transpose moves one square of whole vectors at a time.
func (g *generator) transpose() {
	dst, dstStride, src, srcStride := g.pointer("dst"), g.stride("dstStride"), g.pointer("src"), g.stride("srcStride")
	one, vectorBytes := extent{vectors: 1}, operand.U32(g.vectorBytes())
	g.whileAtLeast(g.integer("rows"), g.lanes, g.lanes, func() {
		to, corner := g.clone(dst), g.clone(src)
		g.whileAtLeast(g.integer("cols"), g.lanes, g.lanes, func() {
			from, square := g.clone(corner), make([]value, g.lanes)
			for i := range square {
				square[i] = g.load(at(from), one)
				g.advance(srcStride, from)
			}
			for _, row := range g.transposed(square) {
				g.store(at(to), one, row)
				g.advance(dstStride, to)
			}
			g.advance(vectorBytes, corner)
		})
		g.advance(vectorBytes, dst)
		for range g.lanes / 4 { // Move src down a square.
			g.LEAQ(at(src).Idx(srcStride, 4), src)
		}
	})
}

// transposed transposes a square of vectors: first each of its 4×4 squares,
// then the arrangement of those.
func (g *generator) transposed(square []value) []value {
	for group := range slices.Chunk(square, 4) {
		copy(group, unzipAll(group, g.unzipLanes))
	}
	for offset := range 4 {
		var group []value
		for i := offset; i < len(square); i += 4 {
			group = append(group, square[i])
		}
		for i, row := range unzipAll(group, g.unzipQuads) {
			square[offset+4*i] = row
		}
	}
	return square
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
