package batch

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// This file is control flow that goes the same way for the whole batch. It keeps its shape, and only its regions are
// batched.

// batchRegion returns g for arguments like the given ones.
type batchRegion func(g *graph.Graph, like []*value) *graph.Graph

func (b batcher) conditional(o graph.Conditional, args []*value, region batchRegion) []*value {
	var branches []*graph.Graph
	for i, branch := range o.Regions() {
		branches = append(branches, region(branch, list.Pick(args, o.Operands(i))))
	}
	return b.Apply(o.WithRegions(branches), args...)
}

// loop takes a state that has the batch axes which it has in every iteration. It keeps the axis of the iterations
// first in each stack, before the batch axes.
func (b batcher) loop(o graph.Looping, n *graph.Node, args []*value, region batchRegion) []*value {
	l := o.Loop()
	inIteration := slices.Clone(args)
	for i := l.Carried; i < l.Invariant(); i++ {
		batchRank := args[i].Rank() - n.Args[i].Rank()
		args[i] = b.moveAxis(args[i], batchRank, 0)
		slice := tensor.Type{DType: args[i].DType, Shape: args[i].Shape[1:]}
		inIteration[i] = &value{Type: slice, Varying: args[i].Varying}
	}
	if !l.Counted() {
		l.Test = region(l.Test, list.Pick(args, l.TestOperands()))
	}
	l.Body = region(l.Body, list.Pick(inIteration, l.BodyOperands()))
	results := b.Apply(o.WithLoop(l), args...)
	for i := l.Carried; i < len(results); i++ {
		batchRank := results[i].Rank() - n.Results[i].Rank()
		results[i] = b.moveAxis(results[i], 0, batchRank)
	}
	return results
}

func (b batcher) moveAxis(x *value, from, to int) *value {
	return b.transpose(x, list.Moved(x.Rank(), from, to))
}
