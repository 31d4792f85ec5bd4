package spmd

import (
	"context"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/collective"
)

// scheduler orders the collectives of a graph so that large blocks live briefly.
type scheduler struct {
	// reductions holds those that follow a node at once. Left until their result is needed, every unreduced
	// gradient would last for the whole backward pass.
	reductions map[*graph.Node][]*graph.Node
	// delayed marks the gathers that wait for their first user. Done at once, every gathered weight would be there
	// from the start.
	delayed map[*graph.Node]bool
	order   []*graph.Node
}

// schedule returns the nodes that a distributed graph needs, in the order in which to run them.
func schedule(ctx context.Context, g *graph.Graph) []*graph.Node {
	s := scheduler{
		reductions: map[*graph.Node][]*graph.Node{},
		delayed:    map[*graph.Node]bool{},
		order:      make([]*graph.Node, 0, len(g.Nodes)),
	}
	var inPlace []*graph.Node
	for _, n := range graph.Each(ctx, g.Needed(ctx)) {
		if !graph.Is[collective.Op](n.Op) || len(n.Args) > 1 {
			inPlace = append(inPlace, n)
			continue
		}
		arg := n.Args[0]
		switch {
		case gathers(n) || s.delayed[arg.Node]:
			s.delayed[n] = true
		case arg.Node != nil && isPending(arg.Attr):
			s.reductions[arg.Node] = append(s.reductions[arg.Node], n)
		default:
			inPlace = append(inPlace, n)
		}
	}
	for _, n := range graph.Each(ctx, inPlace) {
		s.add(n)
	}
	s.addDelayed(g.Results)
	return s.order
}

// add appends a node, after the gathers that it needs and before the reductions of its results.
func (s *scheduler) add(n *graph.Node) {
	s.addDelayed(n.Args)
	s.order = append(s.order, n)
	for _, reduction := range s.reductions[n] {
		s.add(reduction)
	}
}

// addDelayed appends the delayed nodes that compute any of some values.
func (s *scheduler) addDelayed(values []*graph.Value) {
	for _, v := range values {
		if s.delayed[v.Node] {
			delete(s.delayed, v.Node)
			s.add(v.Node)
		}
	}
}
