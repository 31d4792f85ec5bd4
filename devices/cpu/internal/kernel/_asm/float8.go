package main

import "math"

// A float8 is the layout of an 8-bit float, as package tensor's table of dtypes gives it.
type float8 struct {
	dtype
	mantissa int
	// overflow is the magnitude after the largest finite one, and nan that of a quiet NaN. They are the same
	// where there is no infinity.
	overflow, nan uint32
}

var float8s = []float8{
	{dtype{name: "f8e4m3", bytes: 1}, 3, 0x7f, 0x7f},
	{dtype{name: "f8e5m2", bytes: 1}, 2, 0x7c, 0x7e},
}

func (f float8) bias() int { return 1<<(7-f.mantissa-1) - 1 }

// smallest is the least subnormal number.
func (f float8) smallest() float64 { return math.Ldexp(1, 1-f.bias()-f.mantissa) }

func (g *generator) float8Kernels() (kernels []typedKernel) {
	for _, f := range float8s {
		narrow := func(x value) value { return g.toFloat8(f, x) }
		widen := func(x value) value { return g.fromFloat8(f, x) }
		kernels = append(kernels,
			typedKernel{op: "to_" + f.name, args: []dtype{f32}, result: f.dtype, formula: unary(narrow)},
			typedKernel{op: "to_f32", args: []dtype{f.dtype}, result: f32, formula: unary(widen)})
	}
	return kernels
}

// toFloat8 rounds to nearest, and ties to even.
func (g *generator) toFloat8(f float8, x value) value {
	a, dropped := g.abs(x), mantissaBits-f.mantissa
	// Adding just under a half, and the last bit that stays, rounds ties to even.
	lastBit := g.and(g.shiftInZeros(a, dropped), g.bits(1))
	rounded := g.shiftInZeros(g.addBits(g.addBits(a, g.bits(1<<(dropped-1)-1)), lastBit), dropped)
	normal := g.subBits(rounded, g.bits(uint32(exponentBias-f.bias())<<f.mantissa))
	subnormal := g.apply(g.VCVTPS2DQ, g.mul(a, g.number(1/f.smallest())))

	magnitude := g.choose(a, less, g.number(math.Ldexp(f.smallest(), f.mantissa)), subnormal, normal)
	magnitude = g.apply(g.VPMINUD, magnitude, g.bits(f.overflow))
	magnitude = g.choose(x, unordered, x, g.bits(f.nan), magnitude)
	return g.or(magnitude, g.shiftInZeros(g.and(x, g.signBits()), 24))
}

func (g *generator) fromFloat8(f float8, bits value) value {
	magnitude := g.and(bits, g.bits(0x7f))
	rebias := g.bits(uint32(exponentBias-f.bias()) << mantissaBits)
	normal := g.addBits(g.shiftLeft(magnitude, mantissaBits-f.mantissa), rebias)
	subnormal := g.mul(g.apply(g.VCVTDQ2PS, magnitude), g.number(f.smallest()))

	a := g.chooseIfLess(f.dtype, magnitude, g.bits(1<<f.mantissa), subnormal, normal)
	a = g.chooseIfLess(f.dtype, magnitude, g.bits(f.overflow), a, g.number(math.NaN()))
	if f.overflow != f.nan {
		a = g.chooseIfSame(magnitude, g.bits(f.overflow), g.number(math.Inf(1)), a)
	}
	return g.withSignOf(a, g.shiftLeft(bits, 24))
}
