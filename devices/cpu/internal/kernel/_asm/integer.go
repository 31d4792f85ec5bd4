package main

import "math"

func (g *generator) integerKernels() (kernels []typedKernel) {
	for _, d := range integers {
		kernels = append(kernels, g.integerArithmetic(d)...)
		kernels = append(kernels, g.integerComparisons(d)...)
		kernels = append(kernels, g.integerDivisions(d)...)
	}
	return append(kernels, g.boolKernels()...)
}

func (g *generator) integerArithmetic(d dtype) []typedKernel {
	one, two := []dtype{d}, []dtype{d, d}
	packed := func(op string, instruction instruction) typedKernel {
		apply := func(v []value) value { return g.apply(instruction, v...) }
		return typedKernel{op: op, args: two, result: d, formula: apply, packed: true, signless: true}
	}
	unchanged := func(op string) typedKernel {
		return typedKernel{op: op, args: one, result: d, formula: first, packed: true, signless: true}
	}
	abs := func(x value) value { return g.chooseIfLess(d, x, g.zeros(1), g.negBits(x), x) }
	relu := func(x value) value { return g.chooseIfLess(d, x, g.zeros(1), g.zeros(1), x) }
	sign := func(x value) value {
		unlessPositive := g.chooseIfLess(d, x, g.zeros(1), g.allOnes(), x)
		return g.chooseIfLess(d, g.zeros(1), x, g.laneBits(1), unlessPositive)
	}
	not := func(x value) value { return g.xor(x, g.allOnes()) }
	shiftLeft := func(x, y value) value { return g.apply(g.byPrecision(g.VPSLLVD, g.VPSLLVQ), x, y) }
	shiftRight := func(x, y value) value { return g.shiftRightBy(d, x, y) }
	return append(g.integerExtremes(d),
		packed("add", map[int]instruction{1: g.VPADDB, 2: g.VPADDW, 4: g.VPADDD, 8: g.VPADDQ}[d.bytes]),
		packed("sub", map[int]instruction{1: g.VPSUBB, 2: g.VPSUBW, 4: g.VPSUBD, 8: g.VPSUBQ}[d.bytes]),
		packed("bitwise_and", g.VANDPS), packed("bitwise_or", g.VORPS), packed("bitwise_xor", g.VXORPS),
		unchanged("floor"), unchanged("ceil"), unchanged("round"),
		typedKernel{op: "bitwise_not", args: one, result: d, formula: unary(not), packed: true, signless: true},
		typedKernel{op: "mul", args: two, result: d, formula: binary(g.mulBits), signless: true},
		typedKernel{op: "neg", args: one, result: d, formula: unary(g.negBits), signless: true},
		typedKernel{op: "abs", args: one, result: d, formula: unary(abs)},
		typedKernel{op: "relu", args: one, result: d, formula: unary(relu)},
		typedKernel{op: "sign", args: one, result: d, formula: unary(sign)},
		typedKernel{op: "left_shift", args: two, result: d, formula: binary(shiftLeft), signless: true},
		typedKernel{op: "right_shift", args: two, result: d, formula: binary(shiftRight)},
		g.selection(d),
	)
}

func first(args []value) value { return args[0] }

func (g *generator) integerExtremes(d dtype) []typedKernel {
	larger := func(x, y value) value { return g.chooseIfLess(d, x, y, y, x) }
	smaller := func(x, y value) value { return g.chooseIfLess(d, x, y, x, y) }
	native, ok := map[string]struct{ larger, smaller instruction }{
		"i8": {g.VPMAXSB, g.VPMINSB}, "u8": {g.VPMAXUB, g.VPMINUB},
		"i16": {g.VPMAXSW, g.VPMINSW}, "u16": {g.VPMAXUW, g.VPMINUW},
		"i32": {g.VPMAXSD, g.VPMINSD}, "u32": {g.VPMAXUD, g.VPMINUD},
	}[d.name]
	if ok {
		larger = func(x, y value) value { return g.apply(native.larger, x, y) }
		smaller = func(x, y value) value { return g.apply(native.smaller, x, y) }
	}
	return []typedKernel{
		{op: "maximum", args: []dtype{d, d}, result: d, formula: binary(larger), packed: true},
		{op: "minimum", args: []dtype{d, d}, result: d, formula: binary(smaller), packed: true},
	}
}

