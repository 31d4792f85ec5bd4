package spmd

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// Inside shard_map, sharding is manual and nothing is split. A value has the shape of one device's block, and its
// layout says only along which mesh axes the devices hold different values. Such a layout has the combiner Apart.

func (p *partitioner) isManual(v *graph.Value) bool { return p.layout(v).Combiner() == mesh.Apart }

// manualLayout returns the layout of a value that differs between the devices along some mesh axes.
func (p *partitioner) manualLayout(m *mesh.Mesh, varying mesh.AxisSet, rank int) *mesh.Attr {
	return p.attr(m, make([][]int, rank), varying.List(), mesh.Apart)
}

// lowerManualBoundary reads the blocks of a whole tensor as each device's own value, or the other way round.
func (p *partitioner) lowerManualBoundary(n *graph.Node, o graph.ManualBoundary) lowering {
	whole := p.intern(o.Layout())
	blocksOf := func(v *graph.Value) *mesh.Attr { return p.manualLayout(whole.Mesh(), whole.Varying(), v.Rank()) }
	if o.Enters() {
		return lowering{op: n.Op, args: []*mesh.Attr{whole}, results: []*mesh.Attr{blocksOf(n.Results[0])}}
	}
	arg := n.Args[0]
	blocks := blocksOf(arg)
	if p.isManual(arg) { // It may differ where the whole has replicas. The first device then speaks for them.
		blocks = p.joinManual(blocks, p.layout(arg))
	}
	return lowering{op: n.Op, args: []*mesh.Attr{blocks}, results: []*mesh.Attr{whole}}
}

// lowerManual has each device compute a node from its own values, and from the whole of any other argument.
func (p *partitioner) lowerManual(n *graph.Node, m *mesh.Mesh) lowering {
	l := lowering{op: n.Op, args: list.Map(n.Args, p.layout)}
	var varying mesh.AxisSet
	for i, arg := range n.Args {
		if p.isManual(arg) {
			varying |= mesh.SetOf(l.args[i].Partial())
		} else if p.isSharded(arg) {
			l.args[i] = p.manualLayout(m, 0, arg.Rank())
		}
	}
	l.results = list.Map(n.Results, func(v *graph.Value) *mesh.Attr { return p.manualLayout(m, varying, v.Rank()) })
	return l
}

// joinManual returns the layout that varies wherever either of two does. At least one of them is manual.
func (p *partitioner) joinManual(a, b *mesh.Attr) *mesh.Attr {
	manual := a
	if a.Combiner() != mesh.Apart {
		manual = b
	}
	return p.attr(manual.Mesh(), manual.Splits(), mesh.SetOf(a.Partial(), b.Partial()).List(), mesh.Apart)
}
