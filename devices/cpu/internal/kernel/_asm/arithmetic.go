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

func (g *generator) add(x, y value) value { return g.apply(g.byPrecision(g.VADDPS, g.VADDPD), x, y) }
func (g *generator) sub(x, y value) value { return g.apply(g.byPrecision(g.VSUBPS, g.VSUBPD), x, y) }
func (g *generator) mul(x, y value) value { return g.apply(g.byPrecision(g.VMULPS, g.VMULPD), x, y) }
func (g *generator) div(x, y value) value { return g.apply(g.byPrecision(g.VDIVPS, g.VDIVPD), x, y) }
func (g *generator) and(x, y value) value { return g.apply(g.VANDPS, x, y) }
func (g *generator) or(x, y value) value  { return g.apply(g.VORPS, x, y) }
func (g *generator) xor(x, y value) value { return g.apply(g.VXORPS, x, y) }
func (g *generator) sqrt(x value) value   { return g.apply(g.byPrecision(g.VSQRTPS, g.VSQRTPD), x) }
func (g *generator) neg(x value) value    { return g.xor(x, g.signBits()) }
func (g *generator) abs(x value) value    { return g.apply(g.VANDNPS, g.signBits(), x) }

// withSignOf sets the sign bit of y where that of x is set. It may overwrite y.
func (g *generator) withSignOf(y, x value) value {
	if g.isAVX512() {
		const firstOrBothOthers = 0xf8 // the truth table of a | b&c
		return g.into(y, withImmediate(g.VPTERNLOGD, firstOrBothOthers), x, g.signBits())
	}
	return g.or(y, g.and(x, g.signBits()))
}

// fma is x*y + z, rounded once.
func (g *generator) fma(x, y, z value) value {
	result := g.assign(g.newValue(widest(x, y, z)), z)
	return g.into(result, g.byPrecision(g.VFMADD231PS, g.VFMADD231PD), x, y)
}

// fnma is z - x*y, rounded once.
func (g *generator) fnma(x, y, z value) value {
	result := g.assign(g.newValue(widest(x, y, z)), z)
	return g.into(result, g.byPrecision(g.VFNMADD231PS, g.VFNMADD231PD), x, y)
}

// rawMax and rawMin are the instructions, which give y if either is NaN or both are zero.

func (g *generator) rawMax(x, y value) value { return g.apply(g.byPrecision(g.VMAXPS, g.VMAXPD), x, y) }
func (g *generator) rawMin(x, y value) value { return g.apply(g.byPrecision(g.VMINPS, g.VMINPD), x, y) }

// atLeast and atMost clamp x, and keep it if it is NaN.

func (g *generator) atLeast(x value, low float64) value { return g.rawMax(g.number(low), x) }
func (g *generator) atMost(x value, high float64) value { return g.rawMin(g.number(high), x) }

// minimum is Go's min: NaN wins, and -0 is less than 0. In both cases the instruction just returns its second
// operand. So it runs in both orders, and an OR of the results keeps the NaN or the sign bit.
func (g *generator) minimum(x, y value) value {
	return g.or(g.rawMin(x, y), g.rawMin(y, x))
}

