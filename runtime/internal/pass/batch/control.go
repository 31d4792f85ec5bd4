package batch

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// The builder has seen to it that no predicate varies, and that a loop's state varies alike in every iteration.
// So control flow keeps its shape, and only its regions are batched.

// batchedLike gives the first values the batch axes along which their counterparts in the traced graph vary.
func (b meshBatcher) batchedLike(values, traced []*value) []*value {
	values = slices.Clone(values)
	for i, like := range traced {
		values[i] = op.WithBatchAxes(values[i], b.batchAlong(like.Varying), like.Shape)
	}
	return values
}

// region is g for arguments like the given ones.
func (b meshBatcher) region(g *graph.Graph, like []*value) *graph.Graph {
	return b.Region(like, func(params []*value) []*value { return b.batchedLike(b.inline(g, params), g.Results) }).Graph
}

func (b meshBatcher) conditional(o graph.Conditional, args []*value) []*value {
	var branches []*graph.Graph
	for i, branch := range o.Regions() {
		branches = append(branches, b.region(branch, list.Pick(args, o.Operands(i))))
	}
	return b.Apply(o.WithRegions(branches), args...)
}

// loop keeps the axis of the iterations first in each stack, before the batch axes.
func (b meshBatcher) loop(o graph.Looping, n *graph.Node, args []*value) []*value {
	l := o.Loop()
	args = b.batchedLike(args, l.Body.Params[:l.Carried])
	inIteration := slices.Clone(args)
	for i := l.Carried; i < l.Invariant(); i++ {
		batchRank := args[i].Rank() - n.Args[i].Rank()
		args[i] = b.moveAxis(args[i], batchRank, 0)
		inIteration[i] = &value{Type: tensor.Type{DType: args[i].DType, Shape: args[i].Shape[1:]}}
	}
	if !l.Counted() {
		l.Test = b.region(l.Test, list.Pick(args, l.TestOperands()))
	}
	l.Body = b.region(l.Body, list.Pick(inIteration, l.BodyOperands()))
	results := b.Apply(o.WithLoop(l), args...)
	for i := l.Carried; i < len(results); i++ {
		batchRank := results[i].Rank() - n.Results[i].Rank()
		results[i] = b.moveAxis(results[i], 0, batchRank)
	}
	return results
}

func (b meshBatcher) moveAxis(x *value, from, to int) *value {
	others := list.Without(list.Range(0, x.Rank()), []int{from})
	return b.transpose(x, slices.Insert(others, to, from))
}
