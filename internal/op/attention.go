package op

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

func attentions() []Def {
	q, kv := floats(2, 4, 4, 2), floats(2, 2, 6, 2)
	return []Def{{
		Name:      "attention",
		Signature: "q, k, v, {causal, scale, mask, window, chunk, softcap, sinks, bias, lengths}",
		build:     attend,
		Doc: "softmax(scale * q k') v on [batch, heads, seq, dim]; k and v may have fewer heads, and v another dim. " +
			"The queries are the last positions of the keys, or of the first lengths[row] of them. " +
			"A query sees its own position and window - 1 on each side, within its chunk of positions, " +
			"and if causal none that are later. Scores become softcap * tanh(scores / softcap), and then bias is " +
			"added. mask is bool, and true attends; it and bias broadcast. sinks, [heads], are logits that join " +
			"the softmax and have no value. A query that sees no key gives 0.",
		Samples: samples{
			{floats(2, 3, 5, 2), floats(2, 3, 5, 2), floats(2, 3, 5, 3), options{"causal": true}},
			{floats(1, 4, 2, 3), floats(1, 2, 5, 3), floats(1, 2, 5, 3), options{"causal": true, "scale": 0.7}},
			{floats(2, 2, 4, 2), floats(2, 1, 2, 2), floats(2, 1, 2, 2), options{"mask": bools(2, 1, 4, 2)}},
			{q, kv, kv, options{"window": 2, "softcap": 0.8, "bias": floats(4, 1, 6)}},
			{q, kv, kv, options{"chunk": 3, "sinks": floats(4), "lengths": ints(2, 7)}},
			{q, kv, floats(2, 2, 6, 3), options{
				"causal": true, "window": 3, "chunk": 4, "softcap": 2, "lengths": ints(3, 7, 2),
				"mask": bools(2, 4, 1, 6), "bias": floats(2, 1, 4, 6), "sinks": floats(4),
			}},
		},
	}}
}

func attend(c *call) *value {
	args := promoted(c.float("q"), c.float("k"), c.float("v"))
	q, k, v := args[0].Shape, args[1].Shape, args[2].Shape
	switch {
	case len(q) != 4 || len(k) != 4 || len(v) != 4:
		c.Fail("q, k and v must be [batch, heads, seq, dim], got %s", typeList(args))
	case q[0] != k[0] || q[3] != k[3] || !slices.Equal(k[:3], v[:3]):
		c.Fail("q and k must agree in batch and dim, and k and v in all but dim; got %s", typeList(args))
	case q[1] != k[1] && (k[1] == 0 || q[1]%k[1] != 0):
		c.Fail("the heads of q must be a multiple of those of k and v, got %s", typeList(args))
	}
	batch, heads, queries, keys, depth := q[0], q[1], q[2], k[2], max(q[3], 1)
	scores := tensor.Shape{batch, heads, queries, keys}
	o := Attention{
		Scale:    c.finite("scale", 1/math.Sqrt(float64(depth))),
		Causal:   c.flag("causal"),
		Diagonal: keys - queries,
		Bias:     c.has("bias"),
		Sinks:    c.has("sinks"),
		Lengths:  c.has("lengths"),
	}
	if c.has("window") {
		window := c.atLeast(1, "window", 0)
		if window < max(queries, keys) { // A wider one hides nothing.
			o.Window = window
		}
	}
	if c.has("chunk") {
		o.Chunk = min(c.atLeast(1, "chunk", 0), cmp.Or(keys, 1))
	}
	if c.has("softcap") {
		o.SoftCap = c.softCap()
	}
	if o.Bias {
		args = append(args, c.perScore("bias", "a floating tensor", tensor.DType.IsFloat, scores))
	}
	if o.Sinks {
		args = append(args, c.sinks(heads))
	}
	if o.Lengths {
		args = append(args, c.lengths(batch, keys))
	}
	if c.has("mask") {
		isBool := func(d tensor.DType) bool { return d == tensor.Bool }
		args = append(args, c.perScore("mask", "a bool tensor", isBool, scores))
	}
	return apply(o, args...)
}

// softCap refuses a cap that f32, in which scores are computed, could not divide by or hold.
func (c *call) softCap() float64 {
	limit := c.number("softcap", 0)
	if limit < 1e-30 || limit > 1e30 {
		c.wrong("softcap", "a positive number from 1e-30 to 1e30", limit)
	}
	return limit
}

// perScore returns an argument that broadcasts to the scores, with four axes.
func (c *call) perScore(name, want string, takes func(tensor.DType) bool, scores tensor.Shape) *value {
	x := c.tensor(name)
	if !takes(x.DType) {
		c.wrong(name, want, x)
	}
	leading := len(scores) - x.Rank()
	clashes := func(axis int) bool { return x.Shape[axis] != 1 && x.Shape[axis] != scores[leading+axis] }
	if leading < 0 || slices.ContainsFunc(allAxes(x), clashes) {
		c.Fail("cannot broadcast %v to %v, as %s must to [batch, heads, queries, keys]", x.Type, scores, name)
	}
	return withRank(x, len(scores))
}

// sinks returns that argument as [1, heads, 1, 1].
func (c *call) sinks(heads int) *value {
	sinks := c.tensor("sinks")
	if !sinks.DType.IsFloat() || !slices.Equal(sinks.Shape, tensor.Shape{heads}) {
		c.wrong("sinks", fmt.Sprintf("a floating tensor [%d], a logit for each head of q", heads), sinks)
	}
	return unsqueeze(sinks, []int{0, 2, 3})
}

// lengths returns that argument as [batch or 1, 1, 1, 1], checked to be in range.
func (c *call) lengths(batch, keys int) *value {
	var lengths *value
	if _, isNumber := asNumber(c.args["lengths"]); isNumber {
		lengths = literal(c.Builder, c.int("lengths", 0), tensor.I64)
	} else {
		lengths = c.tensor("lengths")
	}
	fitsBatch := lengths.Rank() == 0 || slices.Equal(lengths.Shape, tensor.Shape{batch})
	if !lengths.DType.IsInteger() || !fitsBatch {
		c.wrong("lengths", fmt.Sprintf("a whole number or an integer tensor, 0-d or [%d]", batch), lengths)
	}
	lengths = cast(lengths, tensor.I64) // Its own dtype may not hold the number of keys.
	inRange := and(pointwise("ge", lengths, 0), pointwise("le", lengths, keys))
	lengths = asserted(lengths, inRange, fmt.Sprintf("lengths must be from 0 to the %d keys, got %%v", keys))
	return unsqueeze(cast(lengths, indexDType(keys)), list.Range(lengths.Rank(), 4))
}
