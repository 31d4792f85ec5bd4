package main

import "math"

// randomKernels turn counters into the numbers that op.Random defines.
func (g *generator) randomKernels() []typedKernel {
	hash := func(counter, key value) value { return g.splitMix(g.xor(g.splitMix(counter), key)) }
	word := []dtype{u64}
	wide := elementary{g, f64}
	normal := func(op string, erfInv func(x value) value) typedKernel {
		formula := unary(func(word value) value { return g.normal(word, erfInv) })
		return typedKernel{op: op, args: word, result: f32, formula: formula, unrolled: true, declinesNaN: true}
	}
	return []typedKernel{
		{op: "random_bits", args: []dtype{u64, u64}, result: u64, formula: binary(hash), unrolled: true},
		{op: "random_uniform", args: word, result: f32, formula: unary(g.uniform)},
		normal("random_normal", wide.erfInv),
		normal("random_central_normal", wide.centralErfInv),
	}
}

// splitMix is the finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
func (g *generator) splitMix(z value) value {
	z = g.mulBits(g.xor(z, g.shiftInZeros(z, 30)), g.laneBits(0xbf58476d1ce4e5b9))
	z = g.mulBits(g.xor(z, g.shiftInZeros(z, 27)), g.laneBits(0x94d049bb133111eb))
	return g.xor(z, g.shiftInZeros(z, 31))
}

// uniform is the top 24 bits of a word, as a fraction.
func (g *generator) uniform(word value) value {
	const precision = mantissaBits + 1
	return g.mul(g.smallToDouble(g.shiftInZeros(word, 64-precision)), g.number(1.0/(1<<precision)))
}

// normal gives the float32 that package math would. Their float64s differ in the last few bits, which matters
// only near a tie between two float32s. So it declines those, about one in a million.
func (g *generator) normal(word value, erfInv func(x value) value) value {
	twoToFour := g.or(g.shiftInZeros(word, 64-doubleMantissaBits), g.number(2))
	betweenOnes := g.add(g.sub(twoToFour, g.number(3)), g.number(0x1p-52))
	x := g.mul(erfInv(betweenOnes), g.number(math.Sqrt2))

	const lostBits, marginBits = doubleMantissaBits - mantissaBits, 8
	const tie, margin = 1 << (lostBits - 1), 1 << marginBits
	fromTie := g.and(g.subBits(x, g.laneBits(tie-margin)), g.laneBits(1<<lostBits-2*margin))
	return g.chooseIfSame(fromTie, g.zeros(1), g.number(math.NaN()), x)
}

// The rational functions of algorithm AS 241 (Wichura, 1988), scaled for erf as in package math, constant first.
var (
	centralNumerator = []float64{
		1.1975323115670913, 47.07268811238398, 697.062665343896, 4854.886889384388,
		16235.862515167575, 23782.041382114385, 11819.493347062295, 887.0940696254552,
	}
	centralDenominator = []float64{
		1.0, 42.31333070160091, 687.1870074920579, 5394.196021424751,
		21213.794301586597, 39307.89580009271, 28729.085735721943, 5226.495278852854,
	}
	tailNumerator = []float64{
		1.4234371107496835, 4.630337846156546, 5.769497221460691, 3.6478483247632045,
		1.2704582524523684, 0.2417807251774506, 0.022723844989269184, 0.0007745450142783414,
	}
	tailDenominator = []float64{
		1.4142135623730951, 2.9036514445419948, 2.3707661626024534, 0.9754783200178743,
		0.2094506521051275, 0.021494160384252878, 0.0007744145906515771, 1.4859850019840355e-09,
	}
)

// central is where the first of those ends.
const central = 0.85

func (e elementary) centralInset(x value) value {
	return e.fnma(e.mul(x, x), e.number(0.25), e.number(central*central/4))
}

// centralErfInv declines the tails, which take most of the work.
func (e elementary) centralErfInv(x value) value {
	inset := e.centralInset(x)
	numerator := e.mul(e.polynomial(inset, centralNumerator), x)
	return e.onlyBelow(e.abs(x), central, e.div(numerator, e.polynomial(inset, centralDenominator)))
}

// erfInv declines the far tails, within 3e-11 of ±1.
func (e elementary) erfInv(x value) value {
	const tailCenter = 1.6
	const farTail = 1 - 3e-11
	logOfRest := e.logOfParts(e.splitExponent(e.sub(e.number(1), e.abs(x))))
	depth := e.sub(e.sqrt(e.sub(e.number(math.Ln2), logOfRest)), e.number(tailCenter))
	numerator, denominator := e.polynomial(depth, tailNumerator), e.polynomial(depth, tailDenominator)

	ifCentral := func(yes, no value) value { return e.choose(e.abs(x), lessEqual, e.number(central), yes, no) }
	inset := e.centralInset(x)
	denominator = ifCentral(e.polynomial(inset, centralDenominator), denominator)
	numerator = ifCentral(e.mul(e.polynomial(inset, centralNumerator), e.abs(x)), numerator)
	return e.onlyBelow(e.abs(x), farTail, e.withSignOf(e.div(numerator, denominator), x))
}
