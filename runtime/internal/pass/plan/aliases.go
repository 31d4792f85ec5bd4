package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
)

// maxUpdateOps is how many ops may lie between some state and its next value.
const maxUpdateOps = 12

// resultAliases maps the number of a result to that of the parameter whose layout it must have, so that a training
// step can be called again on what it returns. Prepared is the program's graph after [prepare].
//
// A donation or a gradient has a layout hint that says so. Otherwise a step, which takes a gradient or has several
// results, is assumed to return the next value of each argument that it updates with no matmul in between. In
//
//	m' = 0.9*m + g; w' = w - m'
//
// w' is an update of both w and m. But the closest pairs are matched first, so w' goes with w, and m' with m.
func resultAliases(ctx context.Context, p Program, prepared *graph.Graph) map[int]int {
	numbers := map[*graph.Value]int{}
	for i, param := range p.Graph.Params {
		numbers[param] = i
		numbers[prepared.Params[i]] = i
	}
	aliases, taken := map[int]int{}, map[int]bool{}
	for i, v := range p.Graph.Results {
		if graph.Is[graph.LayoutHint](v.Producer()) && v.Node.Args[1].Node == nil {
			param := numbers[v.Node.Args[1]]
			aliases[i] = param
			taken[param] = p.Donated[param] // A parameter whose gradient is returned may have an update too.
		}
	}

	takesGradient := slices.ContainsFunc(prepared.Nodes, func(n *graph.Node) bool { return n.Origin.Backward })
	isStep := takesGradient || len(graph.Visible(prepared, prepared.Results)) > 1
	type update struct{ distance, result, param int }
	var updates []update
	for i, v := range graph.Each(ctx, prepared.Results) {
		for distance, sources := range updateSources(v) {
			for _, source := range sources {
				if source.Node == nil && source.Equal(v.Type) && (isStep || p.Donated[numbers[source]]) {
					updates = append(updates, update{distance, i, numbers[source]})
				}
			}
		}
	}
	slices.SortStableFunc(updates, func(a, b update) int { return cmp.Compare(a.distance, b.distance) })
	for _, u := range updates {
		if _, matched := aliases[u.result]; !matched && !taken[u.param] {
			aliases[u.result] = u.param
			taken[u.param] = true
		}
	}
	return aliases
}

// updateSources lists the values of its own shape that v is an update of, by their distance from it.
func updateSources(v *graph.Value) (byDistance [][]*graph.Value) {
	seen := map[*graph.Value]bool{}
	frontier := []*graph.Value{v}
	for len(frontier) > 0 && len(byDistance) <= maxUpdateOps {
		byDistance = append(byDistance, frontier)
		var next []*graph.Value
		for _, later := range frontier {
			for _, earlier := range directlyUpdated(later) {
				if !seen[earlier] && slices.Equal(earlier.Shape, v.Shape) {
					seen[earlier] = true
					next = append(next, earlier)
				}
			}
		}
		frontier = next
	}
	return byDistance
}

// directlyUpdated returns the arguments of its node that v may be the next value of.
func directlyUpdated(v *graph.Value) []*graph.Value {
	loop, isLoop := graph.LoopOf(v.Producer())
	switch {
	case isLoop && v.Index < loop.Carried:
		return v.Node.Args[v.Index : v.Index+1]
	case isLoop || v.Node == nil || isMatmulLike(v.Node):
		return nil
	default:
		return v.Node.Args
	}
}

// isMatmulLike reports whether a node is a matmul, a convolution, an attention, or a custom op that may be one.
func isMatmulLike(n *graph.Node) bool {
	class := n.Cost().Class
	return class == hardware.Matrix || class == hardware.Attention || graph.Is[graph.UserDefined](n.Op)
}
