package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// linalgKernels emits the loops of the matrix factorisations, which package linalg's Kernels explains.
func (g *generator) linalgKernels() {
	g.double = true
	g.kernel("dotsF64", "(dst, x, block []float64, stride int)", g.rowDots)
	g.kernel("addRowsF64", "(y, weights, block []float64, stride int, scale float64)", g.addRows)
	g.kernel("divideF64", "(x []float64, divisor float64)", g.divideInPlace)
	g.kernel("eliminateF64", "(block []float64, stride, rows, cols int) int", g.eliminate)
	g.kernel("rotateF64", "(rotations, rows []float64, width int)", g.rotate)
	g.double = false
}

// lanesOf loads the length of a slice of float64s as a number of lanes.
func (g *generator) lanesOf(slice string) reg.Register {
	n := g.length(slice)
	g.ADDQ(n, n)
	return n
}

// inSteps covers n lanes with steps of each of some widths in turn, the last of them 1, and then a masked one.
// After each it moves some pointers on. It overwrites n.
func (g *generator) inSteps(n reg.Register, widths []int, pointers []reg.Register, body func(e extent)) {
	for _, vectors := range widths {
		g.whileAtLeast(n, vectors*g.lanes, vectors*g.lanes, func() {
			body(extent{vectors: vectors})
			g.advance(operand.U32(vectors*g.vectorBytes()), pointers...)
		})
	}
	g.whileAtLeast(n, 1, g.lanes, func() { body(extent{vectors: 1, last: g.firstLanes(n)}) })
}

// rowDots takes four rows at a time, which share the loads of x.
func (g *generator) rowDots() {
	dst, block, stride, count := g.pointer("dst"), g.pointer("block"), g.stride("stride"), g.length("dst")
	inGroupsOf := func(height, width int) {
		g.whileAtLeast(count, height, height, func() {
			sums, group, x := g.newSums(height, width), g.rowsAt(block, stride, height), g.pointer("x")
			g.inSteps(g.lanesOf("x"), []int{width, 1}, append([]reg.Register{x}, group.pointers...), func(e extent) {
				ofX := g.load(at(x), e)
				for i := range sums {
					g.addProducts(sums[i][:e.vectors], ofX, g.load(group.row(i), e))
				}
			})
			for _, sum := range sums {
				for len(sum) > 1 {
					sum = g.add(sum[:len(sum)/2], sum[len(sum)/2:])
				}
				g.VMOVSD(g.sumsOfLanes(sum)[0].AsX(), at(dst))
				g.advance(operand.U32(doubleBytes), dst)
				g.advance(stride, block)
			}
		})
	}
	inGroupsOf(4, 2)
	inGroupsOf(1, 4)
}

// addRows keeps a run of the sum in registers while it goes down the block.
func (g *generator) addRows() {
	y, block, stride, scale := g.pointer("y"), g.pointer("block"), g.stride("stride"), g.scalar("scale")
	g.inSteps(g.lanesOf("y"), []int{8, 4, 2, 1}, []reg.Register{y, block}, func(e extent) {
		sums, row, weight := g.zeros(e.vectors), g.clone(block), g.pointer("weights")
		g.repeat(g.length("weights"), func() {
			factor := g.broadcast(at(weight))
			for i := range sums {
				g.addProducts(sums[i:i+1], factor, g.loadVector(at(row), e, i))
			}
			g.advance(stride, row)
			g.advance(operand.U32(doubleBytes), weight)
		})
		for i := range sums {
			g.into(sums[i:i+1], g.VFMADD213PD, scale, g.loadVector(at(y), e, i))
		}
		g.store(at(y), e, sums)
	})
}

// loadVector loads vector i of an extent, where the registers could not hold them all.
func (g *generator) loadVector(from operand.Mem, e extent, i int) value {
	one := extent{vectors: 1}
	if e.masked(i) {
		one.last = e.last
	}
	return g.load(from.Offset(i*g.vectorBytes()), one)
}

func (g *generator) divideInPlace() {
	x, divisor := g.pointer("x"), g.scalar("divisor")
	g.inSteps(g.lanesOf("x"), []int{1}, []reg.Register{x}, func(e extent) {
		g.store(at(x), e, g.div(g.load(at(x), e), divisor))
	})
}

