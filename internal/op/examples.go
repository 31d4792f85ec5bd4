package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// This file has the formulas by which batching lets each example go its own way.

// ExampleStreams takes one step of the random stream, and returns a new stream for each of some examples.
func ExampleStreams(b *graph.Builder, examples int) *graph.Value {
	state, shape := b.Stream(), tensor.Shape{examples}
	b.SetStream(add(state, 1))
	return apply(Random{bits, tensor.Type{DType: tensor.U64, Shape: shape}, strided.RowMajor(shape)}, state)
}

// Examples is a choice among the examples of a batch. It has a bool for each.
type Examples struct{ Chosen *graph.Value }

// Others returns those that are not chosen.
func (e Examples) Others() Examples { return Examples{pointwise("logical_not", e.Chosen)} }

// Any returns whether any is chosen, as a 0-d bool.
func (e Examples) Any() *graph.Value {
	return pointwise("gt", reduce(mesh.Sum, cast(e.Chosen, tensor.I64), allAxes(e.Chosen)), 0)
}

// Select returns x for the chosen examples, and y for the others. Both have all the batch axes.
func (e Examples) Select(x, y *graph.Value) *graph.Value {
	return apply(Select{}, broadcast(e.Chosen, x.Shape, allAxes(e.Chosen)), x, y)
}

// Only returns x with the first chosen example in the place of each that is not chosen. Code that then runs on all
// examples meets no value that it was guarded from, so it cannot fail, loop for ever or pass a NaN to a gradient.
//
// With the choice [false, true, true], x = [-1, 4, 9] gives [4, 4, 9].
func (e Examples) Only(x *graph.Value) *graph.Value {
	count, own := e.Chosen.Shape.Size(), x.Shape[e.Chosen.Rank():]
	if count == 0 {
		return x
	}
	first := apply(ArgExtreme{mesh.Max, 0}, cast(reshape(e.Chosen, tensor.Shape{count}), tensor.I32))
	standIn := take(reshape(stopGradientOf(x), graph.Batch{count}.Shape(own)), first, 0)
	return e.Select(x, WithBatchAxes(standIn, graph.Batch(e.Chosen.Shape), own))
}

// Basis returns, for each element of a tensor, a tensor like it with 1 there and 0 elsewhere. That of f32[2,3] is
// f32[6,2,3].
func Basis(b *graph.Builder, like tensor.Type) *graph.Value {
	count := like.Shape.Size()
	square := tensor.Type{DType: indexDType(count), Shape: tensor.Shape{count, count}}
	rows, columns := b.Apply(Iota{Type: square, Axis: 0})[0], b.Apply(Iota{Type: square, Axis: 1})[0]
	return reshape(cast(pointwise("eq", rows, columns), like.DType), graph.Batch{count}.Shape(like.Shape))
}

// oneByOne applies a node to each example in turn, and stacks the results.
func oneByOne(batch graph.Batch, n *graph.Node, args []*value) []*value {
	b, count := args[0].Builder(), tensor.Shape(batch).Size()
	if count == 0 {
		return list.Map(n.Results, func(y *value) *value { return WithBatchAxes(Zeros(b, y.Type), batch, y.Shape) })
	}
	pieces := make([][]*value, len(n.Results))
	for example := range count {
		own := slices.Clone(args)
		for i, x := range args {
			if shape := n.Args[i].Shape; !isShared(n, args, i) {
				rows := reshape(WithBatchAxes(x, batch, shape), graph.Batch{count}.Shape(shape))
				own[i] = reshape(slice(rows, 0, example, 1, 1), shape)
			}
		}
		for i, y := range b.Apply(n.Op, own...) {
			pieces[i] = append(pieces[i], reshape(y, graph.Batch{1}.Shape(y.Shape)))
		}
	}
	results := make([]*value, len(pieces))
	for i, y := range n.Results {
		results[i] = reshape(concat(pieces[i], 0), batch.Shape(y.Shape))
	}
	return results
}
