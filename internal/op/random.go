package op

import (
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func randoms() []Def {
	shape := []int{5, 4}
	return []Def{{
		Name: "random.uniform", Signature: "shape, {low, high, dtype, attr}", Doc: "Numbers spread evenly from low (0) up to but not including high (1).",
		Samples: samples{{shape}, {shape, options{"low": -2, "high": floats(), "dtype": "f64"}}},
		one: func(c *call) *value {
			d, low, high := c.randomDType(), c.operandOr("low", 0), c.operandOr("high", 1)
			from, to := literal(c.Builder, low, d), literal(c.Builder, high, d)
			width := sub(rangeSafe(to), from)
			x := cast(add(mul(draw(c.Builder, uniform, c.shape("shape"), d), width), from), d)
			return where(pointwise("eq", x, to), from, x) // Rounding can reach the open end.
		},
	}, {
		Name: "random.normal", Signature: "shape, {mean, std, dtype, attr}", Doc: "Normally distributed numbers, by default with mean 0 and std 1.",
		Samples: samples{{shape}, {shape, options{"mean": 3, "std": floats()}}},
		one: func(c *call) *value {
			d := c.randomDType()
			x := draw(c.Builder, normal, c.shape("shape"), d)
			if c.has("std") {
				x = cast(mul(x, c.operand("std")), d)
			}
			if c.has("mean") {
				x = cast(add(x, c.operand("mean")), d)
			}
			return x
		},
	}, {
		Name: "random.randint", Signature: "shape, low, high, {dtype, attr}", Doc: "Whole numbers from low up to but not including high; i32 where they fit.",
		Samples: samples{{shape, -3, 9}},
		one: func(c *call) *value {
			low, high := c.int("low", 0), c.int("high", 0)
			if low >= high {
				c.Fail("low must be below high, got %d and %d", low, high)
			}
			d := c.dtype(indexDType(max(-low-1, high-1)))
			literalNumber(c.Builder, low, d)
			literalNumber(c.Builder, high-1, d)
			offsets := pointwise("rem", draw(c.Builder, bits, c.shape("shape"), tensor.U64), high-low)
			return cast(add(cast(offsets, tensor.I64), low), d)
		},
	}, {
		Name: "random.bernoulli", Signature: "shape, p?, {attr}", Doc: "Bools that are true with probability p, by default 0.5.",
		Samples: samples{{shape, 0.3}},
		one: func(c *call) *value {
			if p, ok := asNumber(c.args["p"]); ok && (p < 0 || p > 1 || p != p) {
				c.wrong("p", "from 0 to 1", p)
			}
			return pointwise("lt", draw(c.Builder, uniform, c.shape("shape"), tensor.F32), c.operandOr("p", 0.5))
		},
	}, {
		Name: "random.categorical", Signature: "logits, {attr}", Doc: "An index into the last axis of logits, with the probabilities of its softmax.",
		Samples: samples{{floats(5, 7)}},
		one:     categorical,
	}, {
		Name: "random.permutation", Signature: "n, {attr}", Doc: "The numbers below n in random order.", Samples: samples{{7}},
		one: func(c *call) *value {
			n := c.atLeast(0, "n", 0)
			return apply(ArgSort{Count: n}, draw(c.Builder, bits, tensor.Shape{n}, tensor.U64))
		},
	}, {
		Name: "dropout", Signature: "x, rate", Doc: "x with each element zeroed with probability rate, and the others scaled to keep the mean.",
		Samples: samples{{floats(5, 4), 0.4}},
		one: func(c *call) *value {
			x, rate := c.float("x"), c.number("rate", 0)
			switch {
			case rate < 0 || rate > 1:
				c.wrong("rate", "from 0 to 1", rate)
			case rate == 0:
				return x
			}
			keep := pointwise("ge", draw(c.Builder, uniform, x.Shape, tensor.F32), rate)
			return where(keep, div(x, 1-rate+truth[float64](rate == 1)), 0)
		},
	}}
}

// categorical takes the largest logit after adding Gumbel noise to each. It first makes the largest 0, since beside
// 1e9 the noise would be rounded away.
func categorical(c *call) *value {
	logits := widened(c.tensor("logits"))
	axes := []int{c.resolve(-1, logits.Rank(), logits)}
	c.needElements(logits, axes)
	peak := reduce(mesh.Max, logits, axes)
	peak = asserted(peak, pointwise("gt", peak, math.Inf(-1)), "no class can be drawn where the largest logit is %v")
	peak = spread(peak, logits, axes)
	shifted := where(pointwise("eq", logits, peak), 0, sub(logits, peak)) // Else a logit of inf would give NaN.

	const aboveZero = 1e-37
	u := pointwise("maximum", draw(c.Builder, uniform, logits.Shape, logits.DType), aboveZero)
	return apply(ArgExtreme{mesh.Max, axes[0]}, sub(shifted, log(neg(log(u)))))
}

func (c *call) operandOr(name string, otherwise float64) any {
	if c.has(name) {
		return c.operand(name)
	}
	return otherwise
}

func (c *call) randomDType() tensor.DType {
	d := c.dtype(tensor.F32)
	if !d.IsFloat() {
		c.Fail("dtype must be a floating type, got %v", d)
	}
	return d
}

// Seed returns the state of the random stream that a seed starts.
func Seed(seed int64) *tensor.Tensor {
	state := tensor.New(tensor.Type{DType: tensor.U64})
	tensor.Data[uint64](state)[0] = mix(uint64(seed) + golden)
	return state
}

// draw takes one step of the random stream, whatever the shape.
func draw(b *graph.Builder, kind distribution, shape tensor.Shape, d tensor.DType) *value {
	state := b.Stream()
	b.SetStream(add(state, 1))
	if b.Manual != nil {
		return onEachDevice(b, shape, func(all tensor.Shape) *value {
			return apply(random{kind, tensor.Type{DType: d, Shape: all}, strided.RowMajor(all)}, state)
		})
	}
	return apply(random{kind, tensor.Type{DType: d, Shape: shape}, strided.RowMajor(shape)}, state)
}

type distribution string

const (
	bits    distribution = "bits"
	uniform distribution = "uniform"
	normal  distribution = "normal"
)

// random hashes the state of the stream, its argument, with each element's place in the whole
// tensor. So a block has the same values whichever device computes it.
type random struct {
	kind   distribution
	typ    tensor.Type
	places strided.View
}

func (o random) Name() string                               { return "random_" + string(o.kind) }
func (o random) Infer([]tensor.Type) ([]tensor.Type, error) { return one(o.typ) }
func (o random) Rule(args []tensor.Type) graph.Rule         { return elementwiseRule(o.typ.Rank(), args) }
func (random) Cost(_, results []tensor.Type) hardware.Cost  { return elementwiseCost(results) }

func (o random) Local(_, results []mesh.Box) graph.Op {
	return random{o.kind, shaped(o.typ, results[0].Shape), o.places.At(results[0].Start)}
}

// golden and mix are the increment and the finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
const (
	golden      = 0x9e3779b97f4a7c15
	firstMixer  = 0xbf58476d1ce4e5b9
	secondMixer = 0x94d049bb133111eb
)

func mix(z uint64) uint64 {
	z = (z ^ z>>30) * firstMixer
	z = (z ^ z>>27) * secondMixer
	return z ^ z>>31
}

func (o random) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	out, state := results[0], tensor.Data[uint64](args[0])[0]
	inner := mix(state)
	outer := mix(^inner) // Not a word of the sequence below, which it would cancel to 0.
	size := o.typ.Shape.Size()
	words, values := newChunk[uint64](size), newChunk[float64](size)
	eachChunk(guard, o.typ.Shape, o.places, func(done, length, start, step int) {
		for i := range length {
			words[i] = mix(mix(uint64(start+i*step)*golden+inner) ^ outer)
		}
		if o.kind == bits {
			copy(tensor.Data[uint64](out)[done:], words[:length])
			return
		}
		o.distribute(values, words[:length])
		tensor.Store(out, done, 1, values[:length])
	})
	return nil
}

