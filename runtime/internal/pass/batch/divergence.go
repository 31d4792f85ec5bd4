package batch

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
)

// This file is control flow whose predicate differs between examples.

// oneByOne runs a node for each example in turn, so that what it shows the host is that example's own.
func (b exampleBatcher) oneByOne(n *graph.Node, args []*value, marked []bool) []*value {
	stacked := list.Indices(marked, func(isMarked bool) bool { return isMarked })
	return op.OneByOne(b.Builder, n.Op, b.withBatchAxes(args, n.Args, marked), stacked)
}

// bothBranches runs each branch that any example takes, on the whole batch, and picks each example's results.
func (b exampleBatcher) bothBranches(o graph.Conditional, n *graph.Node, args []*value) []*value {
	run := func(region int, takers op.Examples) []*value {
		branch := o.Regions()[region]
		taken := func() []*value { return b.runFor(takers, branch, list.Pick(args, o.Operands(region))) }
		skipped := func() []*value {
			return list.Map(n.Results, func(v *value) *value {
				return op.WithBatchAxes(op.Zeros(b.Builder, v.Type), b.batch, v.Shape)
			})
		}
		return op.Branch(b.Builder, takers.Any(), taken, skipped)
	}
	takers := op.Examples{Chosen: op.WithBatchAxes(args[0], b.batch, nil)}
	results, otherwise := run(0, takers), run(1, takers.Others())
	for i := range results {
		results[i] = takers.Select(results[i], otherwise[i])
	}
	return results
}

// runFor adds g for the whole batch, of which only the chosen examples' results are of use.
func (b exampleBatcher) runFor(chosen op.Examples, g *graph.Graph, args []*value) []*value {
	marked := haveBatchAxes(args, g.Params)
	args = b.withBatchAxes(args, g.Params, marked)
	for i, differs := range marked {
		if differs {
			args[i] = chosen.Only(args[i])
		}
	}
	return Inline(b.Builder, g, args, b.batch)
}

// anyLoop first gives the batch axes to all of the state that will come to need them.
func (b exampleBatcher) anyLoop(o graph.Looping, n *graph.Node, args []*value, marked []bool) []*value {
	l := o.Loop()
	marked = differs.Iterations(l, marked)
	diverges := differs.Steers(l, marked)
	isOverExamples := l.Carried == 0 // Those of an inner vmap are shown in the order of their indices.
	if (diverges || isOverExamples) && n.Holds(op.Watches) {
		return b.oneByOne(n, args, haveBatchAxes(args, n.Args))
	}
	if diverges {
		return b.untilAllEnd(o, b.withBatchAxes(args, n.Args, slices.Repeat([]bool{true}, l.Carried)))
	}
	carried := marked[:l.Carried]
	return b.loop(o, n, b.withBatchAxes(args, n.Args, carried), func(g *graph.Graph, like []*value) *graph.Graph {
		if g == l.Test {
			return b.region(g, like, nil)
		}
		return b.region(g, like, carried)
	})
}

// untilAllEnd runs a while loop for as long as any example goes on. The others keep the state that they ended with.
func (b exampleBatcher) untilAllEnd(o graph.Looping, args []*value) []*value {
	l := o.Loop()
	start := args[:l.Carried]
	operands := func(state []*value, numbers []int) []*value {
		return list.Pick(slices.Concat(state, args[l.Carried:]), numbers)
	}
	goingOn := func(state []*value) op.Examples {
		return op.Examples{Chosen: Inline(b.Builder, l.Test, operands(state, l.TestOperands()), b.batch)[0]}
	}
	test := b.Region(start, func(state []*value) []*value { return []*value{goingOn(state).Any()} })
	body := b.Region(start, func(state []*value) []*value {
		running := goingOn(state)
		next := b.runFor(running, l.Body, operands(state, l.BodyOperands()))
		for i := range next {
			next[i] = running.Select(next[i], state[i])
		}
		return next
	})
	batched := o.WithLoop(graph.Loop{Body: body.Graph, Test: test.Graph, Carried: l.Carried})
	return b.Apply(batched, slices.Concat(start, body.Captured, test.Captured)...)
}
