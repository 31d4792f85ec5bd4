package op

import (
	"math"

	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func randoms() []Def {
	shape := []int{5, 4}
	return []Def{{
		Name:      "random.uniform",
		Signature: "shape, {low, high, dtype, attr}",
		Doc:       "Numbers spread evenly from low (0) up to but not including high (1).",
		Samples:   samples{{shape}, {shape, options{"low": -2, "high": floats(), "dtype": "f64"}}},
		build: func(c *call) *value {
			d, low, high := c.randomDType(), c.operandOr("low", 0), c.operandOr("high", 1)
			from, to := literal(c.Builder, low, d), literal(c.Builder, high, d)
			width := sub(rangeSafe(to), from)
			x := cast(add(mul(draw(c.Builder, uniform, c.shape("shape"), d), width), from), d)
			return where(pointwise("eq", x, to), from, x) // Rounding can reach the open end.
		},
	}, {
		Name:      "random.normal",
		Signature: "shape, {mean, std, dtype, attr}",
		Doc:       "Normally distributed numbers, by default with mean 0 and std 1.",
		Samples:   samples{{shape}, {shape, options{"mean": 3, "std": floats()}}},
		build: func(c *call) *value {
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
		Name:      "random.randint",
		Signature: "shape, low, high, {dtype, attr}",
		Doc:       "Whole numbers from low up to but not including high; i32 where they fit.",
		Samples:   samples{{shape, -3, 9}},
		build: func(c *call) *value {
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
		Name:      "random.bernoulli",
		Signature: "shape, p?, {attr}",
		Doc:       "Bools that are true with probability p, by default 0.5.",
		Samples:   samples{{shape, 0.3}},
		build: func(c *call) *value {
			if p, ok := asNumber(c.args["p"]); ok && (p < 0 || p > 1 || math.IsNaN(p)) {
				c.wrong("p", "from 0 to 1", p)
			}
			return pointwise("lt", draw(c.Builder, uniform, c.shape("shape"), tensor.F32), c.operandOr("p", 0.5))
		},
	}, {
		Name:      "random.categorical",
		Signature: "logits, {attr}",
		Doc:       "An index into the last axis of logits, with the probabilities of its softmax.",
		Samples:   samples{{floats(5, 7)}},
		build:     categorical,
	}, {
		Name:      "random.permutation",
		Signature: "n, {attr}",
		Doc:       "The numbers below n in random order.",
		Samples:   samples{{7}},
		build: func(c *call) *value {
			n := c.atLeast(0, "n", 0)
			return apply(ArgSort{Count: n}, draw(c.Builder, bits, tensor.Shape{n}, tensor.U64))
		},
	}, {
		Name:      "dropout",
		Signature: "x, rate",
		Doc:       "x with each element zeroed with probability rate, and the others scaled to keep the mean.",
		Samples:   samples{{floats(5, 4), 0.4}},
		build: func(c *call) *value {
			x, rate := c.float("x"), c.number("rate", 0)
			switch {
			case rate < 0 || rate > 1:
				c.wrong("rate", "from 0 to 1", rate)
			case rate == 0:
				return x
			}
			keep := pointwise("ge", draw(c.Builder, uniform, x.Shape, tensor.F32), rate)
			if rate == 1 {
				return where(keep, x, 0) // Nothing is left to scale.
			}
			return where(keep, div(x, 1-rate), 0)
		},
	}}
}

// categorical takes the largest logit after adding Gumbel noise to each. It first makes the largest 0, since beside
// 1e9 the noise would be rounded away.
func categorical(c *call) *value {
	logits := widened(c.tensor("logits"))
	axes := []int{c.resolveAxis(-1, logits.Rank(), logits)}
	c.needElements(logits, axes)
	peak := reduce(mesh.Max, logits, axes)
	peak = asserted(peak, pointwise("gt", peak, math.Inf(-1)), "no class can be drawn where the largest logit is %v")
	peak = broadcastBack(peak, logits, axes)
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
