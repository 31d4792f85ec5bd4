package write

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
)

// This file keeps ops out of the layouts in which XLA's partitioner (as of JAX 0.10.2) fails, or silently computes
// wrong values.

// partitioned reports whether XLA may split the ops of the block.
func (b *block) partitioned() bool { return !b.inManual && b.devices() > 1 }

// copiedForSlice constrains the argument of a slice from the start, which makes XLA copy it. Otherwise it mistakes a
// slice that leaves the blocks as they are for its argument. It returns the arguments of any other op as they are.
func (b *block) copiedForSlice(n *graph.Node, args []value) []value {
	o, isSlice := n.Op.(op.Slice)
	fromStart := isSlice && slices.Equal(o.Start, zeros(len(o.Start)))
	if !fromStart || !b.partitioned() || n.Args[0].IsCheap() {
		return args
	}
	return []value{b.constrain(args[0], b.layouts[n.Args[0]])}
}

// convInSafeLayout makes the layouts of the arguments follow from that of the result, and splits either
// space or the kernel. In other layouts XLA also sums over replicas.
func (b *block) convInSafeLayout(n *graph.Node, o op.Conv, images, kernel value) value {
	t := n.Results[0].Type
	if !b.partitioned() {
		return b.conv(o, t, images, kernel)
	}
	layout := b.layouts[n.Results[0]]
	if layout == nil {
		layout = b.meshes[0].Replicated(images.Rank())
	}
	// These are the mesh axes that split each kind of axis. The channels are summed over, so theirs are pending.
	batch, filters, space := layout.Dim(0), layout.Dim(1), layout.Splits()[2:]
	channels, channelsOfImages := layout.Partial(), b.layouts[n.Args[0]].Dim(1)
	if mesh.SetOf(channelsOfImages) == mesh.SetOf(channels) { // The same axes, in the order that they have already.
		channels = channelsOfImages
	}
	if mesh.SetOf(space...) != 0 || o.Groups > 1 {
		filters, channels = nil, nil
	}
	split := func(x value, first, second []int, rest [][]int) value {
		return b.constrain(x, mustAttr(layout.Mesh(), append([][]int{first, second}, rest...), nil, mesh.Sum))
	}
	images = split(images, batch, channels, space)
	kernel = split(kernel, filters, channels, make([][]int, len(space)))
	return split(b.conv(o, t, images, kernel), batch, filters, space)
}

// evenSplits are safe for a scatter that combines its updates. XLA scatters the padding of uneven blocks too.
func evenSplits(size, parts int) bool { return size%parts == 0 }

// noSplits are safe for one that stores them. XLA cannot merge what devices have stored apart.
func noSplits(_, _ int) bool { return false }

// safeToScatter splits the updates and the indices alike along the axes that the table lacks, as far as that is safe.
func (b *block) safeToScatter(
	n *graph.Node, x op.Indexing, args []value, isSafe func(size, parts int) bool,
) (updates, indices value) {
	updates, indices = args[0], args[1]
	inUpdates := list.Without(x.IndexAxes, x.TableAxes)
	if !b.partitioned() || len(inUpdates) == 0 {
		return updates, indices
	}
	inIndices := list.Map(inUpdates, func(axis int) int { return slices.Index(x.IndexAxes, axis) })
	ofUpdates, ofIndices := b.layouts[n.Args[0]], b.layouts[n.Args[1]]

	// The updates set the splits if they have any there, and else the indices do.
	leader, axes := ofUpdates, inUpdates
	if !slices.ContainsFunc(axes, func(axis int) bool { return len(leader.Dim(axis)) > 0 }) {
		leader, axes = ofIndices, inIndices
	}
	splits := make([][]int, len(axes))
	for i, axis := range axes {
		split := leader.Dim(axis)
		if len(split) > 0 && isSafe(updates.Shape[inUpdates[i]], leader.Mesh().Parts(split)) {
			splits[i] = split
		}
	}
	resplit := func(x value, layout *mesh.Attr, axes []int) value {
		if layout == nil && leader != nil {
			layout = leader.Mesh().Replicated(x.Rank())
		}
		return b.constrain(x, withSplits(layout, axes, splits))
	}
	return resplit(updates, ofUpdates, inUpdates), resplit(indices, ofIndices, inIndices)
}

// withSplits returns a layout in which some axes are split as given, and no others by the same mesh axes.
func withSplits(layout *mesh.Attr, axes []int, splits [][]int) *mesh.Attr {
	if layout == nil {
		return nil
	}
	taken := slices.Concat(splits...)
	all := list.Map(layout.Splits(), func(own []int) []int { return list.Without(own, taken) })
	for i, axis := range axes {
		all[axis] = splits[i]
	}
	return mustAttr(layout.Mesh(), all, nil, mesh.Sum)
}
