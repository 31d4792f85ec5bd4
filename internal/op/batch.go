package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// WithBatchAxes broadcasts a value, whose own shape is given, to all the batch axes.
// It may have none, or some of size 1.
func WithBatchAxes(x *graph.Value, batch graph.Batch, own tensor.Shape) *graph.Value {
	shape := batch.Shape(own)
	if slices.Equal(x.Shape, shape) {
		return x
	}
	missing := len(shape) - x.Rank()
	hasFullSize := func(axis int) bool { return x.Shape[axis-missing] == shape[axis] }
	kept := list.Filter(list.Range(missing, len(shape)), hasFullSize)
	return apply(Broadcast{shape, kept}, reshape(x, list.Pick(shape, kept)))
}

// batchElementwise is [graph.Batcher] for an op that takes 0-d arguments beside whole ones. A 0-d argument that is
// the same for all examples stays as it is. One that is not must be broadcast over the axes of the others.
func batchElementwise(batch graph.Batch, n *graph.Node, args []*value) []*value {
	shape := batch.Shape(n.Results[0].Shape)
	full := slices.Clone(args)
	for i, x := range args {
		if x.Rank() > 0 {
			own := n.Args[i]
			full[i] = broadcast(WithBatchAxes(x, batch, own.Shape), shape, batch.Before(allAxes(own)))
		}
	}
	return []*value{apply(n.Op, full...)}
}

// isShared reports whether an argument of a node is the same for all examples, and so has no batch axes.
func isShared(n *graph.Node, args []*value, arg int) bool {
	return args[arg].Rank() == n.Args[arg].Rank()
}

// batchAlongFirstAxis is [graph.Batcher] for an op whose first axis already is a batch, in all its arguments and
// results. An argument may have size 1 there, to broadcast.
func batchAlongFirstAxis(batch graph.Batch, n *graph.Node, args []*value) []*value {
	rows := n.Args[0].Shape[0]
	allRows := tensor.Shape(batch).Size() * rows
	merged := slices.Clone(args)
	for i, x := range args {
		own := n.Args[i].Shape
		if broadcasts := own[0] != rows && isShared(n, args, i); !broadcasts {
			x = broadcastTo(WithBatchAxes(x, batch, own), batch.Shape(list.With(own, 0, rows)))
			merged[i] = reshape(x, list.With(own, 0, allRows))
		}
	}
	results := args[0].Builder().Apply(n.Op, merged...)
	for i, y := range results {
		results[i] = reshape(y, batch.Shape(n.Results[i].Shape))
	}
	return results
}
