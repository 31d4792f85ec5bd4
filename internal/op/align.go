package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// Align returns the one layout to which PaddlePaddle's SPMD rules would bring the list argument of concat or stack,
// given the layouts that the values carry. For any other op it returns nil.
func (d *Def) Align(b *graph.Builder, args ...any) *mesh.Attr {
	if d.joinedAxes == nil {
		return nil
	}
	c := bind(b, d.Signature, args)
	xs := list.Map(c.list("xs"), func(item any) *value { return c.asTensor("each entry of xs", item) })
	xs = list.Filter(xs, func(x *value) bool { return x.Shape.Size() > 0 })
	sharded := list.Filter(xs, func(x *value) bool { return x.Attr != nil })
	if len(sharded) == 0 {
		return nil
	}
	candidates := list.Without(allAxes(xs[0]), d.joinedAxes(c, xs[0]))
	attr, err := alignment(sharded[0].Attr, xs, candidates)
	if err != nil {
		c.Fail("%w", err)
	}
	return attr
}

// alignment keeps each mesh axis that all the tensors use alike. It gives each other one to the candidate axis on
// which the fewest elements would have to be split.
//
// Joined along axis 0, tensors laid out as "-,x" and "x,-" are both brought to "-,x".
func alignment(first *mesh.Attr, xs []*value, candidates []int) (*mesh.Attr, error) {
	m, splits := first.Mesh(), make([][]int, xs[0].Rank())
	var partial, disputed []int
	for meshAxis := range m.Rank() {
		use := useOf(xs[0].Attr, meshAxis)
		agreed := !slices.ContainsFunc(xs, func(x *value) bool { return useOf(x.Attr, meshAxis) != use })
		switch {
		case !agreed:
			disputed = append(disputed, meshAxis)
		case use.pending:
			partial = append(partial, meshAxis)
		case slices.Contains(candidates, use.axis):
			splits[use.axis] = append(splits[use.axis], meshAxis)
			order := first.Dim(use.axis)
			slices.SortFunc(splits[use.axis], func(a, b int) int {
				return slices.Index(order, a) - slices.Index(order, b)
			})
		}
	}
	for _, meshAxis := range disputed {
		open := list.Filter(candidates, func(axis int) bool {
			tooShort := slices.ContainsFunc(xs, func(x *value) bool { return x.Shape[axis] < m.AxisSize(meshAxis) })
			return splits[axis] == nil && !tooShort
		})
		if len(open) > 0 {
			cheapest := slices.MinFunc(open, func(a, b int) int { return unsplit(xs, a) - unsplit(xs, b) })
			splits[cheapest] = []int{meshAxis}
		}
	}
	return m.Attr(splits, partial, first.Combiner())
}

// meshAxisUse is what a layout does with one mesh axis.
type meshAxisUse struct {
	// axis is the axis of the tensor that it splits, or -1.
	axis int
	// pending says that a reduction by combiner is pending over it.
	pending  bool
	combiner mesh.Combiner
}

func useOf(attr *mesh.Attr, meshAxis int) meshAxisUse {
	if slices.Contains(attr.Partial(), meshAxis) {
		return meshAxisUse{axis: -1, pending: true, combiner: attr.Combiner()}
	}
	splitsIt := func(meshAxes []int) bool { return slices.Contains(meshAxes, meshAxis) }
	return meshAxisUse{axis: slices.IndexFunc(attr.Splits(), splitsIt)}
}

// unsplit counts the elements, on one device, of the tensors that are not split along an axis.
func unsplit(xs []*value, axis int) (elements int) {
	for _, x := range xs {
		if len(x.Attr.Dim(axis)) == 0 {
			elements += x.Block(0).Shape.Size()
		}
	}
	return elements
}
