package main

import "math"

// No instruction divides vectors of integers. But a float64 quotient of two integers below 2⁵³ never rounds
// across a whole number, so rounding it down or towards zero gives theirs.

// integerDivisions give what package op does for a divisor of 0.
func (g *generator) integerDivisions(d dtype) []typedKernel {
	division := func(op string, f func(x, y value) value, byZero func(x value) value) typedKernel {
		divide := func(x, y value) value {
			x, y = g.smallToDouble(x), g.smallToDouble(y)
			return g.smallToInteger(g.choose(y, equal, g.zeros(1), byZero(x), f(x, y)))
		}
		k := typedKernel{op: op, args: []dtype{d, d}, result: d, formula: binary(divide), double: true}
		if d.bytes == doubleBytes {
			k.declines = binary(func(x, y value) value { return g.or(g.beyondSmall(d, x), g.beyondSmall(d, y)) })
		}
		return k
	}
	quotient := func(mode rounding) func(x, y value) value {
		return func(x, y value) value { return g.round(g.div(x, y), mode) }
	}
	remainder := func(mode rounding) func(x, y value) value {
		return func(x, y value) value { return g.fnma(quotient(mode)(x, y), y, x) }
	}
	minusOne := func(value) value { return g.number(-1) }
	flooredByZero := minusOne
	if d.signed {
		flooredByZero = func(x value) value { return g.choose(x, equal, g.zeros(1), g.number(-1), g.number(-2)) }
	}
	return []typedKernel{
		division("div", quotient(towardZero), minusOne),
		division("floor_div", quotient(down), flooredByZero),
		division("rem", remainder(towardZero), func(x value) value { return x }),
		division("mod", remainder(down), func(value) value { return g.zeros(1) }),
	}
}

// divideWords is the kernel of package kernel's Divisor.
func (g *generator) divideWords() {
	g.mapping("divideWords", "x", "multiplier shift mask factor", func(v []value) value {
		x, multiplier, shift, mask, factor := v[0], v[1], v[2], v[3], v[4]
		flip := g.shiftRight(x, 31)
		doubled := g.shiftLeft(g.xor(x, flip), 1)
		quotient := g.xor(g.apply(g.VPSRLVD, g.highProduct(doubled, multiplier), shift), flip)
		return g.addBits(g.and(x, mask), g.mulBits(quotient, factor))
	})
}

// highProduct is the upper half of the product of unsigned 32-bit lanes. Y is the same in all of them. The instruction
// multiplies only the even lanes, so the odd ones are moved there.
func (g *generator) highProduct(x, y value) value {
	down := withImmediate(g.VPSRLQ, 32)
	even := g.apply(down, g.apply(g.VPMULUDQ, x, y))
	odd := g.apply(down, g.apply(g.VPMULUDQ, g.apply(down, x), y))
	return g.or(even, g.apply(withImmediate(g.VPSLLQ, 32), odd))
}

// truncatedRemainder is C's fmod in float64 lanes, and exact. It declines a huge quotient.
func (g *generator) truncatedRemainder(x, y value) value {
	const hugeQuotient = 0x1p40
	dividend, divisor := g.abs(x), g.abs(y)
	quotient := g.round(g.div(dividend, divisor), down)
	r := g.fnma(quotient, divisor, dividend)
	r = g.choose(r, less, g.zeros(1), g.add(r, divisor), r) // The division had rounded up to a whole number.
	return g.onlyBelow(quotient, hugeQuotient, g.withSignOf(r, x))
}

// chooseIfOpposed is yes where r is not zero and its sign is not that of y, and no elsewhere.
func (g *generator) chooseIfOpposed(r, y, yes, no value) value {
	return g.choose(g.xor(r, g.and(y, g.signBits())), less, g.zeros(1), yes, no)
}

func (g *generator) flooredRemainder(x, y value) value {
	r := g.truncatedRemainder(x, y)
	return g.chooseIfOpposed(r, y, g.add(r, y), r)
}

func (g *generator) flooredQuotient(x, y value) value {
	r := g.truncatedRemainder(x, y)
	truncated := g.round(g.div(g.sub(x, r), y), toEven)
	return g.chooseIfOpposed(r, y, g.sub(truncated, g.number(1)), truncated)
}

// onlyBelow is result where x < limit, and elsewhere the NaN that declines it.
func (g *generator) onlyBelow(x value, limit float64, result value) value {
	return g.choose(x, less, g.number(limit), result, g.number(math.NaN()))
}
