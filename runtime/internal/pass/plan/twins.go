package plan

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/op"
)

// twins maps the number of a result to that of the parameter whose layout it must have. Traced is a graph
// before [withoutHints], and g the same after.
//
// A donation or a gradient says so itself. Otherwise a step, which takes a gradient or has several results,
// is taken to return the next state of each argument that it updates with no matrix product in between.
func twins(traced, g *graph.Graph, donated []bool) map[int]int {
	twins, taken := map[int]int{}, map[int]bool{}
	numbers := map[*graph.Value]int{}
	for i := range g.Params {
		numbers[g.Params[i]], numbers[traced.Params[i]] = i, i
	}
	for i, v := range traced.Results {
		if _, ok := v.Producer().(op.ShardLike); ok {
			if like := v.Node.Args[1]; like.Node == nil {
				twins[i], taken[numbers[like]] = numbers[like], donated[numbers[like]]
			}
		}
	}
	isStep := len(graph.Visible(g, g.Results)) > 1 || slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Origin.Backward })
	type pair struct{ distance, result, param int }
	var pairs []pair
	for i, v := range g.Results {
		for distance, level := range updated(v) {
			for _, p := range level {
				if p.Node == nil && p.Equal(v.Type) && (isStep || donated[numbers[p]]) {
					pairs = append(pairs, pair{distance, i, numbers[p]})
				}
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(a.distance, b.distance) })
	for _, p := range pairs {
		if _, known := twins[p.result]; !known && !taken[p.param] {
			twins[p.result], taken[p.param] = p.param, true
		}
	}
	return twins
}

// maxUpdate is how many ops may lie between some state and its next value.
const maxUpdate = 12

// updated lists the values of its own shape that v is an update of, by their distance from it.
func updated(v *graph.Value) (levels [][]*graph.Value) {
	seen := map[*graph.Value]bool{}
	for level := []*graph.Value{v}; len(level) > 0 && len(levels) <= maxUpdate; {
		var next []*graph.Value
		for _, later := range level {
			for _, earlier := range predecessors(later) {
				if !seen[earlier] && slices.Equal(earlier.Shape, v.Shape) {
					seen[earlier], next = true, append(next, earlier)
				}
			}
		}
		levels, level = append(levels, level), next
	}
	return levels
}

func predecessors(v *graph.Value) []*graph.Value {
	carried := 0
	switch o := v.Producer().(type) {
	case nil, op.Custom:
		return nil
	case op.Scan:
		carried = o.Carried
	case op.While:
		carried = o.Carried
	default:
		if v.Node.Cost().Class < hardware.Matrix {
			return v.Node.Args
		}
	}
	if v.Index < carried {
		return v.Node.Args[v.Index:][:1]
	}
	return nil
}
