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
	at  *mesh.Attr
}

// Reshard returns the cheapest route that it knows between two layouts of a tensor.
func Reshard(t tensor.Type, from, to *mesh.Attr) Route {
	start := Route{typ: t, at: from}
	switch {
	case from.Equal(to):
		return start
	case to == nil:
		return Reshard(t, from, from.Mesh().Replicated(t.Rank())).exchange(nil)
	case len(from.Partial()) == 0:
		return start.exchange(to)
	case !from.Mesh().Equal(to.Mesh()):
		return Reshard(t, from, from.Reduced()).exchange(to)
	case from.Combiner() == to.Combiner() && len(list.Without(from.Partial(), to.Partial())) == 0:
		return start.exchange(to)
	case from.Combiner() == to.Combiner() && len(to.Partial()) > 0 && len(list.Without(to.Partial(), from.Partial())) == 0 &&
		len(list.Without(from.Partial(), slices.Concat(append(slices.Clip(to.Splits()), to.Partial())...))) == 0:
		return start.exchange(to) // It scatters along some axes, and leaves the others pending.
	case len(to.Partial()) > 0:
		whole, _ := to.Mesh().Attr(to.Splits(), nil, mesh.Sum) // It uses fewer axes than to.
		return Reshard(t, from, whole).exchange(to)
	}
	return slices.MinFunc(start.reductions(to), func(a, b Route) int { return cmp.Compare(a.Bytes, b.Bytes) })
}

// reductions lists ways to finish a pending reduction on the way to a layout on the same mesh.
// Each first shrinks the blocks, along the axes that the target splits.
func (r Route) reductions(to *mesh.Attr) []Route {
	from, m := r.at, r.at.Mesh()
	taken, unsplit := slices.Concat(from.Splits()...), list.Without(from.Partial(), slices.Concat(to.Splits()...))
	layout := func(dims [][]int, partial []int) *mesh.Attr {
		attr, _ := m.Attr(dims, partial, from.Combiner()) // No axis is used twice.
		return attr
	}
	finer := make([][]int, r.typ.Rank())
	for axis := range finer {
		finer[axis] = slices.Concat(from.Dim(axis), list.Without(to.Dim(axis), taken))
	}
	routes := []Route{
		r.exchange(layout(finer, unsplit)).allReduce().exchange(to),
		r.exchange(layout(to.Splits(), unsplit)).allReduce(),
	}
	// Where blocks must travel anyway, scattering saves the second half of an all-reduce.
	if block := layout(finer, nil).Block(r.typ.Shape, 0).Shape; len(unsplit) > 0 && !slices.EqualFunc(finer, to.Splits(), slices.Equal) {
		longest := slices.Index(block, slices.Max(block))
		routes = append(routes, r.exchange(layout(list.With(finer, longest, slices.Concat(finer[longest], unsplit)), nil)).exchange(to))
	}
	return routes
}

func (r Route) then(step Op) Route {
	from, to := step.Layouts()
	if from.Equal(to) {
		return r
	}
	return Route{append(slices.Clip(r.Steps), step), r.Bytes + Worst(step), r.typ, to}
}

func (r Route) exchange(to *mesh.Attr) Route {
	return r.then(Exchange{Args: []tensor.Type{r.typ}, From: []*mesh.Attr{r.at}, Result: r.typ, To: to})
}

func (r Route) allReduce() Route { return r.then(AllReduce{r.typ, r.at, r.at.Reduced()}) }
