package op

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

func indexings() []Def {
	// target returns the arguments x, axis and indices, the last checked against the axis.
	target := func(c *call) (x, indices *value, axis int) {
		x = c.tensor("x")
		axis = c.axis(x, 0)
		return x, c.indices("indices", x.Shape[axis], true), axis
	}
	return []Def{{
		Name:      "take",
		Signature: "x, indices, axis?",
		Doc:       "The slices of x at some indices of an axis, by default the first.",
		Samples: samples{
			{floats(5, 4), ints(-5, 5, 3, 4), 0},
			{floats(3, 7, 2), ints(0, 7, 6), 1},
			{ints(0, 9, 5), []int{4, 0}},
		},
		build: func(c *call) *value { return take(target(c)) },
	}, {
		Name:      "embedding",
		Signature: "x, indices",
		Doc: "The rows of x at some indices. " +
			"As take, but a negative index, such as a padding label, is an error.",
		Samples: samples{{floats(5, 4), ints(0, 5, 3, 4)}},
		build: func(c *call) *value {
			x := c.tensor("x")
			rows := c.axis(x, 0)
			return take(x, c.indices("indices", x.Shape[rows], false), rows)
		},
	}, {
		Name:      "take_along",
		Signature: "x, indices, axis",
		Doc:       "For each line of x along an axis, the elements at that line's indices.",
		Samples:   samples{{floats(5, 4), ints(0, 4, 5, 2), 1}, {floats(5, 4), ints(0, 5, 3, 1), 0}},
		build:     func(c *call) *value { return takeAlong(alongPair(target(c))) },
	}, {
		Name:      "put_along",
		Signature: "x, indices, values, axis",
		Doc:       "x with values at the places that take_along reads. Of repeated indices the last wins.",
		Samples:   samples{{floats(5, 4), ints(0, 4, 5, 3), floats(5, 3), 1}, {floats(5, 4), ints(0, 5, 1, 4), 7, 0}},
		build: func(c *call) *value {
			x, indices, axis := alongPair(target(c))
			values := broadcastTo(c.stored("values", x.DType), indices.Shape)
			return apply(ScatterSet{along(x.Rank(), axis)}, values, indices, x)
		},
	}, {
		Name:      "index_add",
		Signature: "x, indices, updates, axis?",
		Doc:       "x with updates added to the slices that take reads. Repeated indices add up.",
		Samples:   samples{{floats(5, 4), ints(0, 5, 9), floats(9, 4), 0}, {ints(0, 9, 3, 4), ints(0, 4, 2, 3), 1, 1}},
		build: func(c *call) *value {
			x, indices, axis := target(c)
			return c.addUpdates(x, indices, slicesAt(x.Rank(), indices.Rank(), axis))
		},
	}, {
		Name:      "add_along",
		Signature: "x, indices, updates, axis",
		Doc:       "x with updates added at the places that take_along reads. Repeated indices add up.",
		Samples:   samples{{floats(5, 4), ints(0, 4, 5, 6), floats(5, 6), 1}, {floats(5, 4), ints(0, 5, 3, 1), 7, 0}},
		build: func(c *call) *value {
			x, indices, axis := alongPair(target(c))
			return c.addUpdates(x, indices, along(x.Rank(), axis))
		},
	}, {
		Name:      "one_hot",
		Signature: "indices, n, dtype?",
		Doc:       "A new last axis of size n, with a 1 at each index, which must be from 0 to n - 1; f32 by default.",
		Samples:   samples{{ints(0, 5, 3, 4), 5}},
		build: func(c *call) *value {
			n := c.atLeast(0, "n", 0)
			return cast(oneHot(c.indices("indices", n, false), n), c.dtype(tensor.F32))
		},
	}, {
		Name:      "index",
		Signature: "x, key",
		build:     subscript,
		Doc: "x[key]. The key is an index of axis 0, or a list with an index, a range {start, stop, step?} or " +
			"{} for each leading axis.",
		Samples: samples{
			{floats(3, 4), -1},
			{floats(3, 5, 4), []any{1, []int{1, -1}, []any{}}},
			{floats(5, 4), ints(0, 5, 3)},
		},
	}}
}

// indices returns an argument as indices into an axis of the given size. It is an error, now or
// when the program runs, for one to be out of range.
func (c *call) indices(name string, size int, fromEnd bool) *value {
	check := CheckIndex{size, fromEnd}
	if _, isTensor := c.args[name].(*value); isTensor {
		indices := c.tensor(name)
		if !indices.DType.IsInteger() {
			c.Fail(`%s must have an integer dtype such as "i32", got %v`, name, indices.Type)
		}
		return apply(check, indices)
	}
	numbers := list.Map(c.ints(name), func(i int) int64 { return int64(c.checked(check, i)) })
	return c.integerConstant(name, numbers, indexDType(size))
}