// distribute turns random words into uniform or normal values.
func (o random) distribute(values []float64, words []uint64) {
	if o.kind == normal {
		for i, word := range words {
			values[i] = math.Sqrt2 * math.Erfinv((float64(int64(word>>12))+0.5)/(1<<51)-1)
		}
		return
	}
	precision := o.typ.DType.Precision()
	unit := math.Ldexp(1, -precision)
	for i, word := range words {
		values[i] = float64(int64(word>>(64-precision))) * unit
	}
}

func (o random) Expansion([]tensor.Type) graph.Composite { return formula(o.hashed) }

// hashed is [random.Eval] in ops.
func (o random) hashed(state *value) *value {
	b := state.Builder()
	word := func(bits uint64) *value {
		x := tensor.New(tensor.Type{DType: tensor.U64})
		tensor.Data[uint64](x)[0] = bits
		return b.Apply(Constant{x})[0]
	}
	fold := func(z *value, by int) *value { return pointwise("bitwise_xor", z, pointwise("right_shift", z, by)) }
	mixed := func(z *value) *value {
		return fold(mul(fold(mul(fold(z, 30), word(firstMixer)), 27), word(secondMixer)), 31)
	}
	inner := mixed(state)
	counters := inner
	for axis, stride := range o.places.Strides {
		indices := b.Apply(Iota{Type: tensor.Type{DType: tensor.U64, Shape: o.typ.Shape}, Axis: axis})[0]
		counters = add(counters, mul(indices, word(uint64(stride)*golden)))
	}
	words := mixed(pointwise("bitwise_xor", mixed(counters), mixed(pointwise("bitwise_not", inner))))
	top := func(bits int, d tensor.DType) *value { return cast(pointwise("right_shift", words, 64-bits), d) }
	switch d := o.typ.DType; o.kind {
	case uniform:
		return cast(mul(top(d.Precision(), d.Accumulator()), math.Ldexp(1, -d.Precision())), d)
	case normal:
		return cast(mul(pointwise("erf_inv", sub(mul(add(top(52, tensor.F64), 0.5), 0x1p-51), 1)), math.Sqrt2), d)
	default:
		return words
	}
}
