package main

import (
	"math"
	"slices"
)

// An integer is small if its magnitude is below 2^smallBits. Added to roundingBias, it lies in the mantissa.
const smallBits = 51

func (g *generator) castKernels() (kernels []typedKernel) {
	dtypes := slices.Concat([]dtype{boolean}, integers, []dtype{f32, f64})
	for _, from := range dtypes {
		for _, to := range dtypes {
			if from != to {
				kernels = append(kernels, g.cast(from, to))
			}
		}
		toOdd := func(x value) value { return g.roundToOdd(g.toDouble(from, x)) }
		if from != f32 && from.bytes >= floatBytes {
			kernels = append(kernels, typedKernel{
				op: "to_odd_f32", args: []dtype{from}, result: f32, formula: unary(toOdd), double: true,
			})
		}
	}
	return kernels
}

// cast converts as package tensor does: integers wrap around, and floats saturate.
func (g *generator) cast(from, to dtype) typedKernel {
	k := typedKernel{op: "to_" + to.name, args: []dtype{from}, result: to, formula: first}
	fitsI32 := from.bytes < 4 || from.name == "i32"
	switch {
	case to == boolean && from.float:
		k.formula = unary(func(x value) value { return g.choose(x, notEqual, g.zeros(1), g.laneBits(1), g.zeros(1)) })
	case to == boolean:
		k.formula = unary(func(x value) value { return g.chooseIfSame(x, g.zeros(1), g.zeros(1), g.laneBits(1)) })
		k.signless = true
	case to == f32 && fitsI32:
		k.formula = unary(func(x value) value { return g.apply(g.VCVTDQ2PS, x) })
	case to.float:
		k.formula = unary(func(x value) value { return g.toDouble(from, x) })
		k.double = true
	case from.float:
		k.formula = unary(func(x value) value { return g.saturate(to, x) })
		k.double = true
		if to.bytes == doubleBytes {
			k.declines = unary(func(x value) value {
				return g.choose(g.number(1<<smallBits), lessEqual, g.abs(x), g.allOnes(), g.zeros(1))
			})
		}
	default: // The load and the store do it all.
		k.signless = to.bytes <= from.bytes
	}
	return k
}

// saturate truncates float64s to the range of an integer dtype. NaN gives 0.
func (g *generator) saturate(to dtype, x value) value {
	count := math.Ldexp(1, 8*to.bytes)
	low, high := 0.0, count-1
	if to.signed {
		low, high = -count/2, count/2-1
	}
	x = g.choose(x, unordered, x, g.zeros(1), x)
	return g.smallToInteger(g.round(g.atMost(g.atLeast(x, low), high), towardZero))
}

// toDouble converts 64-bit lanes that were loaded from dtype d.
func (g *generator) toDouble(d dtype, x value) value {
	switch {
	case d.float:
		return x
	case d.bytes < doubleBytes:
		return g.smallToDouble(x)
	}
	// Each half goes into the mantissa of a power of two, which is taken away. Only the last sum rounds.
	offset := 0x1p84 + 0x1p52
	if d.signed {
		x = g.xor(x, g.signBits())
		offset += 0x1p63
	}
	high := g.or(g.shiftInZeros(x, 32), g.number(0x1p84))
	low := g.or(g.and(x, g.laneBits(math.MaxUint32)), g.number(0x1p52))
	return g.add(g.sub(high, g.number(offset)), low)
}

func (g *generator) smallToDouble(x value) value {
	bias := g.number(roundingBias)
	return g.sub(g.addBits(x, bias), bias)
}

func (g *generator) smallToInteger(whole value) value {
	bias := g.number(roundingBias)
	return g.subBits(g.add(whole, bias), bias)
}

// beyondSmall is nonzero where a 64-bit integer, or a quotient of it, may not be small.
func (g *generator) beyondSmall(d dtype, x value) value {
	if d.signed {
		x = g.addBits(x, g.laneBits(1<<(smallBits-1)))
	}
	return g.shiftInZeros(x, smallBits)
}

// roundToOdd cuts a float64 to the precision of float32, and sets the last bit if anything was lost. Rounding
// that to a narrower float is then the same as rounding x itself.
func (g *generator) roundToOdd(x value) value {
	const lostBits = 1<<(doubleMantissaBits-mantissaBits) - 1
	carried := g.addBits(g.and(x, g.laneBits(lostBits)), g.laneBits(lostBits))
	normal := g.and(g.or(x, carried), g.laneBits(math.MaxUint64-lostBits))

	// A subnormal float32 has fewer bits. Its last is half of this unit.
	const unit = 0x1p-148
	units := g.mul(g.atMost(g.abs(x), smallestNormal), g.number(1/unit))
	evenAbove, evenBelow := g.round(units, up), g.round(units, down)
	subnormal := g.withSignOf(g.mul(g.add(evenAbove, evenBelow), g.number(unit/2)), x)
	return g.choose(g.abs(x), less, g.number(smallestNormal), subnormal, normal)
}
