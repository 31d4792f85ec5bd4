package batch

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// meshBatcher is a batcher with a batch axis for each of some axes of a mesh, which splits it.
type meshBatcher struct {
	batcher
	mesh *mesh.Mesh
	axes []int
}

// OverMesh adds g, a graph that was traced on the blocks along some axes of a mesh, as ordinary ops on
// whole tensors. Each device's own value becomes an index of the batch axes. So the partitioner is
// free to split the blocks along the other axes of the mesh, as it is not in a shard_map.
func OverMesh(b *graph.Builder, g *graph.Graph, args []*graph.Value, m *mesh.Mesh) []*graph.Value {
	axes := varyingAxes(g).List()
	return meshBatcher{batcher{b, len(axes)}, m, axes}.inline(g, args)
}

// varyingAxes returns the mesh axes along which any value of g varies.
func varyingAxes(g *graph.Graph) (axes mesh.AxisSet) {
	g.EachNode(func(n *graph.Node) {
		for _, v := range n.Results {
			axes |= v.Varying
		}
	})
	return axes
}

func (b meshBatcher) inline(g *graph.Graph, args []*value) []*value {
	defer func(origin graph.Origin) { b.Origin = origin }(b.Origin)
	return graph.Walk(g, args, func(n *graph.Node, args []*value) []*value {
		b.Origin = n.Origin
		switch o := n.Op.(type) {
		case graph.ManualBoundary:
			if o.Enters() {
				return []*value{b.toBlocks(args[0], o.Layout(), n.Results[0].Shape)}
			}
			return []*value{b.fromBlocks(args[0], o.Layout(), n)}
		case op.Constrain:
			return []*value{b.constrain(args[0], o)}
		case op.Vary: // Broadcasting does its work, in the gradient too.
			return args
		case graph.Conditional:
			return b.conditional(o, args, b.region)
		case graph.Looping:
			l := o.Loop()
			return b.loop(o, n, b.batchedLike(args, l.Body.Params[:l.Carried]), b.region)
		}
		if results := b.byRule(n, args); results != nil {
			return results
		}
		return b.inline(b.formulaOf(n), args)
	})
}

// batchAlong returns the batch axes of a value that varies along some mesh axes: none if it does not.
// If x=2 and y=4 both have batch axes, one that varies along y has [1,4].
func (b meshBatcher) batchAlong(varying mesh.AxisSet) graph.Batch {
	if varying&mesh.SetOf(b.axes) == 0 {
		return nil
	}
	return list.Map(b.axes, func(axis int) int {
		if !slices.Contains(varying.List(), axis) {
			return 1
		}
		return b.mesh.AxisSize(axis)
	})
}

// The builder has seen to it that no predicate varies, and that a loop's state varies alike in every iteration.

// batchedLike gives the first values the batch axes along which their counterparts in the traced graph vary.
func (b meshBatcher) batchedLike(values, traced []*value) []*value {
	values = slices.Clone(values)
	for i, like := range traced {
		values[i] = op.WithBatchAxes(values[i], b.batchAlong(like.Varying), like.Shape)
	}
	return values
}

func (b meshBatcher) region(g *graph.Graph, like []*value) *graph.Graph {
	return b.Region(like, func(params []*value) []*value { return b.batchedLike(b.inline(g, params), g.Results) }).Graph
}

// constrain puts a constraint on the blocks of x, and has its batch axes split by their mesh axes.
func (b meshBatcher) constrain(x *value, o op.Constrain) *value {
	batchSplits := make([][]int, x.Rank()-len(o.Open))
	for i := range batchSplits {
		if x.Shape[i] > 1 {
			batchSplits[i] = []int{b.axes[i]}
		}
	}
	attr, err := b.mesh.Attr(slices.Concat(batchSplits, o.Attr.Splits()), nil, mesh.Sum)
	if err != nil {
		b.Fail("%w", err)
	}
	o.Attr = attr
	o.Open = slices.Concat(make([]bool, len(batchSplits)), o.Open)
	return b.apply(o, x)
}

// splitBatchAxes constrains only the batch axes of x, whose blocks have a given rank.
func (b meshBatcher) splitBatchAxes(x *value, rank int) *value {
	if x.Rank() == rank {
		return x
	}
	return b.constrain(x, op.Constrain{Attr: b.mesh.Replicated(rank), Open: slices.Repeat([]bool{true}, rank)})
}

// tiling returns the shape of a whole tensor with an axis for each mesh axis that splits it, and the permutation that
// brings those to the front. For blocks of [3,5] in the layout [y,x] on x=2,y=4, that is [4,3,2,5] and [2 0 1 3].
func (b meshBatcher) tiling(attr *mesh.Attr, block tensor.Shape) (shape tensor.Shape, perm []int) {
	placeOf := map[int]int{}
	var blockAxes []int
	for i, meshAxes := range attr.Splits() {
		for _, axis := range meshAxes {
			if slices.Contains(b.axes, axis) {
				placeOf[axis] = len(shape)
				shape = append(shape, b.mesh.AxisSize(axis))
			}
		}
		blockAxes = append(blockAxes, len(shape))
		shape = append(shape, block[i])
	}
	for _, axis := range b.axes {
		if place, ok := placeOf[axis]; ok {
			perm = append(perm, place)
		}
	}
	return shape, append(perm, blockAxes...)
}

func (b meshBatcher) toBlocks(whole *value, attr *mesh.Attr, block tensor.Shape) *value {
	shape, perm := b.tiling(attr, block)
	tiles := b.transpose(b.reshape(whole, shape), perm)
	return b.splitBatchAxes(b.reshape(tiles, b.batchAlong(attr.Varying()).Shape(block)), len(block))
}

func (b meshBatcher) fromBlocks(x *value, attr *mesh.Attr, n *graph.Node) *value {
	block, batch := n.Args[0].Shape, b.batchAlong(attr.Varying()|n.Args[0].Varying)
	x = b.splitBatchAxes(op.WithBatchAxes(x, batch, block), len(block))
	var pending []int
	for i, size := range batch {
		holdsReplicas := size > 1 && !slices.Contains(attr.Varying().List(), b.axes[i])
		if holdsReplicas { // They are equal, so keep the first.
			start, step := make([]int, x.Rank()), slices.Repeat([]int{1}, x.Rank())
			x = b.apply(op.Slice{Start: start, Step: step, Shape: list.With(x.Shape, i, 1)}, x)
		}
		if slices.Contains(attr.Partial(), b.axes[i]) {
			pending = append(pending, i)
		}
	}
	if pending != nil {
		x = b.apply(op.Reduce{Combiner: attr.Combiner(), Axes: pending}, x)
	}
	shape, perm := b.tiling(attr, block)
	tiles := b.reshape(x, list.Pick(shape, perm))
	return b.reshape(b.transpose(tiles, list.Invert(perm)), n.Results[0].Shape)
}
