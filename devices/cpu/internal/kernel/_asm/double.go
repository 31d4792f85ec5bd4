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
func (m *machine) inDoubles(f formula, args ...value) (result value) {
	for i := range widest(args...) {
		var halves [2]value
		for half := range halves {
			var wide []value
			for _, arg := range args {
				wide = append(wide, m.widenHalf(value{arg.vector(i)}, half))
			}
			m.double = true
			halves[half] = f(wide)
			m.double = false
			m.narrowInPlace(halves[half])
		}
		result = append(result, m.joinHalves(halves[0], halves[1])...)
	}
	return result
}

// lowHalf names the first half of a vector.
func (m *machine) lowHalf(x value) operand.Op {
	if m.wide() {
		return x[0].AsY()
	}
	return x[0].AsX()
}

func (m *machine) widenHalf(x value, half int) value {
	wide := m.newValue(1)
	if half == 1 {
		if m.wide() {
			m.VEXTRACTF32X8(operand.U8(1), x[0], m.lowHalf(wide))
		} else {
			m.VEXTRACTF128(operand.U8(1), x[0], m.lowHalf(wide))
		}
		x = wide
	}
	m.VCVTPS2PD(m.lowHalf(x), wide[0])
	return wide
}

func (m *machine) narrowInPlace(x value) {
	if m.wide() {
		m.VCVTPD2PS(x[0], m.lowHalf(x))
	} else {
		m.VCVTPD2PSY(x[0], m.lowHalf(x))
	}
}

func (m *machine) joinHalves(low, high value) value {
	if m.wide() {
		m.VINSERTF32X8(operand.U8(1), m.lowHalf(high), low[0], low[0])
	} else {
		m.VINSERTF128(operand.U8(1), m.lowHalf(high), low[0], low[0])
	}
	return low
}

// each applies f to one vector of x at a time.
func each(x value, f func(i int, x value) value) (result value) {
	for i := range x {
		result = append(result, f(i, x[i:i+1])...)
	}
	return result
}

// shiftedSine is sin(x + phase·π), so a phase of ½ gives the cosine. It takes out the nearest multiple n of π, as
// sin(r + n·π) = ±sin r, and computes sin r as r·polynomial(r²). π is in two parts (Cody and Waite).
func (m *machine) shiftedSine(x value, phase float64) value {
	const limit, piHigh = 1 << 24, 0x1.921fb54442d18p1
	sinc := fit(func(s float64) float64 { return math.Sin(math.Sqrt(s)) / math.Sqrt(s) }, 0, math.Pi*math.Pi/4, 6)
	return each(x, func(_ int, x value) value {
		sine := m.inDoubles(func(v []value) value {
			angle := v[0]
			multiples := m.fma(angle, m.number(1/math.Pi), m.number(phase))
			biased := m.add(multiples, m.number(roundingBias))
			n := m.sub(m.sub(biased, m.number(roundingBias)), m.number(phase))
			r := m.fnma(n, m.number(math.Pi-piHigh), m.fnma(n, m.number(piHigh), angle))
			signIfOdd := m.apply(withImmediate(m.VPSLLQ, 63), biased)
			sineOfR := m.mul(r, m.polynomial(m.mul(r, r), sinc))
			return m.apply(m.VXORPS, sineOfR, signIfOdd)
		}, x)
		return m.choose(m.abs(x), less, m.number(limit), sine, m.number(math.NaN()))
	})
}

// pow is 2^(y·log₂|x|), with the sign that a negative x gives.
func (m *machine) pow(x, y value) value {
	nan := math.NaN()
	return each(x, func(i int, x value) value {
		y, magnitude := y[i:i+1], m.abs(x)
		n, f := m.splitExponent(magnitude)
		power := m.inDoubles(func(v []value) value {
			n, f, y := v[0], v[1], v[2]
			log2 := m.add(n, m.log2OfOnePlus(f))
			return m.exp2(m.mul(y, log2))
		}, n, f, y)

		// A negative x has a negative power if y is odd, and none unless y is whole.
		half := m.mul(y, m.number(0.5))
		byParity := m.choose(half, equal, m.round(half, toEven), power, m.neg(power))
		zero := m.zeros(1)
		ofNegative := m.choose(y, equal, m.round(y, toEven), byParity, m.number(nan))
		power = m.choose(x, less, zero, ofNegative, power)

		// Left to package math are an x that is zero or subnormal, and an x or y that is not finite.
		power = m.choose(magnitude, less, m.number(smallestNormal), m.number(nan), power)
		return m.choose(m.add(magnitude, m.abs(y)), less, m.number(math.Inf(1)), power, m.number(nan))
	})
}

// log2OfOnePlus takes the f of splitExponent, and uses log(1+f) = 2·atanh(f/(2+f)).
func (m *machine) log2OfOnePlus(f value) value {
	const largest = (math.Sqrt2 - 1) / (math.Sqrt2 + 1)
	exactRatio := func(z float64) float64 { return 2 * math.Log2E * math.Atanh(math.Sqrt(z)) / math.Sqrt(z) }
	ratio := fit(exactRatio, 0, largest*largest, 5)
	s := m.div(f, m.add(f, m.number(2)))
	return m.mul(s, m.polynomial(m.mul(s, s), ratio))
}

// exp2 is 2ˣ, for x clamped to beyond the range of float32. The whole part of x is added to the exponent bits.
func (m *machine) exp2(x value) value {
	const limit, doubleMantissaBits = 200, 52
	x = m.apply(m.VMINPD, m.apply(m.VMAXPD, x, m.number(-limit)), m.number(limit))
	biased := m.add(x, m.number(roundingBias))
	whole := m.sub(biased, m.number(roundingBias))
	powerOfFraction := m.polynomial(m.sub(x, whole), fit(math.Exp2, -0.5, 0.5, 8))
	exponentBits := m.apply(withImmediate(m.VPSLLQ, doubleMantissaBits), biased)
	return m.apply(m.VPADDQ, powerOfFraction, exponentBits)
}
