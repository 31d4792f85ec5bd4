package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/tensor"
)

// addHalo adds a halo exchange to a lowering that splits an axis along which the op slides a window, as a convolution
// does. Each device fetches the part of the first argument that its block of the result depends on.
//
// Those parts overlap, so they are laid end to end as the blocks of a longer tensor. A window of 3 over 8 elements,
// with its 6 results on 2 devices, makes a tensor of 10: elements 0 to 4, and then 3 to 7.
func (p *partitioner) addHalo(l *lowering, n *graph.Node, o graph.Windowed, r meshRule) {
	types := graph.Types(n.Args)
	input, layout := types[0], l.args[0]
	var haloAxes []int
	for axis, factor := range r.Args[0] {
		if factor != graph.Whole && r.Factors[factor].Halo && r.mesh.Parts(layout.Dim(axis)) > 1 {
			haloAxes = append(haloAxes, axis)
		}
	}
	if len(haloAxes) == 0 {
		return
	}
	l.args[0] = p.reducedLayout(n.Args[0]) // The exchange fetches it from wherever it is.
	l.halo = &collective.Exchange{
		Args:    types[:1],
		From:    l.args[:1],
		Result:  tensor.Type{DType: input.DType, Shape: slices.Clone(input.Shape)},
		To:      layout,
		Pieces:  []graph.Piece{{Spans: list.Map(input.Shape, graph.WholeSpan)}},
		Windows: map[int][]graph.Span{},
	}
	for _, axis := range haloAxes {
		parts := r.mesh.Parts(layout.Dim(axis))
		positions := r.windowPositions(n, r.Args[0][axis])
		perDevice := (positions + parts - 1) / parts
		longest, _ := o.Window(types, axis, 0, perDevice)
		windows := make([]graph.Span, parts)
		for part := range graph.Each(p.ctx, windows) {
			start := min(part*perDevice, positions)
			_, windows[part] = o.Window(types, axis, start, min(perDevice, positions-start))
		}
		l.halo.Result.Shape[axis] = parts * longest
		l.halo.Windows[axis] = windows
	}
	l.op = o.OnWindows(types, haloAxes)
	l.bytes = collective.Worst(p.ctx, *l.halo)
}

// windowPositions returns how many positions the window takes along a factor: the size of that factor in any tensor
// but the first argument.
func (r meshRule) windowPositions(n *graph.Node, factor int) int {
	values := slices.Concat(n.Args[1:], n.Results)
	for i, factors := range slices.Concat(r.Args[1:], r.Results) {
		if axis := slices.Index(factors, factor); axis >= 0 {
			return values[i].Shape[axis]
		}
	}
	return 0
}
