package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// Inside shard_map nothing is split. A value has its block's shape, and its layout says only along
// which mesh axes the devices hold different ones.

func (p *partitioner) varies(v *graph.Value) bool { return p.layout(v).Combiner() == mesh.Apart }

func (p *partitioner) apart(m *mesh.Mesh, axes mesh.AxisSet, v *graph.Value) *mesh.Attr {
	return p.attr(m, make([][]int, v.Rank()), axes.List(), mesh.Apart)
}

// ownValues is the layout of the blocks of a tensor, seen as each device's own value.
func (p *partitioner) ownValues(whole *mesh.Attr, v *graph.Value) *mesh.Attr {
	return p.apart(p.intern(whole).Mesh(), whole.Varying(), v)
}

// chooseManual has each device compute a node from its own values, and from the whole of any other.
func (p *partitioner) chooseManual(n *graph.Node, m *mesh.Mesh) choice {
	c := choice{op: n.Op, args: list.Map(n.Args, p.layout)}
	var axes mesh.AxisSet
	for i, arg := range n.Args {
		if p.varies(arg) {
			axes |= mesh.SetOf(c.args[i].Partial())
		} else if c.args[i] != nil {
			c.args[i] = p.apart(m, 0, arg)
		}
	}
	c.results = list.Map(n.Results, func(v *graph.Value) *mesh.Attr { return p.apart(m, axes, v) })
	return c
}

// wider joins two layouts of one value, of which at least one varies.
func (p *partitioner) wider(a, b *mesh.Attr) *mesh.Attr {
	m := slices.MaxFunc([]*mesh.Attr{a, b}, func(x, y *mesh.Attr) int { return int(x.Combiner()) - int(y.Combiner()) })
	return p.attr(m.Mesh(), m.Splits(), mesh.SetOf(a.Partial(), b.Partial()).List(), mesh.Apart)
}
