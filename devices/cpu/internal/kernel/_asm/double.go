package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// Sine, cosine and pow need more than float32's precision on the way, so they work in float64. They give
// NaN for huge or special arguments, which package kernel then computes again with package math.

// roundingBias is so large that adding it rounds a float64 to a whole number, which ends up in the lowest bits.
const roundingBias = 0x1.8p52

// inDoubles applies f to half a vector at a time, which AVX2 has registers for.
func (g *generator) inDoubles(f formula, args ...value) (result value) {
	for i := range widest(args...) {
		var halves [2]value
		for half := range halves {
			var wide []value
			for _, arg := range args {
				wide = append(wide, g.widenHalf(value{arg.vector(i)}, half))
			}
			g.double = true
			halves[half] = f(wide)
			g.double = false
			g.narrowInPlace(halves[half])
		}
		result = append(result, g.joinHalves(halves[0], halves[1])...)
	}
	return result
}

// lowHalf names the first half of a vector. NEON's has no name, so there the instruction must take only half.
func (g *generator) lowHalf(x value) operand.Op {
	if g.isAVX512() {
		return x[0].AsY()
	}
	return x[0].AsX()
}

func (g *generator) storeLowHalf(to operand.Mem, x value) {
	if g.isNEON() {
		g.VMOVQ(x[0], to)
	} else {
		g.VMOVUPS(g.lowHalf(x), to)
	}
}

func (g *generator) widenHalf(x value, half int) value {
	wide := g.newValue(1)
	if half == 1 {
		switch {
		case g.isAVX512():
			g.VEXTRACTF32X8(operand.U8(1), x[0], g.lowHalf(wide))
		case g.isAVX2():
			g.VEXTRACTF128(operand.U8(1), x[0], g.lowHalf(wide))
		default:
			g.into(wide, g.VUNPCKHPD, x, x)
		}
		x = wide
	}
	g.VCVTPS2PD(g.lowHalf(x), wide[0])
	return wide
}

func (g *generator) narrowInPlace(x value) {
	switch {
	case g.isAVX512():
		g.VCVTPD2PS(x[0], g.lowHalf(x))
	case g.isAVX2():
		g.VCVTPD2PSY(x[0], g.lowHalf(x))
	default:
		g.VCVTPD2PSX(x[0], g.lowHalf(x))
	}
}

func (g *generator) joinHalves(low, high value) value {
	switch {
	case g.isAVX512():
		g.VINSERTF32X8(operand.U8(1), g.lowHalf(high), low[0], low[0])
	case g.isAVX2():
		g.VINSERTF128(operand.U8(1), g.lowHalf(high), low[0], low[0])
	default:
		g.into(low, g.VUNPCKLPD, low, high)
	}
	return low
}

// byVector applies f to one vector of x at a time.
func byVector(x value, f func(i int, x value) value) (result value) {
	for i := range x {
		result = append(result, f(i, x[i:i+1])...)
	}
	return result
}

// shiftedSine is sin(x + phase·π), so a phase of ½ gives the cosine. It takes out the nearest multiple n of π, as
// sin(r + n·π) = ±sin r, and computes sin r as r·polynomial(r²). π is in two parts (Cody and Waite).
func (g *generator) shiftedSine(x value, phase float64) value {
	const limit, piHigh = 1 << 24, 0x1.921fb54442d18p1
	sinc := fit(func(s float64) float64 { return math.Sin(math.Sqrt(s)) / math.Sqrt(s) }, 0, math.Pi*math.Pi/4, 6)
	return byVector(x, func(_ int, x value) value {
		sine := g.inDoubles(func(v []value) value {
			angle := v[0]
			multiples := g.fma(angle, g.number(1/math.Pi), g.number(phase))
			biased := g.add(multiples, g.number(roundingBias))
			n := g.sub(g.sub(biased, g.number(roundingBias)), g.number(phase))
			r := g.fnma(n, g.number(math.Pi-piHigh), g.fnma(n, g.number(piHigh), angle))
			signIfOdd := g.apply(withImmediate(g.VPSLLQ, 63), biased)
			sineOfR := g.mul(r, g.polynomial(g.mul(r, r), sinc))
			return g.apply(g.VXORPS, sineOfR, signIfOdd)
		}, x)
		return g.choose(g.abs(x), less, g.number(limit), sine, g.number(math.NaN()))
	})
}

// pow is 2^(y·log₂|x|), with the sign that a negative x gives.
func (g *generator) pow(x, y value) value {
	nan := math.NaN()
	return byVector(x, func(i int, x value) value {
		y, magnitude := y[i:i+1], g.abs(x)
		n, f := g.splitExponent(magnitude)
		power := g.inDoubles(func(v []value) value {
			n, f, y := v[0], v[1], v[2]
			log2 := g.add(n, g.log2OfOnePlus(f))
			return g.exp2(g.mul(y, log2))
		}, n, f, y)

		// A negative x has a negative power if y is odd, and none unless y is whole.
		half := g.mul(y, g.number(0.5))
		byParity := g.choose(half, equal, g.round(half, toEven), power, g.neg(power))
		zero := g.zeros(1)
		ofNegative := g.choose(y, equal, g.round(y, toEven), byParity, g.number(nan))
		power = g.choose(x, less, zero, ofNegative, power)

		// Left to package math are an x that is zero or subnormal, and an x or y that is not finite.
		power = g.choose(magnitude, less, g.number(smallestNormal), g.number(nan), power)
		return g.choose(g.add(magnitude, g.abs(y)), less, g.number(math.Inf(1)), power, g.number(nan))
	})
}

// log2OfOnePlus takes the f of splitExponent, and uses log(1+f) = 2·atanh(f/(2+f)).
func (g *generator) log2OfOnePlus(f value) value {
	const largest = (math.Sqrt2 - 1) / (math.Sqrt2 + 1)
	exactRatio := func(z float64) float64 { return 2 * math.Log2E * math.Atanh(math.Sqrt(z)) / math.Sqrt(z) }
	ratio := fit(exactRatio, 0, largest*largest, 5)
	s := g.div(f, g.add(f, g.number(2)))
	return g.mul(s, g.polynomial(g.mul(s, s), ratio))
}

// exp2 is 2ˣ, for x clamped to beyond the range of float32. The whole part of x is added to the exponent bits.
func (g *generator) exp2(x value) value {
	const limit = 200
	x = g.apply(g.VMINPD, g.apply(g.VMAXPD, x, g.number(-limit)), g.number(limit))
	biased := g.add(x, g.number(roundingBias))
	whole := g.sub(biased, g.number(roundingBias))
	powerOfFraction := g.polynomial(g.sub(x, whole), fit(math.Exp2, -0.5, 0.5, 8))
	exponentBits := g.apply(withImmediate(g.VPSLLQ, doubleMantissaBits), biased)
	return g.apply(g.VPADDQ, powerOfFraction, exponentBits)
}
