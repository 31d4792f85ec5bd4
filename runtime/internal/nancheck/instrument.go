// Package nancheck stops a program at the call that first makes a NaN or an infinity.
//
// It checks what a script can see: the values that leave each call, or the gradient of each. The formula of an op may
// hold a NaN that it then masks, and that is no fault. So the checks are added to the traced graph, where each call's
// nodes are still together, as effects that the host judges (check.go).
package nancheck

import (
	"context"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
)

// Instrument returns g with a [op.Watch] after each call that computes floats. Its watcher is a [*Check].
func Instrument(ctx context.Context, g *graph.Graph) *graph.Graph {
	needed := *g
	needed.Nodes = g.Needed(ctx)
	checkAfter := map[*graph.Node]*Check{}
	leaving := leavingValues(ctx, &needed)
	for _, nodes := range graph.Each(ctx, calls(needed.Nodes)) {
		checkAfter[nodes[len(nodes)-1]] = checkOf(nodes, leaving)
	}

	rebuilt := map[*graph.Value]*graph.Value{}
	return graph.Rebuild(ctx, &needed, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		o := n.Op
		if holdsOtherCalls(n) {
			instrument := func(region *graph.Graph) *graph.Graph { return Instrument(ctx, region) }
			o = o.(graph.Nested).WithRegions(list.Map(n.Regions(), instrument))
		}
		results := b.Apply(o, args...)
		now := slices.Concat(args, results)
		for i, v := range slices.Concat(n.Args, n.Results) {
			rebuilt[v] = now[i]
		}
		if check := checkAfter[n]; check != nil {
			watched := list.Map(check.values, func(v *graph.Value) *graph.Value { return rebuilt[v] })
			b.Apply(op.NewWatch(check), watched...)
		}
		return results
	})
}

// sameCall reports whether two nodes are of one call, or of its gradient.
func sameCall(a, b graph.Origin) bool {
	a.Backward, a.Repeated = b.Backward, b.Repeated
	return a == b
}

// holdsOtherCalls tells a script's own loops and branches from those in the formula of an op.
func holdsOtherCalls(n *graph.Node) bool {
	isOther := func(inner *graph.Node) bool { return !sameCall(inner.Origin, n.Origin) || holdsOtherCalls(inner) }
	return slices.ContainsFunc(n.Regions(), func(g *graph.Graph) bool { return slices.ContainsFunc(g.Nodes, isOther) })
}

// calls groups the neighbours that have one origin. It leaves out what is computed again, and what holds other calls.
func calls(nodes []*graph.Node) (groups [][]*graph.Node) {
	var previous *graph.Node
	for _, n := range nodes {
		switch {
		case n.Origin.Repeated || holdsOtherCalls(n):
			n = nil
		case previous != nil && previous.Origin == n.Origin:
			groups[len(groups)-1] = append(groups[len(groups)-1], n)
		default:
			groups = append(groups, []*graph.Node{n})
		}
		previous = n
	}
	return groups
}

// leavingValues marks those that another call uses, and the results of g. But the body of a loop also returns what
// a call keeps for its gradient, so a result that its own call has gone on with does not count.
func leavingValues(ctx context.Context, g *graph.Graph) map[*graph.Value]bool {
	leaving, isIntermediate := map[*graph.Value]bool{}, map[*graph.Value]bool{}
	for _, n := range graph.Each(ctx, g.Nodes) {
		for _, arg := range n.Args {
			switch {
			case arg.Node == nil:
			case arg.Node.Origin == n.Origin:
				isIntermediate[arg] = true
			case !sameCall(arg.Node.Origin, n.Origin):
				leaving[arg] = true
			}
		}
	}
	for _, v := range g.Results {
		leaving[v] = leaving[v] || !isIntermediate[v]
	}
	return leaving
}

// checkOf returns the check of the nodes of one call, or nil if they cannot go wrong.
func checkOf(nodes []*graph.Node, leaving map[*graph.Value]bool) *Check {
	computing := list.Filter(nodes, computes)
	c := &Check{origin: nodes[0].Origin, isElementwise: !slices.ContainsFunc(nodes, mixesElements)}
	for _, n := range nodes {
		for _, v := range n.Results {
			if leaving[v] && v.DType.IsFloat() {
				c.values = append(c.values, v)
			}
		}
	}
	c.results = len(c.values)
	if len(computing) == 0 || c.results == 0 {
		return nil
	}
	c.values = append(c.values, inputsOf(nodes, computing)...)
	return c
}

// inputsOf lists what a call is given, in the order in which it computes with them. So the divisor of x / y is second,
// even if the call's first node broadcasts it.
func inputsOf(nodes, computing []*graph.Node) (inputs []*graph.Value) {
	isOwn, visited := map[*graph.Node]bool{}, map[*graph.Node]bool{}
	for _, n := range nodes {
		isOwn[n] = true
	}
	var visit func(n *graph.Node)
	visit = func(n *graph.Node) {
		if visited[n] {
			return
		}
		visited[n] = true
		for _, arg := range n.Args {
			// The number in x / 0 or x + -inf is an input to the script. The coefficients of a formula are not.
			number, isNumber := scalarOf(arg)
			isStated := isNumber && (len(computing) == 1 || math.IsInf(number, 0))
			switch {
			case isOwn[arg.Node] && !isStated:
				visit(arg.Node)
			case !slices.Contains(inputs, arg):
				inputs = append(inputs, arg)
			}
		}
	}
	for _, n := range slices.Concat(computing, nodes) {
		visit(n)
	}
	return inputs
}

// computes reports whether a node does more than to state, choose or move numbers. A NaN that stands for missing data
// may be handled in those ways.
func computes(n *graph.Node) bool {
	switch n.Op.(type) {
	case graph.Cheap, graph.Literal, graph.Mover, graph.Lookup, graph.DeviceCopy, graph.Barrier, graph.Effect,
		graph.Constraint, graph.OpenConstraint, graph.LayoutHint, op.Select:
		return false
	}
	return n.Cost().Class != hardware.Reindexing && !op.Watches(n.Op)
}

func mixesElements(n *graph.Node) bool {
	return n.Cost().Class != hardware.Elementwise && !graph.Is[graph.Cheap](n.Op)
}

// scalarOf returns the number that a value is, if it is a constant one.
func scalarOf(v *graph.Value) (float64, bool) {
	literal, ok := v.Producer().(graph.Literal)
	if !ok || v.Rank() > 0 {
		return 0, false
	}
	return literal.Literal().Floats()[0], true
}
