package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// roundBlocks rounds a row of activations to 8 bits.
func (g *generator) roundBlocks() {
	dst, x, dstStride := g.pointer("dst"), g.pointer("x"), g.integer("dstStride")
	g.IMUL3Q(operand.U32(roundedBytes), dstStride, dstStride)
	zeroCode := g.scalar("zeroCode")
	g.whileAtLeast(g.length("x"), blockLength, blockLength, func() {
		block := g.load(at(x), extent{vectors: blockLength / g.lanes})
		// As integers, magnitudes are in order too, and NaN is the largest.
		largest := g.reduceLanes(g.abs(block), func(x, y value) value { return g.apply(g.VPMAXSD, x, y) })
		scale := g.atLeast(g.div(largest, g.number(math.MaxInt8)), smallestScale)
		scale = g.add(scale, g.sub(scale, scale)) // Infinity becomes NaN.
		codes := g.apply(g.VCVTPS2DQ, g.div(block, scale))
		for i := range codes {
			g.storeBytes(at(dst).Offset(i*g.lanes), codes[i:i+1])
		}
		correction := g.subBits(g.zeros(1), g.apply(g.VPMULLD, g.reduceLanes(codes, g.addBits), zeroCode))
		g.VMOVSS(scale[0].AsX(), at(dst).Offset(scaleOffset))
		g.VMOVSS(correction[0].AsX(), at(dst).Offset(correctionOffset))
		g.advance(operand.U32(blockLength*floatBytes), x)
		g.advance(dstStride, dst)
	})
}

const quantizeSignature = "(codes []uint32, scales []uint16, x []float32)"

// A quantizer works on one block of as many columns as a vector has lanes.
type quantizer struct {
	*generator
	width int // of a code, in bits
	block operand.Mem
}

// quantize packs the blocks of one panel.
func (g *generator) quantize(bits int) {
	codes, scales, x := g.pointer("codes"), g.pointer("scales"), g.pointer("x")
	g.whileAtLeast(g.length("scales"), panelColumns, panelColumns, func() {
		for v := range g.wholePanel().vectors {
			q := quantizer{g, bits, at(x).Offset(v * g.vectorBytes())}
			scale := g.bitsOfBF16(g.div(q.extreme(), g.number(-q.zeroCode())))
			g.storeHalves(at(scales).Offset(v*g.lanes*halfBytes), scale)
			q.storeCodes(at(codes).Offset(v*g.vectorBytes()), g.div(g.number(1), g.shiftLeft(scale, 16)))
		}
		g.advance(operand.U32(blockLength*lineBytes), x)
		g.advance(operand.U32(bits*lineBytes), codes)
		g.advance(operand.U32(panelColumns*halfBytes), scales)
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
