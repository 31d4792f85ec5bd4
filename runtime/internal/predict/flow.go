package predict

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/op"
)

// flow says which values lie off the chain of heavy work that runs through a graph: weights on their
// way in, and gradients on their way out. Their collectives can run early or late.
type flow struct {
	// follows marks the values that come after some heavy work, and precedes those that come before some.
	follows, precedes map[*graph.Value]bool
}

// flowOf takes the chain to come in at some parameters, and to go on from some results.
func flowOf(g *graph.Graph, taken, given []*graph.Value) flow {
	f := flow{make(map[*graph.Value]bool, len(g.Nodes)), make(map[*graph.Value]bool, len(g.Nodes))}
	mark(f.follows, taken)
	mark(f.precedes, given)
	heavy := make([]bool, len(g.Nodes))
	for i, n := range g.Nodes {
		if heavy[i] = isHeavy(n); heavy[i] || anyMarked(f.follows, n.Args) {
			mark(f.follows, n.Results)
		}
	}
	for i, n := range slices.Backward(g.Nodes) {
		if heavy[i] || anyMarked(f.precedes, n.Results) {
			mark(f.precedes, n.Args)
		}
	}
	return f
}

func isHeavy(n *graph.Node) bool {
	switch n.Op.(type) {
	case graph.Nested, op.Custom:
		return true
	}
	return n.Cost().Class >= hardware.Matrix
}

func mark(set map[*graph.Value]bool, values []*graph.Value) {
	for _, v := range values {
		set[v] = true
	}
}

func anyMarked(set map[*graph.Value]bool, values []*graph.Value) bool {
	return slices.ContainsFunc(values, func(v *graph.Value) bool { return set[v] })
}
