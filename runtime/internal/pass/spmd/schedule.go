package spmd

import (
	"context"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/collective"
)

// schedule orders the collectives so that large blocks live briefly. A reduction runs as soon as its
// argument is there, or every unreduced gradient would last the whole backward pass. A gather waits
// until its result is needed, or every gathered weight would be there from the start.
func schedule(g *graph.Graph) []*graph.Node {
	followers, waiting := map[*graph.Node][]*graph.Node{}, map[*graph.Node]bool{}
	var anchored []*graph.Node
	for _, n := range g.Needed(context.TODO()) {
		if _, ok := n.Op.(collective.Op); !ok || len(n.Args) > 1 {
			anchored = append(anchored, n)
			continue
		}
		switch arg := n.Args[0]; {
		case grows(n) || waiting[arg.Node]:
			waiting[n] = true
		case arg.Node != nil && len(arg.Attr.Partial()) > 0:
			followers[arg.Node] = append(followers[arg.Node], n)
		default:
			anchored = append(anchored, n)
		}
	}
	ordered := make([]*graph.Node, 0, len(g.Nodes))
	var place func(n *graph.Node)
	supply := func(values []*graph.Value) {
		for _, v := range values {
			if waiting[v.Node] {
				delete(waiting, v.Node)
				place(v.Node)
			}
		}
	}
	place = func(n *graph.Node) {
		supply(n.Args)
		ordered = append(ordered, n)
		for _, follower := range followers[n] {
			place(follower)
		}
	}
	for _, n := range anchored {
		place(n)
	}
	supply(g.Results)
	return ordered
}

// grows reports whether a collective leaves larger blocks than it found.
func grows(n *graph.Node) bool { return n.Results[0].Block(0).Bytes() > n.Args[0].Block(0).Bytes() }