// eliminate lines its vectors up with the end of a row, and masks the start of the first. They then keep their places
// from one column to the next, and no masked store seems to the processor to overlap the row that it loads next.
func (g *generator) eliminate() {
	pivotRow, stride := g.pointer("block"), g.stride("stride")
	pivot, afterPivot := g.broadcast(at(pivotRow)), g.broadcast(at(pivotRow).Offset(doubleBytes))

	// The elements after the first take n lanes. The first vector has skipped lanes before them.
	n := g.laneCount("cols")
	g.SUBQ(operand.U32(2), n)
	skipped, start := g.clone(n), g.GP64()
	g.NEGQ(skipped)
	g.ANDQ(operand.U32(g.lanes-1), skipped)
	first := extent{vectors: 1, last: g.otherLanes(g.firstLanes(skipped))}
	g.MOVQ(operand.U32(2), start)
	g.SUBQ(skipped, start)
	firstOfPivotRow := g.load(step{index: start}.of(pivotRow), first)

	row, index, best, most := g.clone(pivotRow), g.GP64(), g.GP64(), g.GP64()
	g.MOVQ(operand.U32(1), index)
	g.MOVQ(index, best)
	g.XORQ(most, most)
	below := g.integer("rows")
	g.DECQ(below)
	g.repeat(below, func() {
		g.advance(stride, row)
		quotient, multiplier := g.XMM(), g.newValue(1)
		g.VMOVSD(at(row), quotient)
		g.VDIVSD(pivot[0].AsX(), quotient, quotient)
		g.broadcastDouble(quotient, multiplier[0])

		// Without its sign bit, the second element compares as an integer.
		second, size := g.XMM(), g.GP64()
		g.VMOVSD(at(row).Offset(doubleBytes), second)
		g.VFNMADD231SD(quotient, afterPivot[0].AsX(), second)
		g.VMOVQ(second, size)
		g.ADDQ(size, size)
		g.CMPQ(size, most)
		g.CMOVQHI(size, most)
		g.CMOVQHI(index, best)
		g.INCQ(index)

		s := step{first, g.clone(start)}
		subtract := func(ofPivotRow value) {
			g.store(s.of(row), s.extent, g.into(g.load(s.of(row), s.extent), g.VFNMADD231PD, multiplier, ofPivotRow))
			g.ADDQ(operand.U32(g.lanes), s.index)
		}
		subtract(firstOfPivotRow)
		s.extent = extent{vectors: 1}
		g.whileAtLeast(g.clone(n), g.lanes+1, g.lanes, func() { subtract(g.load(s.of(pivotRow), s.extent)) })
		g.VMOVSD(quotient, at(row))
	})
	g.Store(best, g.ReturnIndex(0))
}

// otherLanes returns the complement of a mask.
func (g *generator) otherLanes(m mask) mask {
	result := g.newMask()
	if g.isAVX512() {
		g.KNOTW(m, result)
	} else {
		g.VPCMPEQD(g.zeros(1)[0], m, result)
	}
	return result
}

// rotate goes down a few cache lines of the rows at a time. The lower row of one rotation is the upper row of the
// next, so it stays in registers.
func (g *generator) rotate() {
	column, stride, n := g.pointer("rows"), g.stride("width"), g.laneCount("width")
	for _, lines := range []int{4, 1} {
		vectors := min(lines*lineBytes/g.vectorBytes(), 8)
		whole, one := extent{vectors: vectors}, extent{vectors: 1}
		g.whileAtLeast(n, vectors*g.lanes, vectors*g.lanes, func() {
			row, rotation, count := g.clone(column), g.pointer("rotations"), g.length("rotations")
			g.SHRQ(operand.U8(1), count)
			upper := g.load(at(row), whole)
			g.repeat(count, func() {
				cos, sin := g.broadcast(at(rotation)), g.broadcast(at(rotation).Offset(doubleBytes))
				for i := range upper {
					place := at(row).Offset(i * g.vectorBytes())
					lower := g.load(place.Idx(stride, 1), one)
					g.store(place, one, g.into(g.mul(sin, lower), g.VFMADD231PD, cos, upper[i:i+1]))
					g.assign(upper[i:i+1], g.into(g.mul(cos, lower), g.VFNMADD231PD, sin, upper[i:i+1]))
				}
				g.advance(stride, row)
				g.advance(operand.U32(2*doubleBytes), rotation)
			})
			g.store(at(row), whole, upper)
			g.advance(operand.U32(vectors*g.vectorBytes()), column)
		})
	}
}
