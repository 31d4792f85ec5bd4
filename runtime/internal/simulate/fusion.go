package simulate

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/op"
)

// fusion says which values a compiler would never store: views, widenings, and elementwise results whose
// one user can compute them on the fly.
type fusion struct {
	inlined map[*graph.Value]bool
	// stored holds, for each inlined value, the stored ones that it is computed from.
	stored map[*graph.Value][]*graph.Value
}

// maxFusedInputs is how many stored values one kernel reads, at most.
const maxFusedInputs = 16

func (s *simulation) fusion(g *graph.Graph) fusion {
	if _, ok := s.fusions[g]; !ok {
		s.fusions[g] = fuse(g, s.Stack.Eager)
	}
	return s.fusions[g]
}

// fuse, if eager, does not fuse the ops of different calls.
func fuse(g *graph.Graph, eager bool) fusion {
	f := fusion{make(map[*graph.Value]bool, len(g.Nodes)), map[*graph.Value][]*graph.Value{}}
	classes := list.Map(g.Nodes, func(n *graph.Node) graph.Class { return n.Cost().Class })
	uses, kept := g.Uses(), map[*graph.Value]bool{}
	for i, n := range g.Nodes {
		_, costed := n.Op.(graph.Costed)
		for _, arg := range n.Args {
			kept[arg] = kept[arg] || !costed || classes[i] > graph.Elementwise ||
				eager && arg.Node != nil && !arg.IsCheap() && arg.Node.Origin != n.Origin
		}
	}
	for i, n := range g.Nodes {
		v := n.Results[0]
		_, converts := n.Op.(op.Convert)
		repeatable := v.IsCheap() || converts && v.DType.Size() >= n.Args[0].DType.Size()
		f.inlined[v] = classes[i] == graph.Reindexing || v.IsCheap() && v.Rank() == 0 ||
			!kept[v] && (repeatable || classes[i] == graph.Elementwise && uses[v] == 1)
	}
	for _, v := range g.Results {
		f.inlined[v] = false
	}
	for _, n := range g.Nodes {
		if v := n.Results[0]; f.inlined[v] {
			f.stored[v] = f.reads(n.Args)
			f.inlined[v] = len(f.stored[v]) <= maxFusedInputs
		}
	}
	return f
}

// reads returns the stored values that a kernel reads to get some arguments.
func (f fusion) reads(args []*graph.Value) (values []*graph.Value) {
	for _, arg := range args {
		sources := []*graph.Value{arg}
		if f.inlined[arg] {
			sources = f.stored[arg]
		}
		for _, v := range sources {
			if len(values) > maxFusedInputs || !slices.Contains(values, v) {
				values = append(values, v)
			}
		}
	}
	return values
}
