package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// These functions need more than float32's precision on the way, so they work in float64. They give
// NaN for the rare arguments that they leave to the portable twin.

// rounder is so large that adding it rounds to a whole number, which ends up in the lowest bits.
const rounder = 0x1.8p52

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

// shiftedSine is sin(x + turns·π).
func (m *machine) shiftedSine(x value, turns float64) value {
	const limit, piHigh = 1 << 24, 0x1.921fb54442d18p1
	sinc := fit(func(s float64) float64 { return math.Sin(math.Sqrt(s)) / math.Sqrt(s) }, 0, math.Pi*math.Pi/4, 6)
	return each(x, func(_ int, x value) value {
		sine := m.inDoubles(func(v []value) value {
			whole := m.add(m.fma(v[0], m.number(1/math.Pi), m.number(turns)), m.number(rounder))
			n := m.sub(m.sub(whole, m.number(rounder)), m.number(turns))
			r := m.fnma(n, m.number(math.Pi-piHigh), m.fnma(n, m.number(piHigh), v[0]))
			signOfOdd := m.apply(withImmediate(m.VPSLLQ, 63), whole)
			return m.apply(m.VXORPS, m.mul(r, m.polynomial(m.mul(r, r), sinc)), signOfOdd)
		}, x)
		return m.choose(m.abs(x), less, m.number(limit), sine, m.number(math.NaN()))
	})
}

func (m *machine) pow(x, y value) value {
	return each(x, func(i int, x value) value {
		y, a, nan := y[i:i+1], m.abs(x), math.NaN()
		n, f := m.splitExponent(a)
		power := m.inDoubles(func(v []value) value {
			log2 := m.add(v[0], m.log2OfOnePlus(v[1]))
			return m.exp2(m.mul(v[2], log2))
		}, n, f, y)

		half := m.mul(y, m.number(0.5))
		signed := m.choose(half, equal, m.round(half, toEven), power, m.neg(power))
		power = m.choose(x, less, m.zeros(1), m.choose(y, equal, m.round(y, toEven), signed, m.number(nan)), power)
		power = m.choose(a, less, m.number(smallestNormal), m.number(nan), power)
		return m.choose(m.add(a, m.abs(y)), less, m.number(math.Inf(1)), power, m.number(nan))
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

// exp2 is 2ˣ wherever a float32 can tell.
func (m *machine) exp2(x value) value {
	const limit, doubleMantissaBits = 200, 52
	x = m.apply(m.VMINPD, m.apply(m.VMAXPD, x, m.number(-limit)), m.number(limit))
	whole := m.add(x, m.number(rounder))
	fraction := m.polynomial(m.sub(x, m.sub(whole, m.number(rounder))), fit(math.Exp2, -0.5, 0.5, 8))
	return m.apply(m.VPADDQ, fraction, m.apply(withImmediate(m.VPSLLQ, doubleMantissaBits), whole))
}
