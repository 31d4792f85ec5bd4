package main

import "github.com/mmcloughlin/avo/operand"

func (g *generator) moves() {
	const signature = "(dst []float32, dstStride int, src []float32, srcStride, rows, cols int)"
	g.kernel("copyRows", signature, g.copyRows)
	g.transposes()
	if !g.isNEON() { // These permute the lanes of a long vector.
		g.kernel("copyEvens", signature, g.copyEvens)
		g.shuffles()
	}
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
