package write

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
)

// partitioned reports whether XLA may split the ops of the block.
func (b *block) partitioned() bool { return !b.local && b.devices() > 1 }

// guarded writes a primitive, and keeps it out of the layouts in which XLA's partitioner (as of JAX
// 0.10.2) fails, or silently computes wrong values.
func (b *block) guarded(n *graph.Node, args []value) (result value, ok bool) {
	if b.partitioned() {
		switch o := n.Op.(type) {
		case op.Conv:
			return b.guardedConv(n, o, args[0], args[1]), true
		case op.Slice: // It mistakes a slice that leaves the blocks as they are for its argument, unless that is a copy.
			if !n.Args[0].IsCheap() && slices.Equal(o.Start, make([]int, len(o.Start))) {
				args = []value{b.constrain(args[0], b.layouts[n.Args[0]])}
			}
		case op.ScatterAdd: // It scatters the padding of uneven blocks too.
			args = b.guardScatter(n, o.Indexing, args, isEven)
		case op.ScatterReduce:
			args = b.guardScatter(n, o.Indexing, args, isEven)
		case op.ScatterSet: // It cannot merge what devices have stored apart.
			args = b.guardScatter(n, o.Indexing, args, func(int, int) bool { return false })
		}
	}
	return b.primitive(n.Op, n.Results[0].Type, args)
}

// guardedConv makes the layouts of the arguments follow from that of the result, and splits either
// space or the kernel. In other layouts XLA also sums over replicas.
func (b *block) guardedConv(n *graph.Node, o op.Conv, images, kernel value) value {
	layout := b.layouts[n.Results[0]]
	if layout == nil {
		layout = b.meshes[0].Replicated(images.Rank())
	}
	batch, filters, channels, space := layout.Dim(0), layout.Dim(1), layout.Partial(), layout.Splits()[2:]
	if own := b.layouts[n.Args[0]].Dim(1); mesh.SetOf(own) == mesh.SetOf(channels) {
		channels = own
	}
	if mesh.SetOf(space...) != 0 || o.Groups > 1 {
		filters, channels = nil, nil
	}
	split := func(x value, first, second []int, rest [][]int) value {
		attr, _ := layout.Mesh().Attr(append([][]int{first, second}, rest...), nil, mesh.Sum) // The axes are distinct.
		return b.constrain(x, attr)
	}
	images, kernel = split(images, batch, channels, space), split(kernel, filters, channels, make([][]int, len(space)))
	return split(b.conv(o, n.Results[0].Type, images, kernel), batch, filters, space)
}

func isEven(size, parts int) bool { return size%parts == 0 }

func splitsAny(layout *mesh.Attr, axes []int) bool {
	return slices.ContainsFunc(axes, func(axis int) bool { return len(layout.Dim(axis)) > 0 })
}

// guardScatter fixes the splits of the updates and the indices along the axes that the table lacks.
func (b *block) guardScatter(n *graph.Node, x op.Indexing, args []value, safe func(size, parts int) bool) []value {
	updates, indices := b.layouts[n.Args[0]], b.layouts[n.Args[1]]
	inUpdates := list.Without(x.IndexAxes, x.TableAxes)
	inIndices := list.Map(inUpdates, func(axis int) int { return slices.Index(x.IndexAxes, axis) })
	if len(inUpdates) == 0 {
		return args
	}
	leader, axes := updates, inUpdates
	if !splitsAny(updates, axes) {
		leader, axes = indices, inIndices
	}
	splits := make([][]int, len(axes))
	for i, axis := range axes {
		if split := leader.Dim(axis); len(split) > 0 && safe(args[0].Shape[inUpdates[i]], leader.Mesh().Parts(split)) {
			splits[i] = split
		}
	}
	onMesh := func(attr *mesh.Attr, x value) *mesh.Attr {
		if attr == nil && leader != nil {
			return leader.Mesh().Replicated(x.Rank())
		}
		return attr
	}
	return slices.Concat([]value{
		b.resplit(args[0], onMesh(updates, args[0]), inUpdates, splits),
		b.resplit(args[1], onMesh(indices, args[1]), inIndices, splits),
	}, args[2:])
}

// resplit demands of x a layout, except that some axes are split as given.
func (b *block) resplit(x value, layout *mesh.Attr, axes []int, splits [][]int) value {
	if layout == nil {
		return b.constrain(x, nil)
	}
	dims := list.Map(layout.Splits(), func(own []int) []int { return list.Without(own, slices.Concat(splits...)) })
	for i, axis := range axes {
		dims[axis] = splits[i]
	}
	attr, _ := layout.Mesh().Attr(dims, nil, mesh.Sum) // The axes are distinct.
	return b.constrain(x, attr)
}
