package main

import "github.com/mmcloughlin/avo/operand"

func (g *generator) moves() {
	const signature = "(dst []float32, dstStride int, src []float32, srcStride, rows, cols int)"
	g.kernel("copyRows", signature, g.copyRows)
	g.transposes()
	g.shuffles()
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
