package op

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
)

// resolve counts a negative axis from the end of rank axes, which x is blamed for.
func (c *call) resolve(axis, rank int, x *value) int {
	if axis < -rank || axis >= rank {
		c.Fail("axis %d is out of range for %v", axis, x.Type)
	}
	return (axis + rank) % rank
}

func (c *call) axis(x *value, otherwise int) int {
	return c.resolve(c.int("axis", otherwise), x.Rank(), x)
}

// axes returns distinct axes among rank, in the order given.
func (c *call) axes(name string, rank int, x *value) []int {
	axes := list.Map(c.ints(name), func(axis int) int { return c.resolve(axis, rank, x) })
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

func allAxes(x *value) []int { return list.Range(0, x.Rank()) }
