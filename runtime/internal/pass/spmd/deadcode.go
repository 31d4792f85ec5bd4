package spmd

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
)

// dropUnusedLoopStacks takes out of each scan of a distributed graph the stacked results that nothing reads, and the
// arguments that its body then no longer needs. A backward scan takes some forward values only to lay their gradients
// out like them, and once that is done they need not be kept.
func dropUnusedLoopStacks(ctx context.Context, g *graph.Graph) {
	needed := map[*graph.Value]bool{}
	isNeeded := func(v *graph.Value) bool { return needed[v] }
	for _, v := range g.Results {
		needed[v] = true
	}
	for _, n := range graph.EachBackward(ctx, g.Nodes) {
		if !slices.ContainsFunc(n.Results, isNeeded) {
			if !n.HasEffects() {
				continue
			}
			needed[n.Results[0]] = true // A node must keep one.
		}
		if looping, ok := n.Op.(graph.Looping); ok && looping.Loop().Counted() {
			n.Op = looping.WithLoop(pruneScan(ctx, n, looping.Loop(), isNeeded))
		}
		for _, arg := range n.Args {
			needed[arg] = true
		}
	}
}

// pruneScan drops the unused results and arguments of a scan's node, and returns the loop that goes with the rest.
func pruneScan(ctx context.Context, n *graph.Node, loop graph.Loop, isNeeded func(*graph.Value) bool) graph.Loop {
	carriedOr := func(values []*graph.Value, keep func(*graph.Value) bool) (kept []int) {
		for i, v := range values {
			if i < loop.Carried || keep(v) {
				kept = append(kept, i)
			}
		}
		return kept
	}
	body := *loop.Body

	results := carriedOr(n.Results, isNeeded)
	n.Results = list.Pick(n.Results, results)
	for i, v := range n.Results {
		v.Index = i
	}
	body.Results = list.Pick(body.Results, results)
	body.Nodes = body.Needed(ctx)

	uses := body.Uses(ctx)
	args := carriedOr(body.Params, func(param *graph.Value) bool { return uses[param] > 0 })
	n.Args = list.Pick(n.Args, args)
	body.Params = list.Pick(body.Params, args)

	isSliced := func(arg int) bool { return arg >= loop.Carried && arg < loop.Invariant() }
	loop.Sliced = len(list.Filter(args, isSliced))
	loop.Body = &body
	return loop
}
