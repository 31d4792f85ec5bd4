// Package batch runs a graph on many examples at once, as vmap does, by giving its values leading batch axes.
// Each op says how: see [graph.Batchable] and [graph.Batcher].
package batch

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

type value = graph.Value

// batcher adds nodes whose values have either no batch axes or rank of them.
// A batch axis of size 1 stands for any size.
type batcher struct {
	*graph.Builder
	rank int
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

// byRule adds a node as its op says. It returns nil if the op has no rule for these arguments.
func (b batcher) byRule(n *graph.Node, args []*value) []*value {
	batch := b.batchOf(n, args)
	if batch == nil {
		return b.Apply(n.Op, args...)
	}
	if o, ok := n.Op.(graph.Batcher); ok {
		if results := o.BatchNode(batch, n, args); results != nil {
			return results
		}
	}
	o, ok := n.Op.(graph.Batchable)
	if !ok {
		return nil
	}
	for i, x := range args {
		args[i] = op.WithBatchAxes(x, batch, n.Args[i].Shape)
	}
	return b.Apply(o.Batched(batch), args...)
}

// formulaOf returns the graph that stands for a node with no rule.
func (b batcher) formulaOf(n *graph.Node) *graph.Graph {
	types := graph.Types(n.Args)
	formula, _ := n.Op.(graph.Composite)
	if o, ok := n.Op.(graph.Expandable); ok && formula == nil {
		formula = o.Expansion(types)
	}
	if formula == nil {
		b.Fail("%s cannot be applied to each of many examples, elements or blocks at once", n.Op.Name())
	}
	return graph.Decomposition(formula, types, n.Origin)
}

func (b batcher) apply(o graph.Op, x *value) *value { return b.Apply(o, x)[0] }

func (b batcher) reshape(x *value, shape tensor.Shape) *value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return b.apply(op.Reshape{Shape: shape}, x)
}

func (b batcher) transpose(x *value, perm []int) *value {
	if slices.IsSorted(perm) {
		return x
	}
	return b.apply(op.Transpose{Perm: perm}, x)
}