// selection only moves bits, so one function serves every dtype of a size.
func (g *generator) selection(d dtype) typedKernel {
	pick := func(v []value) value {
		condition, yes, no := v[0], v[1], v[2]
		return g.chooseIfSame(condition, g.zeros(1), no, yes)
	}
	return typedKernel{op: "select", args: []dtype{boolean, d, d}, result: d, formula: pick, signless: true}
}

func (g *generator) integerComparisons(d dtype) []typedKernel {
	eq := func(x, y value) value { return g.chooseIfSame(x, y, g.laneBits(1), g.zeros(1)) }
	ne := func(x, y value) value { return g.chooseIfSame(x, y, g.zeros(1), g.laneBits(1)) }
	lt := func(x, y value) value { return g.chooseIfLess(d, x, y, g.laneBits(1), g.zeros(1)) }
	le := func(x, y value) value { return g.chooseIfLess(d, y, x, g.zeros(1), g.laneBits(1)) }
	args := []dtype{d, d}
	return []typedKernel{
		{op: "eq", args: args, result: boolean, formula: binary(eq), signless: true},
		{op: "ne", args: args, result: boolean, formula: binary(ne), signless: true},
		{op: "lt", args: args, result: boolean, formula: binary(lt)},
		{op: "le", args: args, result: boolean, formula: binary(le)},
	}
}

// boolKernels work on bytes that are 0 or 1.
func (g *generator) boolKernels() (kernels []typedKernel) {
	not := func(x value) value { return g.xor(x, g.bits(0x01010101)) }
	add := func(name string, f formula, args ...dtype) {
		for _, op := range []string{"logical_" + name, "bitwise_" + name} {
			kernels = append(kernels, typedKernel{op: op, args: args, result: boolean, formula: f, packed: true})
		}
	}
	add("and", binary(g.and), boolean, boolean)
	add("or", binary(g.or), boolean, boolean)
	add("xor", binary(g.xor), boolean, boolean)
	add("not", unary(not), boolean)
	return append(kernels, g.selection(boolean))
}

func (g *generator) allOnes() value        { return g.laneBits(math.MaxUint64) }
func (g *generator) negBits(x value) value { return g.subBits(g.zeros(1), x) }

// shiftInZeros is a logical shift to the right.
func (g *generator) shiftInZeros(x value, n int) value {
	return g.apply(withImmediate(g.byPrecision(g.VPSRLD, g.VPSRLQ), n), x)
}

// shiftRightBy keeps the sign of a signed x by flipping a negative one before a logical shift, and again after it.
func (g *generator) shiftRightBy(d dtype, x, count value) value {
	logical := g.byPrecision(g.VPSRLVD, g.VPSRLVQ)
	if !d.signed {
		return g.apply(logical, x, count)
	}
	flip := g.chooseIfLess(d, x, g.zeros(1), g.allOnes(), g.zeros(1))
	return g.xor(g.apply(logical, g.xor(x, flip), count), flip)
}

// mulBits is the low half of the product. AVX2 builds that of 64-bit lanes from three products of their halves.
func (g *generator) mulBits(x, y value) value {
	if !g.double || g.isAVX512() {
		return g.apply(g.byPrecision(g.VPMULLD, g.VPMULLQ), x, y)
	}
	ofLowHalves := func(x, y value) value { return g.apply(g.VPMULUDQ, x, y) }
	cross := g.addBits(ofLowHalves(g.shiftInZeros(x, 32), y), ofLowHalves(x, g.shiftInZeros(y, 32)))
	return g.addBits(ofLowHalves(x, y), g.shiftLeft(cross, 32))
}

// chooseIfSame is yes where x and y have the same bits, and no elsewhere.
func (g *generator) chooseIfSame(x, y, yes, no value) value {
	return g.chooseBy(g.byPrecision(g.VPCMPEQD, g.VPCMPEQQ), x, y, yes, no)
}

// chooseIfLess is yes where x < y as integers of dtype d, and no elsewhere.
func (g *generator) chooseIfLess(d dtype, x, y, yes, no value) value {
	if !d.signed && d.bytes == g.laneBytes() { // The instruction is signed, so move 0 to the least signed number.
		x, y = g.xor(x, g.signBits()), g.xor(y, g.signBits())
	}
	return g.chooseBy(g.byPrecision(g.VPCMPGTD, g.VPCMPGTQ), y, x, yes, no)
}
