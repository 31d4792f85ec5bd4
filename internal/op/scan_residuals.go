package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
)

// rematerialising returns the backward pass of a loop's body, changed to make again what is not worth stacking.
// Operands are the parameters of the body that outlast the loop.
func rematerialising(b *graph.Builder, back graph.Region, operands []*value) graph.Region {
	again, remade := notWorthKeeping(back.Captured, operands), map[*value]*value{}
	var supply func(v *value) *value
	supply = func(v *value) *value {
		if !again[v] {
			return v
		}
		if remade[v] == nil {
			args := list.Map(v.Node.Args, supply)
			b.Origin = v.Node.Origin
			b.Origin.Backward = true
			remade[v] = b.Apply(v.Node.Op, args...)[v.Index]
		}
		return remade[v]
	}
	return b.Region(back.Params[:len(back.Params)-len(back.Captured)], func(dy []*value) []*value {
		return list.Map(graph.Walk(back.Graph, slices.Concat(dy, back.Captured), func(n *graph.Node, args []*value) []*value {
			args = list.Map(args, supply)
			b.Origin = n.Origin
			return b.Apply(n.Op, args...)
		}), supply)
	})
}

// notWorthKeeping marks the values that follow from the operands by light work alone, such as gathered
// weights; and the views and widenings of a value, where those that are needed would take more than it does.
func notWorthKeeping(needed, operands []*value) map[*value]bool {
	again, visited := map[*value]bool{}, map[*value]bool{}
	var follows func(v *value) bool
	follows = func(v *value) bool {
		if v.Node == nil {
			return slices.Contains(operands, v)
		}
		if !visited[v] {
			visited[v] = true
			again[v] = isLight(v.Node) && !slices.ContainsFunc(v.Node.Args, func(arg *value) bool { return !follows(arg) })
		}
		return again[v]
	}
	views, bytes := map[*value][]*value{}, map[*value]int{}
	for _, v := range list.Filter(needed, func(v *value) bool { return !follows(v) }) {
		var chain []*value
		source := v
		for ; source.Node != nil && isViewOrWidening(source.Node); source = source.Node.Args[0] {
			chain = append(chain, source)
		}
		views[source], bytes[source] = append(views[source], chain...), bytes[source]+v.Bytes()
	}
	for source, all := range views {
		for _, v := range all {
			again[v] = bytes[source] > source.Bytes()
		}
	}
	return again
}

func isLight(n *graph.Node) bool {
	switch n.Op.(type) {
	case Shard, Constrain, graph.Cheap:
		return true
	}
	return n.Cost().Class == hardware.Elementwise || n.Cost().Class == hardware.Reindexing
}

func isViewOrWidening(n *graph.Node) bool {
	_, converts := n.Op.(Convert)
	return n.Cost().Class == hardware.Reindexing || converts && n.Results[0].DType.Size() >= n.Args[0].DType.Size()
}
