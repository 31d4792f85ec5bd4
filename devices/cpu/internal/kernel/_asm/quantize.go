package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// roundBlocks rounds a row of activations to 8 bits.
func (m *machine) roundBlocks() {
	dst, x, dstStride := m.pointer("dst"), m.pointer("x"), m.integer("dstStride")
	m.IMUL3Q(operand.U32(roundedBytes), dstStride, dstStride)
	zeroCode := m.scalar("zeroCode")
	m.whileAtLeast(m.length("x"), blockLength, blockLength, func() {
		block := m.load(at(x), extent{vectors: blockLength / m.lanes})
		// As integers, magnitudes are in order too, and NaN is the largest.
		largest := m.fold(m.abs(block), func(x, y value) value { return m.apply(m.VPMAXSD, x, y) })
		scale := m.atLeast(m.div(largest, m.number(math.MaxInt8)), smallestScale)
		scale = m.add(scale, m.sub(scale, scale)) // Infinity becomes NaN.
		codes := m.apply(m.VCVTPS2DQ, m.div(block, scale))
		for i := range codes {
			m.storeBytes(at(dst).Offset(i*m.lanes), codes[i:i+1])
		}
		correction := m.subBits(m.zeros(1), m.apply(m.VPMULLD, m.fold(codes, m.addBits), zeroCode))
		m.VMOVSS(scale[0].AsX(), at(dst).Offset(scaleOffset))
		m.VMOVSS(correction[0].AsX(), at(dst).Offset(correctionOffset))
		m.advance(operand.U32(blockLength*floatBytes), x)
		m.advance(dstStride, dst)
	})
}

const quantizeSignature = "(codes []uint32, scales []uint16, x []float32)"

// A quantizer works on one block of as many columns as a vector has lanes.
type quantizer struct {
	*machine
	width int // of a code, in bits
	block operand.Mem
}

// quantize packs the blocks of one panel.
func (m *machine) quantize(bits int) {
	codes, scales, x := m.pointer("codes"), m.pointer("scales"), m.pointer("x")
	m.whileAtLeast(m.length("scales"), panelColumns, panelColumns, func() {
		for v := range m.wholePanel().vectors {
			q := quantizer{m, bits, at(x).Offset(v * m.vectorBytes())}
			scale := m.bitsOfBF16(m.div(q.extreme(), m.number(-q.zeroCode())))
			m.storeHalves(at(scales).Offset(v*m.lanes*halfBytes), scale)
			q.storeCodes(at(codes).Offset(v*m.vectorBytes()), m.div(m.number(1), m.shiftLeft(scale, 16)))
		}
		m.advance(operand.U32(blockLength*lineBytes), x)
		m.advance(operand.U32(bits*lineBytes), codes)
		m.advance(operand.U32(panelColumns*halfBytes), scales)
	})
}

func (q quantizer) zeroCode() float64 { return math.Ldexp(1, q.width-1) }

func (q quantizer) input(i int) value { return q.load(q.block.Offset(i*lineBytes), extent{vectors: 1}) }

// extreme returns the weight of the largest magnitude, or NaN if there is one.
func (q quantizer) extreme() value {
	highest, lowest := q.input(0), q.input(0)
	for i := 1; i < blockLength; i++ {
		weight := q.input(i)
		highest, lowest = q.apply(q.VMAXPS, highest, weight), q.minimum(lowest, weight)
	}
	extreme := q.choose(q.zeros(1), less, q.add(highest, lowest), highest, lowest)
	return q.choose(q.abs(extreme), less, q.number(smallestScale), q.number(smallestScale), extreme)
}

func (q quantizer) storeCodes(to operand.Mem, inverseScale value) {
	least, most, zeroCode := q.number(-q.zeroCode()), q.number(q.zeroCode()-1), q.bits(uint32(q.zeroCode()))
	for word := range q.width {
		var packed value
		for quad := word; quad < quads; quad += q.width {
			for i := range 4 {
				steps := q.mul(q.input(4*quad+i), inverseScale)
				code := q.apply(q.VCVTPS2DQ, q.apply(q.VMINPS, q.apply(q.VMAXPS, steps, least), most))
				shift := 8*i + 4*(quad/q.width)
				packed = q.plus(q.VORPS, packed, q.shiftLeft(q.addBits(code, zeroCode), shift))
			}
		}
		q.store(to.Offset(word*lineBytes), extent{vectors: 1}, packed)
	}
}
