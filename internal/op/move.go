package op

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

func moves() []Def {
	return []Def{{
		Name:      "slice",
		Signature: "x, axis, start?, stop?, step?",
		Doc:       "The indices from start up to but not including stop along an axis, clamped as in NumPy.",
		Samples:   samples{{floats(5, 4), 0, 1, 4}, {floats(3, 7), 1, -6, 99, 2}, {floats(7, 2), 0, 5, nil, -2}},
		build: func(c *call) *value {
			x := c.tensor("x")
			return c.sliceRange(x, c.axis(x, 0), c.args["start"], c.args["stop"], c.args["step"])
		},
	}, {
		Name:      "split",
		Signature: "x, parts, axis?",
		List:      true,
		buildAll:  split,
		Doc:       "A list of pieces of x along an axis: parts is a count of equal pieces, or a list of sizes.",
		Samples:   samples{{floats(5, 6), 3, 1}, {floats(5, 4), []int{1, 4}}},
	}, {
		Name:       "concat",
		Signature:  "xs, axis?",
		Doc:        "A list of tensors joined along an axis, by default the first.",
		Samples:    samples{{[]any{floats(5, 4), floats(2, 4), floats(0, 4)}}, {[]any{floats(3, 4), floats(3, 3)}, -1}},
		joinedAxes: func(c *call, first *value) []int { return []int{c.axis(first, 0)} },
		build: func(c *call) *value {
			xs := c.tensors("xs")
			return concat(xs, c.axis(xs[0], 0))
		},
	}, {
		Name:       "stack",
		Signature:  "xs, axis?",
		Doc:        "A list of tensors of one shape joined along a new axis, by default the first.",
		Samples:    samples{{[]any{floats(5, 4), floats(5, 4)}, 1}},
		joinedAxes: func(*call, *value) []int { return nil },
		build: func(c *call) *value {
			xs := c.tensors("xs")
			axis := c.resolveAxis(c.int("axis", 0), xs[0].Rank()+1, xs[0])
			return concat(list.Map(xs, func(x *value) *value {
				if !slices.Equal(x.Shape, xs[0].Shape) {
					c.Fail("the shapes differ: %v and %v", xs[0].Type, x.Type)
				}
				return unsqueeze(x, []int{axis})
			}), axis)
		},
	}, {
		Name:      "pad",
		Signature: "x, widths, value?, {mode}",
		build:     pad,
		Doc: "x with {before, after} elements added to each axis, which hold value or 0. " +
			`The modes "reflect", "edge" and "wrap" take them from x instead, as in NumPy.`,
		Samples: samples{
			{floats(5, 4), []any{[]int{1, 2}, []int{0, 3}}},
			{floats(3, 4), []any{[]int{0, 0}, []int{2, 1}}, floats()},
			{floats(3, 4), []any{[]int{2, 0}, []int{1, 3}}, options{"mode": "reflect"}},
			{floats(3, 4), []any{[]int{0, 4}, []int{2, 1}}, options{"mode": "edge"}},
			{floats(3), []any{[]int{3, 1}}, options{"mode": "wrap"}},
		},
	}, {
		Name:      "flip",
		Signature: "x, axis?",
		Doc:       "x reversed along an axis, a list of axes, or all.",
		Samples:   samples{{floats(5, 4), 0}, {floats(3, 7)}},
		build: func(c *call) *value {
			x := c.tensor("x")
			return reverse(x, c.axesOrAll(x))
		},
	}, {
		Name:      "roll",
		Signature: "x, shift, axis?",
		Doc:       "x rotated toward the end of an axis, or of the flattened tensor.",
		Samples:   samples{{floats(5, 4), 2, 0}, {floats(3, 7), -9, 1}, {floats(3, 2), 1}},
		build: func(c *call) *value {
			x, axis := c.axisOrFlat()
			size := max(x.Shape[axis], 1)
			shift := (c.int("shift", 0)%size + size) % size
			return reshape(apply(Roll{axis, shift}, x), c.tensor("x").Shape)
		},
	}}
}

// sliceRange slices an axis with NumPy's bounds, any of which may be nil.
func (c *call) sliceRange(x *value, axis int, start, stop, step any) *value {
	size, by := x.Shape[axis], 1
	if step != nil {
		by = c.asInt("step", step)
	}
	if by == 0 {
		c.Fail("step must not be 0")
	}
	// A backward range is a forward range of the reversed axis.
	bound := func(name string, arg any, otherwise int) int {
		if arg == nil {
			return otherwise
		}
		if n, ok := asNumber(arg); ok {
			arg = min(max(n, -1<<53), 1<<53) // math.huge is a fine bound.
		}
		i := c.asInt(name, arg)
		if i < 0 {
			i += size
		}
		if by < 0 {
			i = size - 1 - i
		}
		return min(max(i, 0), size)
	}
	first, limit := bound("start", start, 0), bound("stop", stop, size)
	stride := max(by, -by)
	count := (max(limit-first, 0) + stride - 1) / stride
	if by > 0 || count == 0 {
		return slice(x, axis, first, count, stride)
	}
	last := first + (count-1)*stride // in the reversed axis, and so the lowest index of x
	return reverse(slice(x, axis, size-1-last, count, stride), []int{axis})
}

// slice takes count indices of one axis.
func slice(x *value, axis, start, count, step int) *value {
	if count == x.Shape[axis] {
		return x
	}
	return apply(Slice{
		Start: list.With(make([]int, x.Rank()), axis, start),
		Step:  list.With(ones(x.Rank()), axis, step),
		Shape: list.With(x.Shape, axis, count),
	}, x)
}

func ones(n int) []int { return slices.Repeat([]int{1}, n) }

// maxPieces bounds the list that split makes.
const maxPieces = 1 << 16

func split(c *call) []*value {
	x := c.tensor("x")
	axis := c.axis(x, 0)
	sizes, size := c.ints("parts"), x.Shape[axis]
	if _, isCount := asNumber(c.args["parts"]); isCount {
		count := c.atLeast(1, "parts", 0)
		if size%count != 0 || count > maxPieces {
			c.Fail("axis %d of %v does not split into %d equal pieces (at most %d)", axis, x.Type, count, maxPieces)
		}
		sizes = slices.Repeat([]int{size / count}, count)
	}
	if !addUpTo(sizes, size) {
		c.Fail("sizes %v do not add up to axis %d of %v", tensor.Shape(sizes), axis, x.Type)
	}
	return pieces(x, axis, sizes)
}

func addUpTo(sizes []int, total int) bool {
	for _, size := range sizes {
		if size < 0 || size > total {
			return false
		}
		total -= size
	}
	return total == 0
}

// pieces cuts an axis of x into consecutive slices of the given sizes.
func pieces(x *value, axis int, sizes []int) []*value {
	start := 0
	return list.Map(sizes, func(size int) *value {
		piece := slice(x, axis, start, size, 1)
		start += size
		return piece
	})
}

func concat(xs []*value, axis int) *value {
	if len(xs) == 1 {
		return xs[0]
	}
	return apply(Concat{axis}, xs...)
}

func reverse(x *value, axes []int) *value { return apply(Reverse{axes}, x) }
