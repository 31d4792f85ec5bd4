package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/runtime/client"
)

func vmap(c call) int {
	f, option := c.arg(1, "f").callable(), c.arg(2, "options").options("in_axes", "out_axes")
	inAxes, outAxes := option("in_axes").mappedAxes(), option("out_axes").mappedAxes()
	return c.push(c.function(c.name, func(c call) int {
		var out forest
		in := c.gather(c.from(1)...)
		onExample := func(example []*client.Array) ([]*client.Array, []int, error) {
			out = c.state(c.invokeForAll("examples", f, c.with(in, example)...)...)
			return out.arrays, outAxes.ofTensors(c, out, "results"), nil
		}
		results, err := c.client.Vmap(c.context(), onExample, inAxes.ofTensors(c, in, "arguments"), in.arrays...)
		return c.deliver(out, results, err)
	}, f, option("in_axes").value, option("out_axes").value))
}

// mappedAxes is the in_axes or the out_axes of vmap.
type mappedAxes struct {
	name string
	// each has an axis for each value. If it is nil, all has that of all of them.
	each []int
	all  int
}

func (in input) mappedAxes() mappedAxes {
	axis := func(in input) int {
		if in.value == lua.LFalse {
			return client.Unmapped
		}
		if in.value.Type() != lua.LTNumber {
			in.wrong("an axis or false")
		}
		return in.int()
	}
	if in.value.Type() == lua.LTTable {
		return mappedAxes{name: in.name, each: items(in, axis)}
	}
	return mappedAxes{name: in.name, all: or(in, axis, 0)}
}

// ofTensors gives each tensor of some values the axis of its value.
func (a mappedAxes) ofTensors(c call, values forest, what string) (axes []int) {
	if a.each != nil && len(a.each) != len(values.trees) {
		c.fail("%s has %d entries for %d %s", a.name, len(a.each), len(values.trees), what)
	}
	for i, arrays := range values.arraysByTree() {
		axis := a.all
		if a.each != nil {
			axis = a.each[i]
		}
		axes = append(axes, slices.Repeat([]int{axis}, len(arrays))...)
	}
	return axes
}
