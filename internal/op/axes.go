package op

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// resolveAxis counts a negative axis from the end: -1 of 3 axes is 2. An error names the tensor x.
func (c *call) resolveAxis(axis, rank int, x *value) int {
	if axis < -rank || axis >= rank {
		c.Fail("axis %d is out of range for %v", axis, x.Type)
	}
	return (axis + rank) % rank
}

func (c *call) axis(x *value, otherwise int) int {
	return c.resolveAxis(c.int("axis", otherwise), x.Rank(), x)
}

// axes returns distinct axes among rank, in the order given.
func (c *call) axes(name string, rank int, x *value) []int {
	axes := list.Map(c.ints(name), func(axis int) int { return c.resolveAxis(axis, rank, x) })
	for i, axis := range axes {
		if slices.Contains(axes[:i], axis) {
			c.Fail("axis %d of %v is given twice", axis, x.Type)
		}
	}
	return axes
}

// axesOrAll returns the sorted axes of x that the argument "axis" names, or all of them.
func (c *call) axesOrAll(x *value) []int {
	if !c.has("axis") {
		return allAxes(x)
	}
	return slices.Sorted(slices.Values(c.axes("axis", x.Rank(), x)))
}

func lastAxis(x *value) int { return x.Rank() - 1 }

func allAxes(x *value) []int { return list.Range(0, x.Rank()) }

// axisOrFlat returns the arguments x and axis. Without an axis, x is flattened.
func (c *call) axisOrFlat() (*value, int) {
	x := c.tensor("x")
	if !c.has("axis") {
		x = reshape(x, tensor.Shape{x.Shape.Size()})
	}
	return x, c.axis(x, 0)
}
