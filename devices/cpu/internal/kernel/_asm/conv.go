package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	tapGroup = 4 // the kernel package's TapGroup
	intBytes = 8
)

// convKernels emits the loops of a convolution, which package kernel's Gather and Taps explain.
func (g *generator) convKernels() {
	const signature = "(dst, src []float32, picks []int32, starts, targets []int, " +
		"vectors, planes, dstStride, srcStride int)"
	g.kernel("gatherWindows", signature, g.gatherWindows)
	g.tapKernelsOf(32)
	g.double = true
	g.tapKernelsOf(64)
	g.double = false
}

func (g *generator) tapKernelsOf(bits int) {
	element := fmt.Sprint("float", bits)
	list := func(name, arguments string, mostRows int, body func(rows int)) string {
		signature := fmt.Sprintf("(c, a, b []%s, offsets []int, cStride, aStride, %s)", element, arguments)
		var functions []string
		for rows := 1; rows <= mostRows; rows++ {
			function := g.function(fmt.Sprint(name, rows, "F", bits), signature, func() { body(rows) })
			functions = append(functions, function)
		}
		return strings.Join(functions, ", ")
	}
	strips := list("tapStrip", "n int, accumulate bool", stripRows, g.tapStrip)
	// A row takes a register for each sum and one for its vector of A. One more holds a vector of B.
	dots := list("tapDots", "n int", min(stripRows, (g.registers-1)/(tapGroup+1)), g.tapDots)
	const format = "tapsF%d: tapKernels[%s]{\nstrips: []tapStripFunc[%[2]s]{%s},\n" +
		"dots: []tapDotsFunc[%[2]s]{%[4]s},\n},\n"
	fmt.Fprintf(&g.fields, format, bits, element, strips, dots)
}

// tapStrip is a strip whose rows of B are at offsets. With few rows its tiles are wider, to keep the FMA units busy.
func (g *generator) tapStrip(rows int) {
	c, b, n := g.pointer("c"), g.pointer("b"), g.laneCount("n")
	widest := min(8, (g.registers-1)/(rows+1))
	for _, vectors := range slices.Compact([]int{widest, min(widest, 4), min(widest, 3), 2, 1}) {
		g.whileAtLeast(n, vectors*g.lanes, vectors*g.lanes, func() {
			g.tapTile(c, b, rows, extent{vectors: vectors})
			g.advance(operand.U32(vectors*g.vectorBytes()), c, b)
		})
	}
}

func (g *generator) tapTile(c, b reg.Register, rows int, columns extent) {
	sums := g.newSums(rows, columns.vectors)
	a, offsets := g.rowsAt(g.pointer("a"), g.stride("aStride"), rows), g.pointer("offsets")
	g.repeat(g.length("offsets"), func() {
		row := at(g.atOffset(b, at(offsets)))
		rowOfB := g.load(row, columns)
		if rows == stripRows { // The processor cannot guess the rows of the next tile.
			g.prefetch(row.Offset(columns.vectors*g.vectorBytes()), columns)
		}
		for i := range sums {
			g.addProducts(sums[i], g.broadcast(a.row(i)), rowOfB)
		}
		g.advance(operand.U32(g.laneBytes()), a.pointers...)
		g.advance(operand.U32(intBytes), offsets)
	})
	g.onlyIf("accumulate", func() {
		add := g.addition()
		g.eachRowOfC(c, rows, func(i int, row operand.Mem) { g.into(sums[i], add, sums[i], g.load(row, columns)) })
	})
	g.eachRowOfC(c, rows, func(i int, row operand.Mem) { g.store(row, columns, sums[i]) })
}

// atOffset returns a pointer to the element of b whose index is in memory.
func (g *generator) atOffset(b reg.Register, index operand.Mem) reg.Register {
	pointer := g.GP64()
	g.MOVQ(index, pointer)
	g.LEAQ(at(b).Idx(pointer, uint8(g.laneBytes())), pointer)
	return pointer
}

