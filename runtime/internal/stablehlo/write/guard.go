package write

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/op"
)

// partitioned reports whether XLA may split the ops of the block.
func (b *block) partitioned() bool { return !b.local && b.devices() > 1 }

// guarded keeps the arguments of a node out of the layouts in which XLA's partitioner (as of JAX
// 0.10.2) silently computes wrong values.
func (b *block) guarded(n *graph.Node, args []value) []value {
	if !b.partitioned() {
		return args
	}
	switch o := n.Op.(type) {
	case op.Conv: // Where images are split in space and the kernel is split too, it also sums over replicas.
		images, kernel, space := b.layouts[n.Args[0]], b.layouts[n.Args[1]], list.Range(2, args[0].Rank())
		if splitsAny(images, space) && !splitsAny(kernel, space) {
			return []value{args[0], b.constrain(args[1], images.Mesh().Replicated(args[1].Rank()))}
		}
		return []value{b.resplit(args[0], images, space, nil), b.resplit(args[1], kernel, space, nil)}
	case op.ScatterAdd: // It scatters the padding of uneven blocks too.
		return b.guardScatter(n, o.Indexing, args, isEven)
	case op.ScatterReduce:
		return b.guardScatter(n, o.Indexing, args, isEven)
	case op.ScatterSet: // It cannot merge what devices have stored apart.
		return b.guardScatter(n, o.Indexing, args, func(int, int) bool { return false })
	}
	return args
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
	if slices.Max(append(list.Pick(args[0].Shape, inUpdates), 1)) == 1 {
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

// resplit demands of x a layout, except that some axes are split as given, or else whole.
func (b *block) resplit(x value, layout *mesh.Attr, axes []int, splits [][]int) value {
	if layout == nil {
		return b.constrain(x, nil)
	}
	dims := list.Map(layout.Dims(), func(own []int) []int { return list.Without(own, slices.Concat(splits...)) })
	for i, axis := range axes {
		if dims[axis] = nil; splits != nil {
			dims[axis] = splits[i]
		}
	}
	attr, _ := layout.Mesh().Attr(dims, nil, mesh.Sum) // The axes are distinct.
	return b.constrain(x, attr)
}
