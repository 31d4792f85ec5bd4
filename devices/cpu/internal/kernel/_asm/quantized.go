package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernel package describes the layout of quantised matrices, and of the rounded rows that multiply them.
const (
	blockLength  = 32
	panelColumns = 16
	// quads is the number of runs of four inputs in a block. A lane multiplies and adds one run at a time.
	quads = blockLength / 4

	roundedBlock     = "struct{Codes [32]int8; Scale float32; Correction int32}"
	scaleOffset      = blockLength
	correctionOffset = scaleOffset + floatBytes
	roundedBytes     = correctionOffset + 4

	smallestScale = 0x1p-100
)

func (g *generator) quantizedKernels() {
	round := g.function("roundBlocks", "(dst []"+roundedBlock+", x []float32, dstStride, zeroCode int)", g.roundBlocks)
	fmt.Fprintf(&g.fields, "quantized: quantizedKernels{\nroundBlocks: %s,\n", round)
	for _, bits := range []int{4, 8} {
		quantize := g.function(fmt.Sprint("quantizeInt", bits), quantizeSignature, func() { g.quantize(bits) })
		const signature = "(c []float32, a []" + roundedBlock + ", codes []uint32, scales []uint16, " +
			"cStride, blocks, panels int)"
		var strips []string
		for rows := 1; rows <= g.quantizedStripRows(); rows++ {
			name := fmt.Sprint("strip", rows, "Int", bits)
			strips = append(strips, g.function(name, signature, func() { g.quantizedStrip(bits, rows) }))
		}
		const fields = "int%d: formatKernels{\nquantize: %s,\nstrips: []quantizedStripFunc{%s},\n},\n"
		fmt.Fprintf(&g.fields, fields, bits, quantize, strings.Join(strips, ", "))
	}
	g.fields.WriteString("},\n")
}

// quantizedStripRows is the most rows whose integer sums fit the registers.
func (g *generator) quantizedStripRows() int {
	if g.isAVX512() {
		return 8
	}
	return 4
}

// wholePanel is a vector lane for each column of a panel.
func (g *generator) wholePanel() extent { return extent{vectors: panelColumns / g.lanes} }

// quantizedStrip computes some rows of C, a panel at a time.
func (g *generator) quantizedStrip(bits, rows int) {
	const ahead = 4096 // bytes of codes that hide the latency of memory
	c, codes, scales := g.pointer("c"), g.pointer("codes"), g.pointer("scales")
	panel, blockBytes := g.wholePanel(), bits*lineBytes
	g.repeat(g.integer("panels"), func() {
		totals := g.newTotals(c, rows)
		a := g.pointer("a")
		g.repeat(g.integer("blocks"), func() {
			eachLine(g.PREFETCHT0, at(codes).Offset(ahead), blockBytes)
			g.PREFETCHT0(at(scales).Offset(ahead / 4))
			sums := g.blockSums(bits, rows, a, codes)
			var ofColumns value
			for v := range panel.vectors {
				ofColumns = append(ofColumns, g.loadBF16(at(scales).Offset(v*g.lanes*halfBytes))...)
			}
			for i, sum := range sums {
				scale := g.mul(ofColumns, g.broadcast(at(a).Offset(i*roundedBytes+scaleOffset)))
				totals.add(i, g.into(sum, g.VCVTDQ2PS, sum), scale)
			}
			g.advance(operand.U32(rows*roundedBytes), a)
			g.advance(operand.U32(blockBytes), codes)
			g.advance(operand.U32(panelColumns*halfBytes), scales)
		})
		totals.store()
		g.advance(operand.U32(panelColumns*floatBytes), c)
	})
}

// totals are the sums over the blocks of a panel so far. They are in registers if there is room, and else in C.
type totals struct {
	*generator
	c           rows
	inRegisters []value
}

func (g *generator) newTotals(c reg.Register, count int) totals {
	t, panel := totals{generator: g, c: g.rowsAt(c, g.stride("cStride"), count)}, g.wholePanel()
	working := max(8, 3*panel.vectors+2) // registers
	if 2*count*panel.vectors+working <= g.registers {
		for i := range count {
			g.PREFETCHT0(t.c.row(i))
		}
		t.inRegisters = g.newSums(count, panel.vectors)
		return t
	}
	for i := range count {
		g.store(t.c.row(i), panel, g.zeros(1))
	}
	return t
}

