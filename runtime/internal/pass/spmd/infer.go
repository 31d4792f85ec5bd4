package spmd

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
)

// Infer partitions the graph of one op, and reads off the layouts in which it works on its arguments,
// and those in which its results come out.
func Infer(ctx context.Context, g *graph.Graph, o Options) (args, results []*mesh.Attr) {
	g = Partition(ctx, g, o)
	firstUser := map[*graph.Value]*graph.Node{}
	for _, n := range slices.Backward(g.Nodes) {
		for _, arg := range n.Args {
			firstUser[arg] = n
		}
	}
	outputs := list.Map(g.Results, func(v *graph.Value) *graph.Value {
		for o.Results != nil && v.Node != nil && isReshard(v.Node) {
			v = v.Node.Args[0]
		}
		return v
	})
	var needed func(v *graph.Value) *mesh.Attr
	needed = func(v *graph.Value) *mesh.Attr {
		n := firstUser[v]
		switch {
		case n == nil || v.Node != nil && slices.Contains(outputs, v):
			return v.Attr
		case isReshard(n):
			return needed(n.Results[0])
		case len(n.Args) > 1 || !isLight(n):
			return v.Attr
		}
		later := needed(n.Results[0])
		if later == nil || later.Equal(n.Results[0].Attr) {
			return v.Attr
		}
		f := factoring{Rule: ruleOf(n), mesh: later.Mesh()}
		a, _ := f.project(later, f.Results[0])
		attr, _ := f.mesh.Attr(f.dims(a, f.Args[0]), nil, mesh.Sum) // A projection uses no axis twice.
		return attr
	}
	return list.Map(g.Params, needed), graph.Attrs(outputs)
}

func isReshard(n *graph.Node) bool {
	exchange, ok := n.Op.(collective.Exchange)
	_, reduces := n.Op.(collective.AllReduce)
	return reduces || ok && exchange.Pieces == nil
}

// isLight reports whether a node works element by element, or only rearranges its argument.
func isLight(n *graph.Node) bool {
	class := n.Cost().Class
	return class == hardware.Elementwise || class == hardware.Reindexing
}
