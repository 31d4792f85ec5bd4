package cpu

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
)

// lowerGather needs no kernel of its own: the reference kernel copies whole runs.
func lowerGather(c *compiler, n *graph.Node, args []*value) []*value {
	indexing, indices := c.withoutRepeats(n.Op.(op.Gather).Indexing, args[1])
	byRuns := &graph.Node{Op: op.Gather{Indexing: indexing}, Results: n.Results, Origin: n.Origin}
	return c.reference(byRuns, []*value{args[0], indices}, 2*split.Memory)
}

// withoutRepeats drops the axes along which some indices are only broadcast, if the table has them too. One index
// then picks a whole run: [2, 5] indices that are broadcast to [2, 5, 64] pick 10 rows, and not 640 numbers.
func (c *compiler) withoutRepeats(x op.Indexing, indices *value) (op.Indexing, *value) {
	indices = c.stored(indices)
	kept := list.Filter(list.Range(0, indices.Rank()), func(axis int) bool {
		return indices.Strides[axis] != 0 || !slices.Contains(x.TableAxes, x.IndexAxes[axis])
	})
	x.IndexAxes = list.Pick(x.IndexAxes, kept)
	return x, c.dense(indices.permuted(kept))
}