// maximum is Go's max. An AND of both orders makes 0 beat -0, but may lose a NaN, which is put back.
func (g *generator) maximum(x, y value) value {
	ordered := g.and(g.rawMax(x, y), g.rawMax(y, x))
	return g.choose(x, unordered, y, g.number(math.NaN()), ordered)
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
func (g *generator) choose(x value, is relation, y, yes, no value) value {
	return g.chooseBy(withImmediate(g.byPrecision(g.VCMPPS, g.VCMPPD), int(is)), x, y, yes, no)
}

// chooseBy is yes where a comparison of x with y holds, and no elsewhere.
func (g *generator) chooseBy(compare instruction, x, y, yes, no value) value {
	result := g.newValue(widest(x, y, yes, no))
	for i := range result {
		holds := g.newMask()
		compare(y.vector(i), x.vector(i), holds)
		if g.isAVX512() {
			g.VMOVAPS(no.vector(i), result[i])
			g.byPrecision(g.VMOVAPS, g.VMOVAPD)(yes.vector(i), holds, result[i])
		} else {
			g.VBLENDVPS(holds, yes.vector(i), no.vector(i), result[i])
		}
	}
	return result
}

// A rounding is a mode of VROUNDPS that raises no exception.
type rounding uint8

const (
	toEven rounding = 8 + iota
	down
	up
	towardZero
)

func (g *generator) round(x value, mode rounding) value {
	if g.isAVX512() {
		return g.apply(withImmediate(g.byPrecision(g.VRNDSCALEPS, g.VRNDSCALEPD), int(mode)), x)
	}
	round := g.VROUNDPS
	if g.double {
		round = g.VROUNDPD
	}
	return g.apply(func(ops ...operand.Op) { round(operand.U8(mode), ops[0], ops[1]) }, x)
}

// These treat the lanes as integers.

func (g *generator) addBits(x, y value) value {
	return g.apply(g.byPrecision(g.VPADDD, g.VPADDQ), x, y)
}
func (g *generator) subBits(x, y value) value {
	return g.apply(g.byPrecision(g.VPSUBD, g.VPSUBQ), x, y)
}

func (g *generator) shiftLeft(x value, n int) value {
	return g.apply(withImmediate(g.byPrecision(g.VPSLLD, g.VPSLLQ), n), x)
}

// shiftRight keeps the sign, and is for 32-bit lanes.
func (g *generator) shiftRight(x value, n int) value { return g.apply(withImmediate(g.VPSRAD, n), x) }

// ldexp is x·2ⁿ for a whole number n with |n| <= 252, rounded once.
func (g *generator) ldexp(x, n value) value {
	if g.isAVX512() {
		return g.apply(g.VSCALEFPS, x, n)
	}
	// 2ⁿ may be no float32, so it is applied in two halves.
	biased := g.addBits(g.apply(g.VCVTPS2DQ, n), g.bits(2*exponentBias))
	half := g.shiftRight(biased, 1)
	x = g.mul(x, g.shiftLeft(half, mantissaBits))
	return g.mul(x, g.shiftLeft(g.subBits(biased, half), mantissaBits))
}

// unzipQuads deinterleaves groups of four lanes: from the groups [a b] and [c d] it gives [a c] and [b d].
func (g *generator) unzipQuads(x, y value) (even, odd value) {
	if g.isAVX512() {
		return g.apply(withImmediate(g.VSHUFF32X4, 0x88), x, y), g.apply(withImmediate(g.VSHUFF32X4, 0xdd), x, y)
	}
	permute := func(ops ...operand.Op) { g.VPERM2F128(ops[0], ops[1], ops[2], ops[3]) }
	return g.apply(withImmediate(permute, 0x20), x, y), g.apply(withImmediate(permute, 0x31), x, y)
}

// These make VSHUFPS pick lanes 0 and 2 of each source, or lanes 1 and 3.
const evenLanes, oddLanes = 0x88, 0xdd

// unzipLanes does the same with the single lanes of each group of four.
func (g *generator) unzipLanes(x, y value) (even, odd value) {
	return g.apply(withImmediate(g.VSHUFPS, evenLanes), x, y), g.apply(withImmediate(g.VSHUFPS, oddLanes), x, y)
}

// reduceLanes is a horizontal reduction: it combines all the lanes of x into the first lane of one vector.
func (g *generator) reduceLanes(x value, combine func(x, y value) value) value {
	for len(x) > 1 {
		x = combine(x[:len(x)/2], x[len(x)/2:])
	}
	for lanes := g.lanes; lanes > 4; lanes /= 2 {
		x = combine(g.unzipQuads(x, x))
	}
	if g.double {
		return combine(g.unzipDoubles(x, x))
	}
	for range 2 {
		x = combine(g.unzipLanes(x, x))
	}
	return x
}
