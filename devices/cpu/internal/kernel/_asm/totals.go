package main

import "github.com/mmcloughlin/avo/operand"

// totalKernels keep float64 totals of float32s. They take whole vectors of float32s only.
func (g *generator) totalKernels() {
	g.double = true
	g.kernel("addWidened", "(totals []float64, x []float32)", g.addWidened)
	g.kernel("drainTotals", "(totals []float64, dst []float32)", g.drainTotals)
	const running = "(totals []float64, dst, x []float32, stride, rows int)"
	g.kernel("runningSums", running, func() { g.runDown(g.add) })
	g.kernel("runningProducts", running, func() { g.runDown(g.mul) })
	g.double = false
}

// eachPair covers the totals two vectors at a time. Body gets their address, and that of as many float32s in each of
// the named slices.
func (g *generator) eachPair(body func(totals operand.Mem, floats []operand.Mem), slices ...string) {
	index, totals := g.GP64(), g.pointer("totals")
	var floats []operand.Mem
	for _, name := range slices {
		floats = append(floats, at(g.pointer(name)).Idx(index, floatBytes))
	}
	g.XORQ(index, index)
	g.whileAtLeast(g.length("totals"), g.lanes, g.lanes, func() {
		body(at(totals).Idx(index, doubleBytes), floats)
		g.ADDQ(operand.U32(g.lanes), index)
	})
}

var pair = extent{vectors: 2}

// loadWidened loads a vector of float32s as two of float64s.
func (g *generator) loadWidened(from operand.Mem) value {
	return append(g.loadLanes(from, f32), g.loadLanes(from.Offset(g.vectorBytes()/2), f32)...)
}

func (g *generator) addWidened() {
	g.eachPair(func(totals operand.Mem, floats []operand.Mem) {
		g.store(totals, pair, g.add(g.load(totals, pair), g.loadWidened(floats[0])))
	}, "x")
}

func (g *generator) drainTotals() {
	zeros := g.zeros(1)
	g.eachPair(func(totals operand.Mem, floats []operand.Mem) {
		sums, one := g.load(totals, pair), extent{vectors: 1}
		low, high := sums[:1], sums[1:]
		g.narrowInPlace(low)
		g.narrowInPlace(high)
		g.store(floats[0], one, g.apply(g.VADDPS, g.load(floats[0], one), g.joinHalves(low, high)))
		g.store(totals, pair, zeros)
	}, "dst")
}

// runDown keeps the totals of some columns in registers while it goes down the rows.
func (g *generator) runDown(combine func(x, y value) value) {
	stride := g.integer("stride")
	g.SHLQ(operand.U8(2), stride)
	g.eachPair(func(stored operand.Mem, floats []operand.Mem) {
		totals, dst, x := g.load(stored, pair), g.GP64(), g.GP64()
		g.LEAQ(floats[0], dst)
		g.LEAQ(floats[1], x)
		g.repeat(g.integer("rows"), func() {
			g.assign(totals, combine(totals, g.loadWidened(at(x))))
			for half := range totals {
				rounded := g.apply(g.VMOVAPS, totals[half:][:1]) // Storing it overwrites it.
				g.storeLanes(at(dst).Offset(half*g.vectorBytes()/2), f32, rounded)
			}
			g.advance(stride, dst, x)
		})
		g.store(stored, pair, totals)
	}, "dst", "x")
}
