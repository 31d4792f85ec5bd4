package op

import (
	"github.com/tlua/tlua/runtime/tensor"
)

// A box at a computed place is a gather or a scatter along each axis that it does not span.
func dynamicSlices() []Def {
	return []Def{{
		Name:      "dynamic_slice",
		Signature: "x, starts, sizes",
		Doc: "The box of x with the given sizes at starts. A start that is a number must let the box fit; " +
			"one that is a 0-d tensor is clamped so that it does.",
		Samples: samples{{floats(5, 4), []any{ints(-6, 7), 1}, []int{2, 3}}},
		build: func(c *call) *value {
			x := c.tensor("x")
			for _, side := range c.box(x, c.shape("sizes")) {
				x = take(x, side.indices, side.axis)
			}
			return x
		},
	}, {
		Name:      "update_slice",
		Signature: "x, update, starts",
		Doc:       "x with update in the box that dynamic_slice reads.",
		Samples: samples{
			{floats(5, 4), floats(2, 3), []any{ints(-6, 7), 1}},
			{floats(5, 4), floats(5, 1), []any{0, ints(0, 4)}},
		},
		build: func(c *call) *value {
			x := c.tensor("x")
			update := c.stored("update", x.DType)
			return overwrite(x, update, c.box(x, update.Shape))
		},
	}}
}

// side is the indices that a box covers along one axis.
type side struct {
	axis    int
	indices *value
}

// box returns the sides of a box in x at the argument starts, leaving out the axes that it spans.
func (c *call) box(x *value, sizes tensor.Shape) []side {
	starts := c.list("starts")
	if len(starts) != x.Rank() || len(sizes) != x.Rank() {
		c.Fail("%v needs a start and a size for each axis, got %d starts and sizes %v", x.Type, len(starts), sizes)
	}
	var sides []side
	for axis, size := range sizes {
		if size > x.Shape[axis] {
			c.Fail("a box of %v does not fit in %v", sizes, x.Type)
		}
		start := cast(c.boxStart(starts[axis], x, sizes, axis), indexDType(x.Shape[axis]))
		if size < x.Shape[axis] {
			sides = append(sides, side{axis, add(start, indicesAlong(c.Builder, tensor.Shape{size}, 0))})
		}
	}
	return sides
}

// boxStart counts a negative start from the end. It refuses a number that is out of range, and clamps a tensor.
func (c *call) boxStart(given any, x *value, sizes tensor.Shape, axis int) *value {
	length := x.Shape[axis]
	latest := length - sizes[axis]
	start, isTensor := given.(*value)
	if !isTensor {
		n := c.asInt("each of starts", given)
		if n < 0 {
			n += length
		}
		if n < 0 || n > latest {
			c.Fail("a box of %v from index %v of axis %d is out of range for %v", sizes, given, axis, x.Type)
		}
		return literal(c.Builder, n, tensor.I64)
	}
	if start.Rank() > 0 || !start.DType.IsInteger() {
		c.wrong("each of starts", "a number or a 0-d integer tensor", start)
	}
	start = cast(start, tensor.I64)
	start = where(pointwise("lt", start, 0), add(start, length), start)
	return pointwise("minimum", pointwise("maximum", start, 0), latest)
}

// overwrite takes out the slab along the first side, writes into that along the others, and puts it back.
func overwrite(x, update *value, sides []side) *value {
	if len(sides) == 0 {
		return update
	}
	s := sides[0]
	if len(sides) > 1 {
		update = overwrite(take(x, s.indices, s.axis), update, sides[1:])
	}
	return apply(ScatterSet{slicesAt(x.Rank(), 1, s.axis)}, update, s.indices, x)
}
