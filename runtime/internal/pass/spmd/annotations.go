package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// The nodes of this file compute nothing. They state a fact about layouts or devices, and leave no node behind
// unless data has to move.

// hintedLayout returns the layout of a value that is to be laid out like another: a gradient like the value that it
// is the gradient of, or a result like the donated argument that it replaces.
func (p *partitioner) hintedLayout(n *graph.Node) *mesh.Attr {
	value, model := n.Args[0], n.Args[1]
	if p.isManual(value) || p.isManual(model) { // Inside shard_map there are no splits to imitate.
		return p.reducedLayout(value)
	}
	return p.reducedLayout(model)
}

// completeConstraint fills the open axes of a constraint from the layout of its argument and the requests of its
// users. Whichever of those the sweep comes from has the first say.
//
// A constraint [x,?] on an argument laid out as [-,y] gives [x,y].
func (p *partitioner) completeConstraint(n *graph.Node, o graph.OpenConstraint, d direction) *mesh.Attr {
	m := p.intern(o.Layout()).Mesh()
	splits := slices.Clone(o.Layout().Splits())
	sources := append([]*mesh.Attr{p.layout(n.Args[0])}, p.requests[n.Results[0]]...)
	if d == backward {
		slices.Reverse(sources)
	}
	for _, source := range sources {
		if source.Mesh() != m {
			continue
		}
		for axis, meshAxes := range source.Splits() {
			if !list.IsPrefix(splits[axis], meshAxes) {
				continue
			}
			for i := len(splits[axis]); i < len(meshAxes); i++ {
				taken := hasAxis(mesh.SetOf(splits...), meshAxes[i])
				if taken || !o.MaySplit(axis, meshAxes[i]) {
					break
				}
				splits[axis] = meshAxes[:i+1]
			}
		}
	}
	return p.attr(m, splits, nil, mesh.Sum)
}

// lowerBarrier hands on the inputs of a checkpoint's recomputation as they are.
func (p *partitioner) lowerBarrier(n *graph.Node, d direction) lowering {
	l := identity(list.Map(n.Args, p.reducedLayout)...)
	if d == backward { // What is recomputed has no say in how the forward pass keeps its values.
		l.args = nil
	}
	return l
}

// lowerEffect shows the host the blocks as they lie, so that to look at a value changes no layout.
func (p *partitioner) lowerEffect(n *graph.Node, d direction) lowering {
	l := lowering{op: n.Op, results: make([]*mesh.Attr, len(n.Results))}
	if d == forward {
		l.args = list.Map(n.Args, p.reducedLayout)
	}
	return l
}

// lowerDeviceCopy makes the argument plain, and copies it unless it is on the right device already.
func (p *partitioner) lowerDeviceCopy(n *graph.Node, o graph.DeviceCopy) lowering {
	arg := n.Args[0]
	if p.isManual(arg) {
		fail(n, "inside shard_map a tensor stays on its device; use tl.comm")
	}
	if from, to := o.Devices(); from == to && !arg.IsCheap() {
		return identity(nil)
	}
	return plain(n)
}
