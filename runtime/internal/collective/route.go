package collective

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Route is a chain of collectives from one layout to another.
type Route struct {
	Steps []Op
	// Bytes adds up what the busiest device receives in each step.
	Bytes float64

	typ tensor.Type
	// end is the layout after the last step.
	end *mesh.Attr
}

// Reshard returns the cheapest route that it knows between two layouts of a tensor.
func Reshard(t tensor.Type, from, to *mesh.Attr) Route {
	start := Route{typ: t, end: from}
	switch {
	case from.Equal(to):
		return start
	case to == nil:
		return Reshard(t, from, from.Mesh().Replicated(t.Rank())).exchange(nil)
	case len(from.Partial()) == 0:
		return start.exchange(to)
	case !from.Mesh().Equal(to.Mesh()):
		return Reshard(t, from, from.Reduced()).exchange(to)
	case staysPending(from, to):
		return start.exchange(to)
	case len(to.Partial()) > 0:
		reduced, _ := to.Mesh().Attr(to.Splits(), nil, mesh.Sum) // It uses fewer axes than to.
		return Reshard(t, from, reduced).exchange(to)
	}
	return slices.MinFunc(start.reductions(to), func(a, b Route) int { return cmp.Compare(a.Bytes, b.Bytes) })
}

// staysPending reports whether one exchange takes a pending reduction to another of its kind. It can make more axes
// pending, or reduce-scatter along some and leave the others.
func staysPending(from, to *mesh.Attr) bool {
	before, after := from.Partial(), to.Partial()
	scattersTheRest := len(after) > 0 && isSubset(after, before) && isSubset(list.Without(before, after), splitAxes(to))
	return from.Combiner() == to.Combiner() && (isSubset(before, after) || scattersTheRest)
}

// reductions lists ways to finish a pending reduction on the way to a layout on the same mesh.
// Each first shrinks the blocks, along the axes that the target splits.
func (r Route) reductions(to *mesh.Attr) []Route {
	from := r.end
	layout := func(splits [][]int, pending []int) *mesh.Attr {
		attr, _ := from.Mesh().Attr(splits, pending, from.Combiner()) // No axis is used twice.
		return attr
	}
	// finer has the splits of both layouts, and so the smallest blocks to all-reduce.
	finer := make([][]int, r.typ.Rank())
	for axis := range finer {
		finer[axis] = slices.Concat(from.Dim(axis), list.Without(to.Dim(axis), splitAxes(from)))
	}
	unscattered := list.Without(from.Partial(), splitAxes(to))
	routes := []Route{
		r.exchange(layout(finer, unscattered)).allReduce().exchange(to),
		r.exchange(layout(to.Splits(), unscattered)).allReduce(),
	}
	// Where blocks must travel anyway, a reduce-scatter saves the second half of an all-reduce.
	mustTravel := !slices.EqualFunc(finer, to.Splits(), slices.Equal)
	if mustTravel && len(unscattered) > 0 {
		block := layout(finer, nil).Block(r.typ.Shape, 0).Shape
		longest := slices.Index(block, slices.Max(block))
		scattered := list.With(finer, longest, slices.Concat(finer[longest], unscattered))
		routes = append(routes, r.exchange(layout(scattered, nil)).exchange(to))
	}
	return routes
}

func (r Route) then(step Op) Route {
	from, to := step.Layouts()
	if from.Equal(to) {
		return r
	}
	return Route{Steps: append(slices.Clip(r.Steps), step), Bytes: r.Bytes + Worst(step), typ: r.typ, end: to}
}

func (r Route) exchange(to *mesh.Attr) Route {
	return r.then(Exchange{Args: []tensor.Type{r.typ}, From: []*mesh.Attr{r.end}, Result: r.typ, To: to})
}

func (r Route) allReduce() Route { return r.then(AllReduce{r.typ, r.end, r.end.Reduced()}) }
