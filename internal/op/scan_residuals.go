package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
)

// A residual is a value of the forward pass that the backward pass needs. A scan stacks one for each iteration,
// unless computing it again is cheap and saves memory.

// rematerialising returns the backward pass of a loop's body, changed to compute again what is not worth stacking.
// Operands are the parameters of the body that outlast the loop.
func rematerialising(b *graph.Builder, backward graph.Region, operands []*value) graph.Region {
	recompute := notWorthStacking(backward.Captured, operands)
	recomputed := map[*value]*value{}
	var supply func(v *value) *value
	supply = func(v *value) *value {
		if !recompute[v] {
			return v
		}
		if recomputed[v] == nil {
			args := list.Map(v.Node.Args, supply)
			b.Origin = v.Node.Origin
			b.Origin.Backward = true
			recomputed[v] = b.Apply(v.Node.Op, args...)[v.Index]
		}
		return recomputed[v]
	}
	copyNode := func(n *graph.Node, args []*value) []*value {
		args = list.Map(args, supply)
		b.Origin = n.Origin
		return b.Apply(n.Op, args...)
	}
	ownParams := backward.Params[:len(backward.Params)-len(backward.Captured)]
	return b.Region(ownParams, func(dy []*value) []*value {
		results := graph.Walk(backward.Graph, slices.Concat(dy, backward.Captured), copyNode)
		return list.Map(results, supply)
	})
}

// notWorthStacking marks two kinds of residual, and what lies on the way to them:
//   - those that follow from the operands by light work alone, such as a gathered weight;
//   - the views and widenings of one value, where together they take more memory than it does.
func notWorthStacking(residuals, operands []*value) map[*value]bool {
	recompute, visited := map[*value]bool{}, map[*value]bool{}
	var followsLightly func(v *value) bool
	followsLightly = func(v *value) bool {
		if v.Node == nil {
			return slices.Contains(operands, v)
		}
		if !visited[v] {
			visited[v] = true
			isHeavy := func(arg *value) bool { return !followsLightly(arg) }
			recompute[v] = isLight(v.Node) && !slices.ContainsFunc(v.Node.Args, isHeavy)
		}
		return recompute[v]
	}
	views, viewBytes := map[*value][]*value{}, map[*value]int{}
	for _, residual := range residuals {
		if followsLightly(residual) {
			continue
		}
		var chain []*value
		source := residual
		for source.Node != nil && isViewOrWidening(source.Node) {
			chain = append(chain, source)
			source = source.Node.Args[0]
		}
		views[source] = append(views[source], chain...)
		viewBytes[source] += residual.Bytes()
	}
	for source, chain := range views {
		for _, v := range chain {
			recompute[v] = viewBytes[source] > source.Bytes()
		}
	}
	return recompute
}

func isLight(n *graph.Node) bool {
	switch n.Op.(type) {
	case graph.Constraint, graph.OpenConstraint, graph.Cheap:
		return true
	}
	return n.Cost().Class == hardware.Elementwise || n.Cost().Class == hardware.Reindexing
}

func isViewOrWidening(n *graph.Node) bool {
	widens := graph.Is[graph.Conversion](n.Op) && n.Results[0].DType.Size() >= n.Args[0].DType.Size()
	return widens || n.Cost().Class == hardware.Reindexing
}
