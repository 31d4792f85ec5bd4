package graph

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
)

// Reach follows marks from some values to those that are computed from them, into loops and branches too. It says
// which values a mark can be on: all of them for vmap's batch axis, and only floats for a derivative.
type Reach func(v *Value) bool

// Results returns which results of g depend on its marked parameters.
func (r Reach) Results(g *Graph, marked []bool) []bool { return Walk(g, marked, r.Node) }

// Node returns which results of n depend on its marked arguments.
func (r Reach) Node(n *Node, marked []bool) []bool {
	reached := make([]bool, len(n.Results))
	if !slices.Contains(marked, true) {
		return reached
	}
	isSteered := true // A mark on a predicate, or on any argument of a plain op, reaches all results.
	switch o := n.Op.(type) {
	case Conditional:
		for i, branch := range o.Regions() {
			markAlso(reached, r.Results(branch, list.Pick(marked, o.Operands(i))))
		}
		isSteered = marked[0]
	case Looping:
		l := o.Loop()
		marked = r.Iterations(l, marked)
		reached = r.Results(l.Body, list.Pick(marked, l.BodyOperands()))
		markAlso(reached, marked[:l.Carried])
		isSteered = r.Steers(l, marked)
	case Wrapping:
		reached, isSteered = r.Results(o.Regions()[0], marked), false
	}
	for i, v := range n.Results {
		reached[i] = (reached[i] || isSteered) && r(v)
	}
	return reached
}

// Iterations returns which arguments of a loop are marked in any iteration. In a body that swaps two carried values,
// a mark on one reaches both.
func (r Reach) Iterations(l Loop, marked []bool) []bool {
	marked = slices.Clone(marked)
	for {
		before := slices.Clone(marked)
		markAlso(marked, r.Results(l.Body, list.Pick(marked, l.BodyOperands()))[:l.Carried])
		if slices.Equal(marked, before) {
			return marked
		}
	}
}

// Steers reports whether a loop's test depends on marked values, given those of [Reach.Iterations].
func (r Reach) Steers(l Loop, marked []bool) bool {
	return !l.Counted() && r.Results(l.Test, list.Pick(marked, l.TestOperands()))[0]
}

func markAlso(marks, more []bool) {
	for i, marked := range more {
		marks[i] = marks[i] || marked
	}
}
