package graph

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// Batch is the sizes of the batch axes. Batching, as in vmap, runs a graph on many examples at once by putting those
// axes in front of its values' own. A value that is the same for all examples may go without them.
type Batch []int

// Shape returns the shape that a value has with the batch axes.
func (b Batch) Shape(own tensor.Shape) tensor.Shape { return slices.Concat(tensor.Shape(b), own) }

// Axis returns where one of a value's own axes is, behind the batch axes.
func (b Batch) Axis(own int) int { return len(b) + own }

// Axes is [Batch.Axis] for a list. With two batch axes, [1 0] becomes [3 2].
func (b Batch) Axes(own []int) []int { return list.Map(own, b.Axis) }

// Before is [Batch.Axes] with the batch axes themselves in front. With two of them, [1 0] becomes [0 1 3 2].
func (b Batch) Before(own []int) []int { return append(list.Range(0, len(b)), b.Axes(own)...) }

// Batchable is an op that can take the batch axes on all its arguments. An op that is neither this nor a
// [Batcher] is batched by its formula, if it is a [Composite].
type Batchable interface {
	// Batched returns the op for such arguments. Its results have the batch axes too.
	Batched(batch Batch) Op
}

// Batcher is an op that does better than to have the batch axes broadcast to the arguments that lack them.
type Batcher interface {
	// BatchNode adds the work of node n for all examples. Each argument either has the shape that it has in n, or batch
	// axes in front of that, of which any may have size 1. At least one has them. It may return nil, to leave
	// these arguments to [Batchable] or to the formula.
	BatchNode(batch Batch, n *Node, args []*Value) []*Value
}