// tapDots takes the dot products of some rows of A with a group of rows of B at a time.
func (g *generator) tapDots(rows int) {
	c, offsets := g.pointer("c"), g.pointer("offsets")
	g.whileAtLeast(g.length("offsets"), tapGroup, tapGroup, func() {
		sums, b := g.newSums(rows, tapGroup), g.pointer("b")
		var taps []reg.Register
		for j := range tapGroup {
			taps = append(taps, g.atOffset(b, at(offsets).Offset(intBytes*j)))
		}
		a, n, s := g.rowsAt(g.pointer("a"), g.stride("aStride"), rows), g.laneCount("n"), step{index: g.GP64()}
		g.XORQ(s.index, s.index)
		g.whileAtLeast(n, g.lanes, g.lanes, func() {
			one, ofA := extent{vectors: 1}, make([]value, rows)
			for i := range ofA {
				ofA[i] = g.load(a.row(i), one)
			}
			for j, tap := range taps {
				ofB := g.load(s.of(tap), one)
				for i := range sums {
					g.addProducts(sums[i][j:j+1], ofA[i], ofB)
				}
			}
			g.advance(operand.U32(g.vectorBytes()), a.pointers...)
			g.ADDQ(operand.U32(g.lanes), s.index)
		})
		g.whileAtLeast(n, 1, g.lanes, func() { // The mask takes a register, so A is loaded again for each tap.
			last := extent{vectors: 1, last: g.firstLanes(n)}
			for j, tap := range taps {
				ofB := g.load(s.of(tap), last)
				for i := range sums {
					g.addProducts(sums[i][j:j+1], g.load(a.row(i), last), ofB)
				}
			}
		})
		g.eachRowOfC(c, rows, func(i int, row operand.Mem) { g.addSumsOfLanes(row, sums[i]) })
		g.advance(operand.U32(tapGroup*g.laneBytes()), c)
		g.advance(operand.U32(intBytes*tapGroup), offsets)
	})
}

// addSumsOfLanes adds the sum of the lanes of each vector to an element in memory. Those fill groups of four lanes.
func (g *generator) addSumsOfLanes(to operand.Mem, x value) {
	const quadBytes = 16
	for vectors := range slices.Chunk(x, quadBytes/g.laneBytes()) {
		sums, old := g.sumsOfLanes(vectors)[0].AsX(), g.XMM()
		g.VMOVUPS(to, old)
		g.addition()(old, sums, sums)
		g.VMOVUPS(sums, to)
		to = to.Offset(quadBytes)
	}
}

// gatherWindows runs the plan of package kernel's Gather. The first window of each vector sets it, and any others
// follow in a second pass. So no branch depends on the plan.
func (g *generator) gatherWindows() {
	dst, src, one := g.pointer("dst"), g.pointer("src"), extent{vectors: 1}
	none, zeros := g.bits(math.MaxUint32), g.zeros(1)
	g.repeat(g.integer("planes"), func() {
		picks, starts, targets := g.pointer("picks"), g.pointer("starts"), g.pointer("targets")
		nextWindowOver := func(others value) value {
			lanes := g.load(at(picks), one)
			picked := g.permute(g.load(at(g.atOffset(src, at(starts))), one), lanes)
			g.advance(operand.U32(g.vectorBytes()), picks)
			g.advance(operand.U32(intBytes), starts)
			return g.chooseBy(g.VPCMPGTD, lanes, none, picked, others)
		}
		to := g.clone(dst)
		g.repeat(g.integer("vectors"), func() {
			g.store(at(to), one, nextWindowOver(zeros))
			g.advance(operand.U32(g.vectorBytes()), to)
		})
		g.whileAtLeast(g.length("targets"), 1, 1, func() {
			target := at(g.atOffset(dst, at(targets)))
			g.store(target, one, nextWindowOver(g.load(target, one)))
			g.advance(operand.U32(intBytes), targets)
		})
		g.advance(g.stride("dstStride"), dst)
		g.advance(g.stride("srcStride"), src)
	})
}
