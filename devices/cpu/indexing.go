package cpu

import (
	"context"
	"math"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/indexed"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/rewrite"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// Gathers and scatters become ops of this device, which check their own indices and so need no copy of them.
// Those that are left, along an axis too long for I32, run on their reference kernels.

// indexing is what those ops share. Each takes its indices as the second argument.
type indexing struct {
	op.Indexing
	// check, unless nil, is the [op.CheckIndex] that the indices have yet to pass.
	check *graph.Node
}

func fuseIndexing(ctx context.Context, g *graph.Graph) *graph.Graph {
	if !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return isIndexing(n.Op) }) {
		return g
	}
	takeOver := rewrite.Rule{Pattern: rewrite.Pattern{Op: isIndexing}, Replace: ownIndexing}
	return rewrite.Graph(ctx, g, takeOver, sumWithScatter)
}

func isIndexing(o graph.Op) bool {
	return graph.Is[op.Gather](o) || graph.Is[op.ScatterAdd](o) || graph.Is[op.ScatterSet](o)
}

func ownIndexing(m *rewrite.Match) []*graph.Value {
	args := slices.Clone(m.Args)
	hasEmpty := slices.ContainsFunc(args, isEmpty) || isEmpty(m.Node.Results[0])
	if hasEmpty || args[1].DType != tensor.I32 || args[1].Shape.Size() > math.MaxInt32 {
		return nil
	}
	var check *graph.Node
	if n := args[1].Node; n != nil && graph.Is[op.CheckIndex](n.Op) && n.Args[0].DType == tensor.I32 {
		check, args[1] = &graph.Node{Op: n.Op, Origin: n.Origin}, n.Args[0]
	}
	switch o := m.Node.Op.(type) {
	case op.Gather:
		return m.Apply(gather{indexing{o.Indexing, check}}, args...)
	case op.ScatterSet:
		return m.Apply(scatterSet{indexing{o.Indexing, check}}, args...)
	case op.ScatterAdd:
		if args[0].DType != tensor.Bool {
			return m.Apply(scatterAdd{indexing{o.Indexing, check}, o.Shape}, args...)
		}
	}
	return nil
}

// A lookup is the indices of a step, as package indexed takes them.
type lookup struct {
	layout  indexed.Layout
	indices *value
	check   *graph.Node
	// order lists the axes of the picked elements as the kernels have them.
	order []int
}

// lookup sorts the axes of the picked elements into the table's outer axes, those that only the indices have, and
// the table's inner axes.
func (c *compiler) lookup(x indexing, table, picked tensor.Shape, indices *value) lookup {
	outer, inner := x.TableAxes[:x.Axis], x.TableAxes[x.Axis+1:]
	own := list.Without(list.Range(0, len(picked)), x.TableAxes)
	spread := c.stored(indices).viewed(picked, indices.Spread(x.IndexAxes, len(picked)))
	varies := func(axis int) bool { return picked[axis] > 1 && spread.Strides[axis] != 0 }
	layout := indexed.Layout{
		Outer: table[:x.Axis].Size(), Size: table[x.Axis], Inner: table[x.Axis+1:].Size(),
		Count: list.Pick(picked, own).Size(), Start: x.Start,
		PerOuter: slices.ContainsFunc(outer, varies), PerInner: slices.ContainsFunc(inner, varies),
	}

	// Indices that are only broadcast are not repeated: [2, 5] of them that are broadcast to [2, 5, 64] pick 10 rows.
	kept := own
	if layout.PerOuter {
		kept = slices.Concat(outer, kept)
	}
	if layout.PerInner {
		kept = slices.Concat(kept, inner)
	}
	return lookup{layout, c.dense(spread.permuted(kept)), x.check, slices.Concat(outer, own, inner)}
}

// resolve returns the indices, once they have passed their check. Usually that changes none of them.
func (l *lookup) resolve(ctx context.Context, env device.Env, f frame) ([]int32, error) {
	indices := elements[int32](f, l.indices)[:l.indices.Shape.Size()]
	if l.check == nil || indexed.AllBelow(env, indices, l.check.Op.(op.CheckIndex).Size) {
		return indices, nil
	}
	resolved := tensor.New(l.indices.Type)
	return tensor.Data[int32](resolved), checkIndices(ctx, env, l.check, resolved, f.tensor(l.indices))
}
