package write

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
)

// Left to itself, XLA propagates other layouts than ours, and finishes each partial sum where it arises. This file
// writes the constraints that have it run the collectives of our plan.

// pinned constrains the results of a node, if it is one at which layouts can conflict: a product or a lookup. All
// other ops follow from those.
func (b *block) pinned(n *graph.Node, results []value) []value {
	if !b.partitioned() {
		return results
	}
	isAnchor := n.Cost().Class.UsesMatrixUnits() || graph.Is[graph.Lookup](n.Op)
	for i, v := range n.Results {
		layout := b.layouts[v]
		switch {
		case layout == nil || !padded(v.Type, layout).Equal(v.Type): // XLA is least sound on uneven blocks.
		case b.unreduced[v]:
			results[i] = b.constrainUnreduced(results[i], layout)
		case b.endsUnreduced(n):
			results[i] = b.constrain(b.constrainUnreduced(results[i], layout), layout.Reduced())
		case isAnchor:
			results[i] = b.constrain(results[i], layout)
		}
	}
	return results
}

func (b *block) endsUnreduced(n *graph.Node) bool {
	return slices.ContainsFunc(n.Args, func(v *graph.Value) bool { return b.unreduced[v] })
}

// constrainUnreduced keeps a sum pending.
func (b *block) constrainUnreduced(x value, attr *mesh.Attr) value {
	splits := b.sharding(x.Type, attr)
	sharding := splits[:len(splits)-len(">")] + ", unreduced=" + axisSet(attr.Mesh(), attr.Partial()) + ">"
	return b.define(x.Type, "sdy.sharding_constraint %s %s : %s", x.name, sharding, typeText(x.Type))
}

// findUnreduced marks the values whose sums stay pending on their way from some matmuls to where they are added up,
// as in all_reduce(a·b + c·d).
func (m *module) findUnreduced(g *graph.Graph) {
	comesFromMatmuls := map[*graph.Value]bool{}
	var mark func(v *graph.Value)
	mark = func(v *graph.Value) {
		if m.unreduced[v] {
			return
		}
		m.unreduced[v] = true
		if _, isMatmul := v.Node.Op.(op.Dot); !isMatmul {
			for _, arg := range v.Node.Args {
				mark(arg)
			}
		}
	}
	g.EachNode(func(n *graph.Node) {
		result := n.Results[0]
		layout := m.layouts[result]
		isPendingSum := len(layout.Partial()) > 0 && layout.Combiner() == mesh.Sum
		if !isPendingSum || !padded(result.Type, layout).Equal(result.Type) {
			return
		}
		isOther := func(arg *graph.Value) bool {
			return !comesFromMatmuls[arg] || !slices.Equal(m.layouts[arg].Partial(), layout.Partial())
		}
		switch n.Op.(type) {
		case op.Dot:
			comesFromMatmuls[result] = true
		case op.Reshape, op.Transpose:
			comesFromMatmuls[result] = !isOther(n.Args[0])
		}
		isInOtherLayout := func(arg *graph.Value) bool { return isOther(arg) || !m.layouts[arg].Equal(layout) }
		if n.Op.Name() == "add" && !slices.ContainsFunc(n.Args, isInOtherLayout) {
			comesFromMatmuls[result] = true
			mark(n.Args[0])
			mark(n.Args[1])
		}
	})
}
