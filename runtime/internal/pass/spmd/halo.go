package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/tensor"
)

// addHalo has each device fetch its window of the first argument, if a choice splits an axis that the
// op slides along. The windows overlap, so they are laid end to end as the blocks of a longer tensor.
func (p *partitioner) addHalo(c *choice, n *graph.Node, o graph.Windowed, f factoring) {
	types, layout := graph.Types(n.Args), c.args[0]
	axes := list.Filter(list.Range(0, types[0].Rank()), func(axis int) bool {
		factor := f.Args[0][axis]
		return factor != graph.Whole && f.Factors[factor].Halo && f.mesh.Parts(layout.Dim(axis)) > 1
	})
	if len(axes) == 0 {
		return
	}
	c.args[0] = p.settled(n.Args[:1])[0]
	c.halo = &collective.Exchange{
		Args: types[:1], From: c.args[:1], To: layout, Result: tensor.Type{DType: types[0].DType, Shape: slices.Clone(types[0].Shape)},
		Pieces: []graph.Piece{{Spans: list.Map(types[0].Shape, graph.WholeSpan)}}, Windows: map[int][]graph.Span{},
	}
	for _, axis := range axes {
		parts, size := f.mesh.Parts(layout.Dim(axis)), f.sizeBeside(n, f.Args[0][axis])
		block := (size + parts - 1) / parts
		longest, _ := o.Window(types, axis, 0, block)
		c.halo.Result.Shape[axis] = parts * longest
		c.halo.Windows[axis] = list.Map(list.Range(0, parts), func(part int) graph.Span {
			start := min(part*block, size)
			_, filled := o.Window(types, axis, start, min(block, size-start))
			return filled
		})
	}
	c.op, c.bytes = o.OnWindows(types, axes), collective.Worst(*c.halo)
}

// sizeBeside returns the size of a factor in the results or the arguments after the first.
func (f factoring) sizeBeside(n *graph.Node, factor int) int {
	values := slices.Concat(n.Args[1:], n.Results)
	for i, factors := range slices.Concat(f.Args[1:], f.Results) {
		if axis := slices.Index(factors, factor); axis >= 0 {
			return values[i].Shape[axis]
		}
	}
	return 0
}
