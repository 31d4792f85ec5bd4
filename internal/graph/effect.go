package graph

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
)

// Effect is an op that shows its arguments to the host, as a print does. Its node runs once, in its place among the
// other effects, although nothing uses its result. So no pass drops it or merges two, and whatever repeats the work of
// a graph, as a checkpoint's gradient does, takes [Graph.WithoutEffects].
type Effect interface {
	HasEffect()
}

// Holds reports whether n, or any node of the graphs inside it, has an op of some kind.
func (n *Node) Holds(isOfKind func(Op) bool) bool {
	return isOfKind(n.Op) || slices.ContainsFunc(n.Regions(), func(g *Graph) bool { return g.Holds(isOfKind) })
}

// Holds is [Node.Holds] for all the nodes of g.
func (g *Graph) Holds(isOfKind func(Op) bool) bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool { return n.Holds(isOfKind) })
}

// HasEffects reports whether n is or holds an [Effect].
func (n *Node) HasEffects() bool { return n.Holds(Is[Effect]) }

// HasEffects reports whether g holds an [Effect].
func (g *Graph) HasEffects() bool { return g.Holds(Is[Effect]) }

// WithoutEffects returns a graph that only computes the results of g. It has the same parameters.
func (g *Graph) WithoutEffects() *Graph {
	if !g.HasEffects() {
		return g
	}
	quiet := &Graph{Params: g.Params, Draws: g.Draws}
	quiet.Results = Walk(g, g.Params, func(n *Node, args []*Value) []*Value {
		if Is[Effect](n.Op) {
			return nil
		}
		copied := &Node{Op: n.Op, Args: args, Origin: n.Origin}
		if nested, ok := n.Op.(Nested); ok {
			copied.Op = nested.WithRegions(list.Map(nested.Regions(), (*Graph).WithoutEffects))
		}
		for _, v := range n.Results { // A builder would lose what it knew in tracing, such as how they vary.
			result := *v
			result.Node = copied
			copied.Results = append(copied.Results, &result)
		}
		quiet.Nodes = append(quiet.Nodes, copied)
		return copied.Results
	})
	return quiet
}
