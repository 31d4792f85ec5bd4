package op

import (
	"slices"

	"github.com/tlua/tlua/runtime/tensor"
)

func pad(c *call) *value {
	x := c.tensor("x")
	if count := len(c.list("widths")); count != x.Rank() {
		c.Fail("widths needs a pair {before, after} for each axis of %v, got %d", x.Type, count)
	}
	before, after := c.widths("widths", x.Rank())
	if mode := c.padMode("mode"); mode != "constant" {
		if c.has("value") {
			c.Fail("the mode %q takes no value", mode)
		}
		return extended(x, before, after, mode)
	}
	if !c.has("value") || isZeroNumber(c.args["value"]) {
		return padEnds(x, before, after, 0)
	}
	return padEnds(x, before, after, c.stored("value", x.DType))
}

// widths reads a list with a pair {before, after} for each of some axes.
func (c *call) widths(name string, axes int) (before, after []int) {
	for _, width := range c.list(name) {
		pair := c.asInts(name, width)
		if len(pair) != 2 || slices.Min(pair) < 0 {
			c.Fail("each of %s is a pair {before, after} of sizes, got %v", name, tensor.Shape(pair))
		}
		before, after = append(before, pair[0]), append(after, pair[1])
	}
	if len(before) != axes {
		c.Fail("%s needs %d pairs {before, after}, got %d", name, axes, len(before))
	}
	return before, after
}

func (c *call) padMode(name string) string {
	return c.choice(name, "constant", "reflect", "edge", "wrap")
}

func isZeroNumber(arg any) bool {
	n, ok := asNumber(arg)
	return ok && n == 0
}

// padEnds adds some elements that hold fill at the ends of each axis.
func padEnds(x *value, before, after []int, fill any) *value {
	shape := slices.Clone(x.Shape)
	for axis := range shape {
		shape[axis] += before[axis] + after[axis]
	}
	return padWith(x, before, shape, fill)
}

// padWith puts x at an index of a tensor of the given shape, and fills the rest.
func padWith(x *value, before []int, shape tensor.Shape, fill any) *value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	padded := apply(Pad{before, ones(x.Rank()), shape}, x)
	if isZeroNumber(fill) {
		return padded
	}
	b := x.Builder()
	filler := literal(b, fill, x.DType)
	if filler.Rank() > 0 {
		b.Fail("value must be a number or a 0-d tensor, got %v", filler.Type)
	}
	for axis, size := range x.Shape {
		if size < shape[axis] {
			index := indicesAlong(b, shape[axis:axis+1], 0)
			start, end := before[axis], before[axis]+size
			inside := and(pointwise("ge", index, start), pointwise("lt", index, end))
			padded = where(broadcast(inside, shape, []int{axis}), padded, filler)
		}
	}
	return padded
}
