package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// Align returns the one layout to which Paddle would bring the list argument of concat or stack,
// given the layouts that the values carry. For any other op it returns nil.
func (d *Def) Align(b *graph.Builder, args ...any) *mesh.Attr {
	if d.joined == nil {
		return nil
	}
	c := bind(b, d.Signature, args)
	xs := list.Map(c.list("xs"), func(item any) *value { return c.asTensor("each entry of xs", item) })
	full := list.Filter(xs, func(x *value) bool { return x.Shape.Size() > 0 && x.Attr != nil })
	if len(full) == 0 {
		return nil
	}
	xs = list.Filter(xs, func(x *value) bool { return x.Shape.Size() > 0 })
	attr, err := alignment(full[0].Attr, xs, list.Without(allAxes(xs[0]), d.joined(c, xs[0])))
	if err != nil {
		c.Fail("%w", err)
	}
	return attr
}

// alignment keeps each mesh axis on which all the tensors agree. It gives each other one to the
// candidate axis that the least data lacks a split on.
func alignment(first *mesh.Attr, xs []*value, candidates []int) (*mesh.Attr, error) {
	const replicated, pending = -1, -2
	role := func(x *value, meshAxis int) int {
		if slices.Contains(x.Attr.Partial(), meshAxis) {
			return pending - int(x.Attr.Combiner())
		}
		return slices.IndexFunc(x.Attr.Splits(), func(axes []int) bool { return slices.Contains(axes, meshAxis) })
	}
	m, dims := first.Mesh(), make([][]int, xs[0].Rank())
	var partial, disputed []int
	for meshAxis := range m.Shape() {
		own := role(xs[0], meshAxis)
		switch {
		case slices.ContainsFunc(xs, func(x *value) bool { return role(x, meshAxis) != own }):
			disputed = append(disputed, meshAxis)
		case own < replicated:
			partial = append(partial, meshAxis)
		case slices.Contains(candidates, own):
			dims[own] = append(dims[own], meshAxis)
			slices.SortFunc(dims[own], func(a, b int) int { return slices.Index(first.Dim(own), a) - slices.Index(first.Dim(own), b) })
		}
	}
	cost := func(axis int) (elements int) {
		for _, x := range xs {
			if len(x.Attr.Dim(axis)) == 0 {
				elements += x.Block(0).Shape.Size()
			}
		}
		return elements
	}
	for _, meshAxis := range disputed {
		open := list.Filter(candidates, func(axis int) bool {
			return dims[axis] == nil && !slices.ContainsFunc(xs, func(x *value) bool { return x.Shape[axis] < m.AxisSize(meshAxis) })
		})
		if len(open) > 0 {
			dims[slices.MinFunc(open, func(a, b int) int { return cost(a) - cost(b) })] = []int{meshAxis}
		}
	}
	return m.Attr(dims, partial, first.Combiner())
}