// add adds x·y to a row. It uses x up.
func (t totals) add(row int, x, y value) {
	if t.inRegisters != nil {
		t.addProducts(t.inRegisters[row], x, y)
		return
	}
	panel := t.wholePanel()
	t.generator.store(t.c.row(row), panel, t.into(x, t.VFMADD213PS, y, t.load(t.c.row(row), panel)))
}

func (t totals) store() {
	for i, total := range t.inRegisters {
		t.generator.store(t.c.row(i), t.wholePanel(), total)
	}
}

// blockSums returns, for each row of A, the integer dot products of its block with those of a panel's columns.
func (g *generator) blockSums(bits, rows int, a, codes reg.Register) []value {
	ofRow := func(i, offset int) value { return g.broadcast(at(a).Offset(i*roundedBytes + offset)) }
	sums := make([]value, rows)
	switch {
	case g.isAVX512():
		for i := range sums {
			sums[i] = ofRow(i, correctionOffset)
		}
		g.eachQuad(bits, codes, func(quad int, unsigned value) {
			for i, sum := range sums {
				g.into(sum, g.VPDPBUSD, unsigned, ofRow(i, 4*quad))
			}
		})
	case g.isNEON():
		for i := range sums {
			sums[i] = g.zeros(g.wholePanel().vectors)
			if bits == 4 {
				g.assign(sums[i], ofRow(i, correctionOffset))
			}
		}
		g.eachQuad(bits, codes, func(quad int, codes value) {
			if bits == 8 { // The instruction is signed. To flip the top bit is to subtract the code of zero.
				g.into(codes, g.VXORPS, codes, g.bits(0x80808080))
			}
			for i, sum := range sums {
				g.into(sum, g.signedDots, codes, ofRow(i, 4*quad))
			}
		})
	case bits == 4: // 16 products of a nibble and a byte fit 16 bits, so the sums are widened only once.
		g.eachQuad(bits, codes, func(quad int, unsigned value) {
			for i := range sums {
				sums[i] = g.plus(g.VPADDW, sums[i], g.apply(g.VPMADDUBSW, unsigned, ofRow(i, 4*quad)))
			}
		})
		for i, pairs := range sums {
			g.into(pairs, g.VPMADDWD, pairs, g.bits(0x00010001))
			g.into(pairs, g.VPADDD, pairs, ofRow(i, correctionOffset))
		}
	default: // Two products of 255 and a byte overflow 16 bits, so the weights pass their signs to the row.
		ones := g.bits(0x00010001)
		g.eachQuad(bits, codes, func(quad int, unsigned value) {
			withSignOf := g.into(unsigned, g.VXORPS, unsigned, g.bits(0x80808080))
			magnitudes := g.apply(g.VPABSB, withSignOf)
			for i := range sums {
				products := g.apply(g.withSigns, ofRow(i, 4*quad), withSignOf)
				g.into(products, g.VPMADDUBSW, magnitudes, products)
				sums[i] = g.plus(g.VPADDD, sums[i], g.into(products, g.VPMADDWD, products, ones))
			}
		})
	}
	return sums
}

func (g *generator) withSigns(ops ...operand.Op) { g.VPSIGNB(ops[0], ops[1], ops[2]) }

// plus adds a term to a sum, which starts as nil.
func (g *generator) plus(add instruction, sum, term value) value {
	if sum == nil {
		return term
	}
	return g.into(sum, add, sum, term)
}

// eachQuad visits each run of four inputs of a block, with its codes as the four bytes of each column's lane.
func (g *generator) eachQuad(bits int, codes reg.Register, visit func(quad int, unsigned value)) {
	word := func(i int) value { return g.load(at(codes).Offset(i*lineBytes), g.wholePanel()) }
	if bits == 8 {
		for quad := range quads {
			visit(quad, word(quad))
		}
		return
	}
	lowNibbles := g.bits(0x0f0f0f0f)
	for quad := range quads / 2 {
		both := word(quad)
		visit(quad, g.and(both, lowNibbles))
		visit(quad+quads/2, g.and(g.shiftRight(both, 4), lowNibbles))
	}
}
