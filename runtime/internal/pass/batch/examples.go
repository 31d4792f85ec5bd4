package batch

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
)

// exampleBatcher is a batcher for independent examples, which may take different branches and numbers of iterations.
type exampleBatcher struct {
	batcher
	batch graph.Batch
}

// Inline adds g to a builder. Each argument may have the batch axes, and every result does.
// With a batch of [5], the graph of "x·y" on f32[3] and f32[3] takes f32[5,3] and f32[3], and gives f32[5].
func Inline(b *graph.Builder, g *graph.Graph, args []*graph.Value, batch graph.Batch) []*graph.Value {
	results := InlineSparing(b, g, args, batch)
	for i, v := range results {
		results[i] = op.WithBatchAxes(v, batch, g.Results[i].Shape)
	}
	return results
}

// InlineSparing is [Inline], but leaves the batch axes off a result that is the same for all examples.
func InlineSparing(b *graph.Builder, g *graph.Graph, args []*graph.Value, batch graph.Batch) []*graph.Value {
	return exampleBatcher{batcher{b, len(batch)}, batch}.inline(g, args)
}

func (b exampleBatcher) inline(g *graph.Graph, args []*value) []*value {
	caller := b.Origin
	defer func() { b.Origin = caller }()
	return graph.Walk(g, args, func(n *graph.Node, args []*value) []*value {
		b.Origin = n.Origin
		b.Origin.Backward = n.Origin.Backward || caller.Backward
		results := b.visit(n, args)
		graph.CopyTags(results, n.Results)
		return results
	})
}

func (b exampleBatcher) visit(n *graph.Node, args []*value) []*value {
	marked := haveBatchAxes(args, n.Args)
	if !slices.Contains(marked, true) {
		return b.Apply(n.Op, args...)
	}
	switch o := n.Op.(type) {
	case graph.Effect:
		return b.oneByOne(n, args, marked)
	case graph.Conditional:
		if marked[0] && n.Holds(op.Watches) {
			return b.oneByOne(n, args, marked)
		}
		if marked[0] {
			return b.bothBranches(o, n, args)
		}
		reached := differs.Node(n, marked)
		return b.conditional(o, args, func(g *graph.Graph, like []*value) *graph.Graph {
			return b.region(g, like, reached)
		})
	case graph.Looping:
		return b.anyLoop(o, n, args, marked)
	case graph.Wrapping:
		return b.Apply(o.WithRegions([]*graph.Graph{b.region(o.Regions()[0], args, nil)}), args...)
	}
	if results := b.byRule(n, args); results != nil {
		return results
	}
	formula := b.formulaOf(n)
	if graph.OverridesGradient(n.Op) {
		return b.Apply(op.OwnGradient{Body: b.region(formula, args, nil), Backward: b.gradientOf(n)}, args...)
	}
	return b.inline(formula, args)
}

// differs follows what may differ between examples.
var differs = graph.Reach(func(*value) bool { return true })

// haveBatchAxes compares some values with their counterparts in the traced graph.
func haveBatchAxes(values, traced []*value) []bool {
	marked := make([]bool, len(values))
	for i, v := range values {
		marked[i] = v.Rank() > traced[i].Rank()
	}
	return marked
}

// withBatchAxes gives all the batch axes to the marked ones of some values.
func (b exampleBatcher) withBatchAxes(values, traced []*value, marked []bool) []*value {
	values = slices.Clone(values)
	for i, isMarked := range marked {
		if isMarked {
			values[i] = op.WithBatchAxes(values[i], b.batch, traced[i].Shape)
		}
	}
	return values
}

// region is g for arguments like the given ones. At least its marked results have the batch axes.
func (b exampleBatcher) region(g *graph.Graph, like []*value, marked []bool) *graph.Graph {
	return b.Region(like, func(params []*value) []*value {
		return b.withBatchAxes(b.inline(g, params), g.Results, marked)
	}).Graph
}

// gradientOf returns the backward pass of a node for all examples: that of one example, batched.
func (b exampleBatcher) gradientOf(n *graph.Node) func(graph.Pullback, []*value, []bool, []*value) []*value {
	return func(pull graph.Pullback, args []*value, wanted []bool, dy []*value) []*value {
		b.Builder = args[0].Builder() // A later program may have inlined the node.
		given := list.Filter(list.Range(0, len(dy)), func(i int) bool { return dy[i] != nil })
		var reached []int
		ofOneExample := b.Region(slices.Concat(n.Args, list.Pick(n.Results, given)), func(params []*value) []*value {
			_, backward := pull(b.Builder, n.Alone(), params[:len(args)], wanted)
			dx := backward(list.Scatter(params[len(args):], given, len(dy)))
			reached = list.Filter(list.Range(0, len(dx)), func(i int) bool { return dx[i] != nil })
			return list.Pick(dx, reached)
		})
		operands := slices.Concat(args, list.Pick(dy, given), ofOneExample.Captured)
		dx := b.inline(ofOneExample.Graph, operands)
		for k, i := range reached {
			dx[k] = b.totalFor(args[i], n.Args[i], dx[k])
		}
		return list.Scatter(dx, reached, len(args))
	}
}

// totalFor returns the gradient of an argument from those of the examples, which add up where they share it.
func (b exampleBatcher) totalFor(arg, traced, dx *value) *value {
	if arg.Rank() == traced.Rank() && dx.Rank() == traced.Rank() {
		return dx // It came from a result that the examples share, whose gradient is a total already.
	}
	dx = op.WithBatchAxes(dx, b.batch, traced.Shape)
	isShared := func(axis int) bool { return arg.Rank() == traced.Rank() || arg.Shape[axis] != dx.Shape[axis] }
	if shared := list.Filter(list.Range(0, b.rank), isShared); len(shared) > 0 {
		dx = b.apply(op.Reduce{Combiner: mesh.Sum, Axes: shared}, dx)
	}
	return b.reshape(dx, arg.Shape)
}
