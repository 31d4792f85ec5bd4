package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const halfBytes = 2

func (g *generator) conversions() {
	g.conversion("widenBool", "(dst []float32, x []bool)", floatBytes, 1, func(dst, x operand.Mem) {
		v := g.newValue(1)
		g.VPMOVZXBD(x, v[0])
		g.store(dst, extent{vectors: 1}, g.apply(g.VCVTDQ2PS, v))
	})
	g.conversion("narrowBool", "(dst []bool, x []float32)", 1, floatBytes, func(dst, x operand.Mem) {
		g.storeBytes(dst, g.apply(g.VCVTPS2DQ, g.load(x, extent{vectors: 1})))
	})
	g.widening("widenF16", g.loadF16)
	g.widening("widenBF16", g.loadBF16)
	g.narrowing("narrowF16", func(to operand.Mem, x value) {
		const nearestEven = 0
		g.VCVTPS2PH(operand.U8(nearestEven), x[0], to)
	})
	g.narrowing("narrowBF16", func(to operand.Mem, x value) { g.storeHalves(to, g.bitsOfBF16(x)) })
}

// bitsOfBF16 returns the nearest bfloat16, as a signed 16-bit integer.
func (g *generator) bitsOfBF16(x value) value {
	const justUnderHalf, quiet = 0x7fff, 1 << 22
	odd := g.and(g.shiftRight(x, 16), g.bits(1))
	rounded := g.addBits(g.addBits(x, g.bits(justUnderHalf)), odd)
	return g.shiftRight(g.choose(x, unordered, x, g.or(x, g.bits(quiet)), rounded), 16)
}

func (g *generator) loadF16(from operand.Mem) value {
	v := g.newValue(1)
	g.VCVTPH2PS(from, v[0])
	return v
}

func (g *generator) loadBF16(from operand.Mem) value {
	v := g.newValue(1)
	g.VPMOVZXWD(from, v[0])
	return g.shiftLeft(v, 16)
}

func (g *generator) widening(name string, load func(from operand.Mem) value) {
	g.conversion(name, "(dst []float32, x []uint16)", floatBytes, halfBytes, func(dst, x operand.Mem) {
		g.store(dst, extent{vectors: 1}, load(x))
	})
}

func (g *generator) narrowing(name string, store func(to operand.Mem, x value)) {
	g.conversion(name, "(dst []uint16, x []float32)", halfBytes, floatBytes, func(dst, x operand.Mem) {
		store(dst, g.load(x, extent{vectors: 1}))
	})
}

// conversion emits a kernel that converts whole vectors between element sizes.
func (g *generator) conversion(name, signature string, dstBytes, xBytes int, convert func(dst, x operand.Mem)) {
	g.kernel(name, signature, func() {
		const unrolled = 4
		dst, x, left := g.pointer("dst"), g.pointer("x"), g.length("dst")
		for _, elements := range []int{unrolled * g.lanes, g.lanes} {
			g.whileAtLeast(left, elements, elements, func() {
				for i := 0; i < elements; i += g.lanes {
					convert(at(dst).Offset(i*dstBytes), at(x).Offset(i*xBytes))
				}
				g.advance(operand.U32(elements*dstBytes), dst)
				g.advance(operand.U32(elements*xBytes), x)
			})
		}
	})
}

// storeHalves stores lanes that hold signed 16-bit integers in 16 bits each.
func (g *generator) storeHalves(to operand.Mem, x value) {
	if !g.isAVX2() {
		g.VPMOVDW(x[0], to)
		return
	}
	g.VMOVDQU(g.packHalves(x), to)
}

// storeBytes stores lanes that hold signed 8-bit integers in a byte each.
func (g *generator) storeBytes(to operand.Mem, x value) {
	if !g.isAVX2() {
		g.VPMOVDB(x[0], to)
		return
	}
	packed := g.packHalves(x)
	g.VPACKSSWB(packed, packed, packed)
	g.VMOVQ(packed, to)
}

func (g *generator) packHalves(x value) reg.VecVirtual {
	packed := g.XMM()
	g.VEXTRACTI128(operand.U8(1), x[0], packed)
	g.VPACKSSDW(packed, x[0].AsX(), packed)
	return packed
}
