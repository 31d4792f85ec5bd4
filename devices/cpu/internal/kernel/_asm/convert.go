package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const halfBytes = 2

func (m *machine) conversions() {
	m.conversion("widenBool", "(dst []float32, x []bool)", floatBytes, 1, func(dst, x operand.Mem) {
		v := m.newValue(1)
		m.VPMOVZXBD(x, v[0])
		m.store(dst, extent{vectors: 1}, m.apply(m.VCVTDQ2PS, v))
	})
	m.conversion("narrowBool", "(dst []bool, x []float32)", 1, floatBytes, func(dst, x operand.Mem) {
		m.storeBytes(dst, m.apply(m.VCVTPS2DQ, m.load(x, extent{vectors: 1})))
	})
	m.widening("widenF16", m.loadF16)
	m.widening("widenBF16", m.loadBF16)
	m.narrowing("narrowF16", func(to operand.Mem, x value) {
		const nearestEven = 0
		m.VCVTPS2PH(operand.U8(nearestEven), x[0], to)
	})
	m.narrowing("narrowBF16", func(to operand.Mem, x value) { m.storeHalves(to, m.bitsOfBF16(x)) })
}

// bitsOfBF16 returns the nearest bfloat16, as a signed 16-bit integer.
func (m *machine) bitsOfBF16(x value) value {
	const justUnderHalf, quiet = 0x7fff, 1 << 22
	odd := m.and(m.shiftRight(x, 16), m.bits(1))
	rounded := m.addBits(m.addBits(x, m.bits(justUnderHalf)), odd)
	return m.shiftRight(m.choose(x, unordered, x, m.or(x, m.bits(quiet)), rounded), 16)
}

func (m *machine) loadF16(from operand.Mem) value {
	v := m.newValue(1)
	m.VCVTPH2PS(from, v[0])
	return v
}

func (m *machine) loadBF16(from operand.Mem) value {
	v := m.newValue(1)
	m.VPMOVZXWD(from, v[0])
	return m.shiftLeft(v, 16)
}

func (m *machine) widening(name string, load func(from operand.Mem) value) {
	m.conversion(name, "(dst []float32, x []uint16)", floatBytes, halfBytes, func(dst, x operand.Mem) {
		m.store(dst, extent{vectors: 1}, load(x))
	})
}

func (m *machine) narrowing(name string, store func(to operand.Mem, x value)) {
	m.conversion(name, "(dst []uint16, x []float32)", halfBytes, floatBytes, func(dst, x operand.Mem) {
		store(dst, m.load(x, extent{vectors: 1}))
	})
}

// conversion emits a kernel that converts whole vectors between element sizes.
func (m *machine) conversion(name, signature string, dstBytes, xBytes int, convert func(dst, x operand.Mem)) {
	m.kernel(name, signature, func() {
		dst, x := m.pointer("dst"), m.pointer("x")
		m.whileAtLeast(m.length("dst"), m.lanes, m.lanes, func() {
			convert(at(dst), at(x))
			m.advance(operand.U32(m.lanes*dstBytes), dst)
			m.advance(operand.U32(m.lanes*xBytes), x)
		})
	})
}

// storeHalves stores lanes that hold signed 16-bit integers in 16 bits each.
func (m *machine) storeHalves(to operand.Mem, x value) {
	if m.wide() {
		m.VPMOVDW(x[0], to)
		return
	}
	m.VMOVDQU(m.packHalves(x), to)
}

// storeBytes stores lanes that hold signed 8-bit integers in a byte each.
func (m *machine) storeBytes(to operand.Mem, x value) {
	if m.wide() {
		m.VPMOVDB(x[0], to)
		return
	}
	packed := m.packHalves(x)
	m.VPACKSSWB(packed, packed, packed)
	m.VMOVQ(packed, to)
}

func (m *machine) packHalves(x value) reg.VecVirtual {
	packed := m.XMM()
	m.VEXTRACTI128(operand.U8(1), x[0], packed)
	m.VPACKSSDW(packed, x[0].AsX(), packed)
	return packed
}
