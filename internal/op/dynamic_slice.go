package op

import (
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// A window at a computed place is a gather or a scatter along each axis that it does not span.
func windows() []Def {
	return []Def{{
		Name: "dynamic_slice", Signature: "x, starts, sizes",
		Doc: "The box of x with the given sizes at starts. A start that is a number must let the box fit; " +
			"one that is a 0-d tensor is clamped so that it does.",
		Samples: samples{{floats(5, 4), []any{ints(-6, 7), 1}, []int{2, 3}}},
		one: func(c *call) *value {
			x := c.tensor("x")
			for _, side := range c.window(x, c.shape("sizes")) {
				x = take(x, side.indices, side.axis)
			}
			return x
		},
	}, {
		Name: "update_slice", Signature: "x, update, starts", Doc: "x with update in the box that dynamic_slice reads.",
		Samples: samples{{floats(5, 4), floats(2, 3), []any{ints(-6, 7), 1}}, {floats(5, 4), floats(5, 1), []any{0, ints(0, 4)}}},
		one: func(c *call) *value {
			x := c.tensor("x")
			update := c.stored("update", x.DType)
			return overwrite(x, update, c.window(x, update.Shape))
		},
	}}
}

// side is the indices that a window covers along one axis.
type side struct {
	axis    int
	indices *value
}

func (c *call) window(x *value, sizes tensor.Shape) []side {
	starts := c.list("starts")
	if len(starts) != x.Rank() || len(sizes) != x.Rank() {
		c.Fail("%v needs a start and a size for each axis, got %d starts and sizes %v", x.Type, len(starts), sizes)
	}
	sides := list.Map(allAxes(x), func(axis int) side {
		size, whole := sizes[axis], x.Shape[axis]
		if size > whole {
			c.Fail("a box of %v does not fit in %v", sizes, x.Type)
		}
		start, isTensor := starts[axis].(*value)
		if !isTensor {
			n := c.asInt("each of starts", starts[axis])
			if from := n + whole*int(truth[int64](n < 0)); from < 0 || from+size > whole {
				c.Fail("a box of %v from index %d of axis %d is out of range for %v", sizes, n, axis, x.Type)
			}
			start = literal(c.Builder, n, tensor.I64)
		} else if start.Rank() > 0 || !start.DType.IsInteger() {
			c.wrong("each of starts", "a number or a 0-d integer tensor", start)
		}
		start = cast(start, tensor.I64)
		start = where(pointwise("lt", start, 0), add(start, whole), start)
		start = pointwise("minimum", pointwise("maximum", start, 0), whole-size)
		return side{axis, add(cast(start, indexDType(whole)), positions(c.Builder, tensor.Shape{size}, 0))}
	})
	return list.Filter(sides, func(s side) bool { return sizes[s.axis] < x.Shape[s.axis] })
}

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
