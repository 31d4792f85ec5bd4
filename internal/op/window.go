package op

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// This file reads the settings of a sliding window, for convolutions and pooling.

// maxWindow keeps sums and products of a window's settings from overflowing.
const maxWindow = 1 << 24

// perAxis returns a setting that is one number for all axes of space, or one for each. If it is not given, it is least.
func (c *call) perAxis(name string, rank, least int) []int {
	if !c.has(name) {
		return slices.Repeat([]int{least}, rank)
	}
	numbers := c.ints(name)
	if len(numbers) == 1 {
		numbers = slices.Repeat(numbers, rank)
	}
	if len(numbers) != rank || slices.Min(numbers) < least || slices.Max(numbers) > maxWindow {
		wanted := map[int]string{1: "a number", 2: "a number or a pair"}[rank]
		c.Fail("%s must be %s, from %d to %d; got %v", name, wanted, least, maxWindow, tensor.Shape(numbers))
	}
	return numbers
}

// padding returns how much to add at each end of some axes of the given sizes, for windows that span some elements.
// "same" makes room for one window in each stride, and puts an odd element after the end.
func (c *call) padding(sizes, spans, strides []int) (before, after []int) {
	rank := len(sizes)
	before, after = make([]int, rank), make([]int, rank)
	if _, isNamed := c.args["padding"].(string); isNamed {
		if c.choice("padding", "valid", "same") == "valid" {
			return before, after
		}
		for i, size := range sizes {
			windows := (size + strides[i] - 1) / strides[i]
			total := max((windows-1)*strides[i]+spans[i]-size, 0)
			before[i], after[i] = total/2, total-total/2
		}
		return before, after
	}

	entries, _ := asList(c.args["padding"])
	isList := func(entry any) bool {
		_, ok := asList(entry)
		return ok
	}
	if !slices.ContainsFunc(entries, isList) {
		both := c.perAxis("padding", rank, 0)
		return both, both
	}
	before, after = c.widths("padding", rank)
	if most := slices.Max(slices.Concat(before, after)); most > maxWindow {
		c.Fail("padding must be from 0 to %d; got %d", maxWindow, most)
	}
	return before, after
}

// onLastAxes gives the leading axes of x a width of 0.
func onLastAxes(x *value, widths []int) []int {
	return list.Scatter(widths, list.Range(x.Rank()-len(widths), x.Rank()), x.Rank())
}
