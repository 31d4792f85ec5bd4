package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

const (
	signBit      = 1 << 31
	mantissaBits = 23
	exponentBias = 127

	smallestNormal = 0x1p-126
)

func (m *machine) add(x, y value) value { return m.apply(m.byPrecision(m.VADDPS, m.VADDPD), x, y) }
func (m *machine) sub(x, y value) value { return m.apply(m.byPrecision(m.VSUBPS, m.VSUBPD), x, y) }
func (m *machine) mul(x, y value) value { return m.apply(m.byPrecision(m.VMULPS, m.VMULPD), x, y) }
func (m *machine) div(x, y value) value { return m.apply(m.byPrecision(m.VDIVPS, m.VDIVPD), x, y) }
func (m *machine) and(x, y value) value { return m.apply(m.VANDPS, x, y) }
func (m *machine) or(x, y value) value  { return m.apply(m.VORPS, x, y) }
func (m *machine) sqrt(x value) value   { return m.apply(m.VSQRTPS, x) }
func (m *machine) neg(x value) value    { return m.apply(m.VXORPS, x, m.bits(signBit)) }
func (m *machine) abs(x value) value    { return m.and(x, m.bits(signBit-1)) }

// signed sets the sign bit of y where that of x is set. It may overwrite y.
func (m *machine) signed(y, x value) value {
	if m.wide() {
		const firstOrBothOthers = 0xf8 // the truth table of a | b&c
		return m.into(y, withImmediate(m.VPTERNLOGD, firstOrBothOthers), x, m.bits(signBit))
	}
	return m.or(y, m.and(x, m.bits(signBit)))
}

// fma is x*y + z, rounded once.
func (m *machine) fma(x, y, z value) value {
	result := m.assign(m.newValue(widest(x, y, z)), z)
	return m.into(result, m.byPrecision(m.VFMADD231PS, m.VFMADD231PD), x, y)
}

// fnma is z - x*y, rounded once.
func (m *machine) fnma(x, y, z value) value {
	result := m.assign(m.newValue(widest(x, y, z)), z)
	return m.into(result, m.byPrecision(m.VFNMADD231PS, m.VFNMADD231PD), x, y)
}

// atLeast and atMost clamp x, and keep it if it is NaN.

func (m *machine) atLeast(x value, low float64) value { return m.apply(m.VMAXPS, m.number(low), x) }
func (m *machine) atMost(x value, high float64) value { return m.apply(m.VMINPS, m.number(high), x) }

// minimum is Go's min: NaN wins, and -0 is less than 0. In both cases the instruction just returns its second
// operand. So it runs in both orders, and an OR of the results keeps the NaN or the sign bit.
func (m *machine) minimum(x, y value) value {
	return m.or(m.apply(m.VMINPS, x, y), m.apply(m.VMINPS, y, x))
}

// maximum is Go's max. An AND of both orders makes 0 beat -0, but may lose a NaN, which is put back.
func (m *machine) maximum(x, y value) value {
	ordered := m.and(m.apply(m.VMAXPS, x, y), m.apply(m.VMAXPS, y, x))
	return m.choose(x, unordered, y, m.number(math.NaN()), ordered)
}

// A relation is a comparison predicate of VCMPPS.
type relation uint8

const (
	equal     relation = 0x00
	unordered relation = 0x03
	notEqual  relation = 0x04
	less      relation = 0x11
	lessEqual relation = 0x12
)

// choose is yes where x is in the relation to y, and no elsewhere.
func (m *machine) choose(x value, is relation, y, yes, no value) value {
	var result value
	for i := range widest(x, y, yes, no) {
		mask := m.newMask()
		m.VCMPPS(operand.U8(is), y.vector(i), x.vector(i), mask)
		result = append(result, m.blend(mask, yes.vector(i), no.vector(i))...)
	}
	return result
}

// A rounding is a mode of VROUNDPS that raises no exception.
type rounding uint8

const (
	toEven rounding = 8 + iota
	down
	up
)

func (m *machine) round(x value, mode rounding) value {
	if m.wide() {
		return m.apply(withImmediate(m.VRNDSCALEPS, int(mode)), x)
	}
	return m.apply(func(ops ...operand.Op) { m.VROUNDPS(operand.U8(mode), ops[0], ops[1]) }, x)
}

// These treat the lanes as integers.

func (m *machine) addBits(x, y value) value        { return m.apply(m.VPADDD, x, y) }
func (m *machine) subBits(x, y value) value        { return m.apply(m.VPSUBD, x, y) }
func (m *machine) shiftLeft(x value, n int) value  { return m.apply(withImmediate(m.VPSLLD, n), x) }
func (m *machine) shiftRight(x value, n int) value { return m.apply(withImmediate(m.VPSRAD, n), x) }

// ldexp is x·2ⁿ for a whole number n with |n| <= 252, rounded once.
func (m *machine) ldexp(x, n value) value {
	if m.wide() {
		return m.apply(m.VSCALEFPS, x, n)
	}
	// 2ⁿ may be no float32, so it is applied in two halves.
	biased := m.addBits(m.apply(m.VCVTPS2DQ, n), m.bits(2*exponentBias))
	half := m.shiftRight(biased, 1)
	x = m.mul(x, m.shiftLeft(half, mantissaBits))
	return m.mul(x, m.shiftLeft(m.subBits(biased, half), mantissaBits))
}

// unzipQuads deinterleaves groups of four lanes: from the groups [a b] and [c d] it gives [a c] and [b d].
func (m *machine) unzipQuads(x, y value) (even, odd value) {
	if m.wide() {
		return m.apply(withImmediate(m.VSHUFF32X4, 0x88), x, y), m.apply(withImmediate(m.VSHUFF32X4, 0xdd), x, y)
	}
	permute := func(ops ...operand.Op) { m.VPERM2F128(ops[0], ops[1], ops[2], ops[3]) }
	return m.apply(withImmediate(permute, 0x20), x, y), m.apply(withImmediate(permute, 0x31), x, y)
}

// unzipLanes does the same with the single lanes of each group of four.
func (m *machine) unzipLanes(x, y value) (even, odd value) {
	return m.apply(withImmediate(m.VSHUFPS, 0x88), x, y), m.apply(withImmediate(m.VSHUFPS, 0xdd), x, y)
}

// fold is a horizontal reduction: it combines all the lanes of x into the first lane of one vector.
func (m *machine) fold(x value, combine func(x, y value) value) value {
	for len(x) > 1 {
		x = combine(x[:len(x)/2], x[len(x)/2:])
	}
	for lanes := m.lanes; lanes > 4; lanes /= 2 {
		x = combine(m.unzipQuads(x, x))
	}
	for range 2 {
		x = combine(m.unzipLanes(x, x))
	}
	return x
}
