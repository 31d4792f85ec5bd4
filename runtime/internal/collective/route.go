package collective

import (
	"cmp"
	"context"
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
}

// partialRoute is a route that is still being extended.
type partialRoute struct {
	Route
	ctx context.Context
	typ tensor.Type
	// end is the layout after the last step.
	end *mesh.Attr
}

// Reshard returns the cheapest route that it knows between two layouts of a tensor.
func Reshard(ctx context.Context, t tensor.Type, from, to *mesh.Attr) Route {
	return partialRoute{ctx: ctx, typ: t, end: from}.reshard(to).Route
}

// reshard extends the route to a layout, which is nil for a plain tensor on no mesh.
func (r partialRoute) reshard(to *mesh.Attr) partialRoute {
	from := r.end
	switch {
	case from.Equal(to):
		return r
	case to == nil:
		return r.reshard(from.Mesh().Replicated(r.typ.Rank())).exchange(nil)
	case len(from.Partial()) == 0:
		return r.exchange(to)
	case !from.Mesh().Equal(to.Mesh()):
		return r.reshard(from.Reduced()).exchange(to)
	case staysPending(from, to):
		return r.exchange(to)
	case len(to.Partial()) > 0:
		reduced, _ := to.Mesh().Attr(to.Splits(), nil, mesh.Sum) // It uses fewer axes than to.
		return r.reshard(reduced).exchange(to)
	}
	return slices.MinFunc(r.reductions(to), func(a, b partialRoute) int { return cmp.Compare(a.Bytes, b.Bytes) })
}

// staysPending reports whether one exchange takes a pending reduction to another of its kind. It can make more axes
// pending, or reduce-scatter along some and leave the others.
func staysPending(from, to *mesh.Attr) bool {
	before, after := from.Partial(), to.Partial()
	scattersTheRest := len(after) > 0 && isSubset(after, before) && isSubset(list.Without(before, after), splitAxes(to))
	return from.Combiner() == to.Combiner() && (isSubset(before, after) || scattersTheRest)
}

// reductions lists ways to finish a pending reduction on the way to a layout on the same mesh.
// Each first shrinks the blocks, along the axes that the target splits. From [-,-] pending over x and y to [x,-],
// that is a reduce-scatter over x, and then an all-reduce of the smaller blocks over y.
func (r partialRoute) reductions(to *mesh.Attr) []partialRoute {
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
	routes := []partialRoute{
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

func (r partialRoute) then(step Op) partialRoute {
	from, to := step.Layouts()
	if from.Equal(to) {
		return r
	}
	r.Steps = append(slices.Clip(r.Steps), step)
	r.Bytes += Worst(r.ctx, step)
	r.end = to
	return r
}

func (r partialRoute) exchange(to *mesh.Attr) partialRoute {
	return r.then(Exchange{Args: []tensor.Type{r.typ}, From: []*mesh.Attr{r.end}, Result: r.typ, To: to})
}

func (r partialRoute) allReduce() partialRoute {
	return r.then(AllReduce{r.typ, r.end, r.end.Reduced()})
}
