package op

import (
	"slices"

	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func searches() []Def {
	return []Def{{
		Name:      "searchsorted",
		Signature: "x, values, {side}",
		build:     searchSorted,
		Doc: "For each value, the index at which it would keep the last axis of x sorted: before its equals, or with " +
			`the side "right" after them. Any leading axes of x are those of values. An unsorted x is an error.`,
		Samples: samples{
			{ascending(7), floats(3, 4)},
			{ascending(3, 4), floats(3, 5), options{"side": "right"}},
		},
	}}
}

// searchSorted is a binary search of all values in step. Its steps depend on the length alone, so it has no branch.
func searchSorted(c *call) *value {
	x, values := c.comparable()
	axis := c.resolveAxis(-1, x.Rank(), x)
	at := slicesAt(1, values.Rank(), 0)
	if axis > 0 {
		if values.Rank() != x.Rank() || !slices.Equal(values.Shape[:axis], x.Shape[:axis]) {
			c.Fail("x is %v and values %v; they must agree on all axes but the last", x.Type, values.Type)
		}
		at = along(x.Rank(), axis)
	}
	afterEquals := c.choice("side", "left", "right") == "right"

	size := x.Shape[axis]
	index := full(c.Builder, values.Shape, 0, indexDType(size))
	// Each answer is among some candidates from its index on. The element before the upper half tells which half.
	for candidates := size + 1; candidates > 1; candidates -= candidates / 2 {
		half := candidates / 2
		element := apply(Gather{at}, x, add(index, half-1))
		if afterEquals {
			index = where(inOrderWith(element, values), add(index, half), index)
		} else {
			index = where(inOrderWith(values, element), index, add(index, half))
		}
	}
	if size < 2 {
		return index
	}
	neighbours := inOrderWith(slice(x, axis, 0, size-1, 1), slice(x, axis, 1, size-1, 1))
	isSorted := reduce(mesh.Min, neighbours, allAxes(x))
	return Assert(index, broadcastTo(isSorted, index.Shape), "x must be sorted in ascending order")
}

// comparable returns the arguments x and values in one dtype, which rounds no 32-bit integer.
func (c *call) comparable() (x, values *value) {
	x, operand := c.tensor("x"), c.operand("values")
	d := commonDType([]any{x, operand})
	for _, side := range []any{x, operand} {
		if v, ok := side.(*value); ok && d.IsFloat() && v.DType.IsInteger() {
			d = tensor.F64
		}
	}
	return cast(stopGradientOf(x), d), stopGradientOf(literal(c.Builder, operand, d))
}

// inOrderWith is first <= second in the order of a sort, where NaN is largest.
func inOrderWith(first, second *value) *value {
	holds := pointwise("le", first, second)
	if !first.DType.IsFloat() {
		return holds
	}
	return or(holds, pointwise("ne", second, second))
}
