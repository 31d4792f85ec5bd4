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

func (m *machine) quantizedKernels() {
	m.fields.WriteString("quantized: quantizedKernels{\n")
	m.kernel("roundBlocks", "(dst []"+roundedBlock+", x []float32, dstStride, zeroCode int)", m.roundBlocks)
	for _, bits := range []int{4, 8} {
		quantize := m.function(fmt.Sprint("quantizeInt", bits), quantizeSignature, func() { m.quantize(bits) })
		const signature = "(c []float32, a []" + roundedBlock + ", codes []uint32, scales []uint16, " +
			"cStride, blocks, panels int)"
		var strips []string
		for rows := 1; rows <= m.registers/4; rows++ {
			name := fmt.Sprint("strip", rows, "Int", bits)
			strips = append(strips, m.function(name, signature, func() { m.quantizedStrip(bits, rows) }))
		}
		const fields = "int%d: formatKernels{\nquantize: %s,\nstrips: []quantizedStripFunc{%s},\n},\n"
		fmt.Fprintf(&m.fields, fields, bits, quantize, strings.Join(strips, ", "))
	}
	m.fields.WriteString("},\n")
}

// wholePanel is a vector lane for each column of a panel.
func (m *machine) wholePanel() extent { return extent{vectors: panelColumns / m.lanes} }

// quantizedStrip computes some rows of C, a panel at a time.
func (m *machine) quantizedStrip(bits, rows int) {
	const ahead = 4096 // bytes of codes that hide the latency of memory
	c, codes, scales := m.pointer("c"), m.pointer("codes"), m.pointer("scales")
	panel, blockBytes := m.wholePanel(), bits*lineBytes
	m.repeat(m.integer("panels"), func() {
		totals := m.newTotals(c, rows)
		a := m.pointer("a")
		m.repeat(m.integer("blocks"), func() {
			eachLine(m.PREFETCHT0, at(codes).Offset(ahead), blockBytes)
			m.PREFETCHT0(at(scales).Offset(ahead / 4))
			sums := m.blockSums(bits, rows, a, codes)
			var ofColumns value
			for v := range panel.vectors {
				ofColumns = append(ofColumns, m.loadBF16(at(scales).Offset(v*m.lanes*halfBytes))...)
			}
			for i, sum := range sums {
				scale := m.mul(ofColumns, m.broadcast(at(a).Offset(i*roundedBytes+scaleOffset)))
				totals.add(i, m.into(sum, m.VCVTDQ2PS, sum), scale)
			}
			m.advance(operand.U32(rows*roundedBytes), a)
			m.advance(operand.U32(blockBytes), codes)
			m.advance(operand.U32(panelColumns*halfBytes), scales)
		})
		totals.store()
		m.advance(operand.U32(panelColumns*floatBytes), c)
	})
}

// totals are the sums over the blocks of a panel so far. They are in registers if there is room, and else in C.
type totals struct {
	*machine
	c           rows
	inRegisters []value
}

func (m *machine) newTotals(c reg.Register, count int) totals {
	const working = 8 // registers
	t, panel := totals{machine: m, c: m.rowsAt(c, m.stride("cStride"), count)}, m.wholePanel()
	if 2*count*panel.vectors+working <= m.registers {
		t.inRegisters = m.newSums(count, panel.vectors)
		return t
	}
	for i := range count {
		m.store(t.c.row(i), panel, m.zeros(1))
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
	t.machine.store(t.c.row(row), panel, t.into(x, t.VFMADD213PS, y, t.load(t.c.row(row), panel)))
}

func (t totals) store() {
	for i, total := range t.inRegisters {
		t.machine.store(t.c.row(i), t.wholePanel(), total)
	}
}

// blockSums returns, for each row of A, the integer dot products of its block with those of a panel's columns.
func (m *machine) blockSums(bits, rows int, a, codes reg.Register) []value {
	ofRow := func(i, offset int) value { return m.broadcast(at(a).Offset(i*roundedBytes + offset)) }
	sums := make([]value, rows)
	switch {
	case m.wide():
		for i := range sums {
			sums[i] = ofRow(i, correctionOffset)
		}
		m.eachQuad(bits, codes, func(quad int, unsigned value) {
			for i, sum := range sums {
				m.into(sum, m.VPDPBUSD, unsigned, ofRow(i, 4*quad))
			}
		})
	case bits == 4: // 16 products of a nibble and a byte fit 16 bits, so the sums are widened only once.
		m.eachQuad(bits, codes, func(quad int, unsigned value) {
			for i := range sums {
				sums[i] = m.plus(m.VPADDW, sums[i], m.apply(m.VPMADDUBSW, unsigned, ofRow(i, 4*quad)))
			}
		})
		for i, pairs := range sums {
			m.into(pairs, m.VPMADDWD, pairs, m.bits(0x00010001))
			m.into(pairs, m.VPADDD, pairs, ofRow(i, correctionOffset))
		}
	default: // Two products of 255 and a byte overflow 16 bits, so the weights pass their signs to the row.
		ones := m.bits(0x00010001)
		m.eachQuad(bits, codes, func(quad int, unsigned value) {
			signed := m.into(unsigned, m.VXORPS, unsigned, m.bits(0x80808080))
			magnitudes := m.apply(m.VPABSB, signed)
			for i := range sums {
				products := m.apply(m.withSigns, ofRow(i, 4*quad), signed)
				m.into(products, m.VPMADDUBSW, magnitudes, products)
				sums[i] = m.plus(m.VPADDD, sums[i], m.into(products, m.VPMADDWD, products, ones))
			}
		})
	}
	return sums
}

func (m *machine) withSigns(ops ...operand.Op) { m.VPSIGNB(ops[0], ops[1], ops[2]) }

// plus adds a term to a sum, which starts as nil.
func (m *machine) plus(add instruction, sum, term value) value {
	if sum == nil {
		return term
	}
	return m.into(sum, add, sum, term)
}

// eachQuad visits each run of four inputs of a block, with its codes as the four bytes of each column's lane.
func (m *machine) eachQuad(bits int, codes reg.Register, visit func(quad int, unsigned value)) {
	word := func(i int) value { return m.load(at(codes).Offset(i*lineBytes), m.wholePanel()) }
	if bits == 8 {
		for quad := range quads {
			visit(quad, word(quad))
		}
		return
	}
	lowNibbles := m.bits(0x0f0f0f0f)
	for quad := range quads / 2 {
		both := word(quad)
		visit(quad, m.and(both, lowNibbles))
		visit(quad+quads/2, m.and(m.shiftRight(both, 4), lowNibbles))
	}
}