// integerConstant returns numbers as a vector, or as a 0-d tensor if the argument that they stand for is no list.
func (c *call) integerConstant(name string, numbers []int64, d tensor.DType) *value {
	x := tensor.New(tensor.Type{DType: d, Shape: tensor.Shape{len(numbers)}})
	x.SetInts(numbers)
	if _, isList := asList(c.args[name]); !isList {
		x = x.View(tensor.Type{DType: x.DType()}, 0)
	}
	return c.Apply(Constant{x})[0]
}

func (c *call) checked(check CheckIndex, i int) int {
	index, err := check.resolve(int64(i), tensor.I64)
	if err != nil {
		if x, ok := c.args["x"].(*value); ok {
			c.Fail("%w, in %v", err, x.Type)
		}
		c.Fail("%w", err)
	}
	return int(index)
}

// addUpdates sums floats before it rounds them. Integers are promoted as in x + updates.
func (c *call) addUpdates(x, indices *value, at Indexing) *value {
	updates, d := c.operand("updates"), x.DType
	if !d.IsFloat() {
		roomy, _ := withRoom("add", x, updates)
		d = commonDType([]any{roomy, updates})
	}
	addedAs := func(working tensor.DType) *value {
		terms := broadcastTo(literal(c.Builder, updates, working), at.picked(x.Shape, indices.Shape))
		return add(cast(x, working), apply(ScatterAdd{at, x.Shape}, terms, indices))
	}
	if isSmallInteger(d) {
		exact := addedAs(tensor.I64)
		return unwrapped(cast(exact, d), exact)
	}
	return cast(addedAs(rangeSafeDType(d)), d)
}

func take(x, indices *value, axis int) *value {
	return apply(Gather{slicesAt(x.Rank(), indices.Rank(), axis)}, x, indices)
}

func takeAlong(x, indices *value, axis int) *value {
	return apply(Gather{along(x.Rank(), axis)}, x, indices)
}

// alongPair broadcasts x and indices against each other on all axes but one.
func alongPair(x, indices *value, axis int) (*value, *value, int) {
	clash := func(i int) bool {
		return i != axis && x.Shape[i] != indices.Shape[i] && x.Shape[i] != 1 && indices.Shape[i] != 1
	}
	if x.Rank() != indices.Rank() || slices.ContainsFunc(allAxes(x), clash) {
		x.Builder().Fail("x is %v and indices %v; they must agree on all axes but %d", x.Type, indices.Type, axis)
	}
	shape := slices.Clone(x.Shape)
	for i, size := range indices.Shape {
		if i != axis && shape[i] == 1 {
			shape[i] = size
		}
	}
	indexShape := list.With(shape, axis, indices.Shape[axis])
	return broadcastTo(x, shape), broadcastTo(indices, indexShape), axis
}

func oneHot(indices *value, n int) *value {
	shape := append(slices.Clone(indices.Shape), n)
	repeated := broadcast(indices, shape, allAxes(indices))
	return pointwise("eq", repeated, indicesAlong(indices.Builder(), tensor.Shape{n}, 0))
}

// subscript is x[key]. It goes from the last axis to the first, so that dropping one does not renumber the others.
func subscript(c *call) *value {
	x := c.tensor("x")
	keys, ok := asList(c.args["key"])
	if !ok {
		keys = []any{c.args["key"]}
	}
	if len(keys) > x.Rank() {
		c.Fail("%v has too few axes for %d indices", x.Type, len(keys))
	}
	// NumPy would pair the elements of two such tensors, where one take after another crosses them.
	holdsIndices := func(key any) bool {
		v, isTensor := key.(*value)
		return isTensor && v.Rank() > 0
	}
	if len(list.Filter(keys, holdsIndices)) > 1 {
		c.Fail("a key holds one tensor of indices at most; use take for each axis, or take_along")
	}
	for axis, key := range slices.Backward(keys) {
		c.args["an index"] = key
		if bounds, isRange := asList(key); isRange {
			if len(bounds) > 3 {
				c.Fail("a range is {start, stop, step}, got %d entries", len(bounds))
			}
			bounds = append(slices.Clone(bounds), nil, nil, nil)
			x = c.sliceRange(x, axis, bounds[0], bounds[1], bounds[2])
		} else if _, isTensor := key.(*value); isTensor {
			x = take(x, c.indices("an index", x.Shape[axis], true), axis)
		} else {
			i := c.checked(CheckIndex{x.Shape[axis], true}, c.int("an index", 0))
			x = squeeze(slice(x, axis, i, 1, 1), []int{axis})
		}
	}
	return x
}
