package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
)

// shuffles emits shuffle1 to shuffle4, by the size of an element. Package kernel's Shuffle describes their plan.
func (g *generator) shuffles() {
	for _, d := range words {
		if d.bytes <= floatBytes {
			name := fmt.Sprint("shuffle", d.bytes)
			g.kernel(name, "(dst, src *byte, plan []int32, vectors, windows, ahead int)", func() { g.shuffle(d) })
		}
	}
}

func (g *generator) shuffle(d dtype) {
	dst, src, plan := g.integer("dst"), g.integer("src"), g.pointer("plan")
	next := g.integer("ahead")
	g.ADDQ(src, next)
	minusOne, one := g.allOnes(), extent{vectors: 1}
	g.repeat(g.integer("vectors"), func() {
		places, picked := g.load(at(plan), one), g.zeros(1)
		g.advance(operand.U32(g.vectorBytes()), plan)
		// The windows ascend, so each overwrites the lanes that those before it could not reach.
		g.repeat(g.integer("windows"), func() {
			start := g.GP64()
			g.MOVLQSX(at(plan), start)
			window := g.loadLanes(at(src).Idx(start, uint8(d.bytes)), d)
			g.PREFETCHT1(at(next).Idx(start, uint8(d.bytes)))
			inWindow := g.subBits(places, g.broadcast(at(plan)))
			permuted := g.permute(window, inWindow)
			g.assign(picked, g.chooseBy(g.VPCMPGTD, inWindow, minusOne, permuted, picked))
			g.advance(operand.U32(floatBytes), plan)
		})
		g.storeLanes(at(dst), d, picked)
		g.advance(operand.U32(g.lanes*d.bytes), dst)
	})
}

// permute gives each lane that lane of x which the lowest bits of its pick name.
func (g *generator) permute(x, picks value) value {
	if !g.isNEON() {
		return g.apply(g.VPERMPS, picks, x)
	}
	// NEON picks only bytes. Those of lane i are 4i to 4i+3.
	firstBytes := g.apply(g.VPMULLD, g.and(picks, g.bits(uint32(g.lanes-1))), g.bits(0x04040404))
	return g.apply(g.VPSHUFB, x, g.addBits(firstBytes, g.bits(0x03020100)))
}
