// Package batch runs a graph on many examples at once, as vmap does, by giving its values leading batch axes.
// Each op says how: see [graph.Batchable] and [graph.Batcher].
package batch

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
)

type value = graph.Value

// batcher adds nodes whose values have either no batch axes or rank of them.
// A batch axis of size 1 stands for any size.
type batcher struct {
	*graph.Builder
	rank int
}

// Inline adds g to a builder. Each argument may have the batch axes, and every result does.
// With a batch of [5], the graph of "x·y" on f32[3] and f32[3] takes f32[5,3] and f32[3], and gives f32[5].
func Inline(b *graph.Builder, g *graph.Graph, args []*graph.Value, batch graph.Batch) []*graph.Value {
	results := graph.Walk(g, args, batcher{Builder: b, rank: len(batch)}.node)
	for i, v := range results {
		results[i] = op.WithBatchAxes(v, batch, g.Results[i].Shape)
	}
	return results
}

// batchOf returns the batch axes that the arguments of a node have between them, or nil if none has any.
// Those of [2,1] and of [1,4] make [2,4].
func (b batcher) batchOf(n *graph.Node, args []*value) (batch graph.Batch) {
	for i, x := range args {
		if x.Rank() == n.Args[i].Rank() {
			continue
		}
		if batch == nil {
			batch = slices.Repeat(graph.Batch{1}, b.rank)
		}
		for axis, size := range x.Shape[:b.rank] {
			if size != 1 {
				batch[axis] = size
			}
		}
	}
	return batch
}

func (b batcher) node(n *graph.Node, args []*value) []*value {
	batch := b.batchOf(n, args)
	if batch == nil {
		return b.Apply(n.Op, args...)
	}
	switch o := n.Op.(type) {
	case graph.Batcher:
		return o.Batch(batch, n, args)
	case graph.Batchable:
		for i, x := range args {
			args[i] = op.WithBatchAxes(x, batch, n.Args[i].Shape)
		}
		return b.Apply(o.Batched(batch), args...)
	case graph.Composite:
		return graph.Walk(graph.Decomposition(o, graph.Types(n.Args), n.Origin), args, b.node)
	}
	b.Fail("%s is not supported in a region that is applied to each element or each block", n.Op.Name())
	return nil
}
