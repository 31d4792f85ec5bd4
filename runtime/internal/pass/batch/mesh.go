package batch

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// devices is a batcher with a leading axis for each of some axes of a mesh, which splits it.
type devices struct {
	batcher
	mesh *mesh.Mesh
	axes []int
}

// OverMesh adds g, a graph that was traced on the blocks along some axes of a mesh, as ordinary ops on
// whole tensors. Each device's own value becomes an index of leading axes. So the partitioner is
// free to split the blocks along the other axes of the mesh, as it is not in a shard_map.
func OverMesh(b *graph.Builder, g *graph.Graph, args []*graph.Value, m *mesh.Mesh) []*graph.Value {
	axes := varying(g).List()
	return devices{batcher{b, len(axes)}, m, axes}.inline(g, args)
}

// varying returns the mesh axes along which any value of g varies.
func varying(g *graph.Graph) (axes mesh.AxisSet) {
	for _, n := range g.Nodes {
		for _, v := range n.Results {
			axes |= v.Varying
		}
		if nested, ok := n.Op.(graph.Nested); ok {
			for _, region := range nested.Regions() {
				axes |= varying(region)
			}
		}
	}
	return axes
}

func (t devices) inline(g *graph.Graph, args []*value) []*value {
	defer func(origin graph.Origin) { t.Origin = origin }(t.Origin)
	return graph.Walk(g, args, func(n *graph.Node, args []*value) []*value {
		t.Origin = n.Origin
		switch o := n.Op.(type) {
		case op.ToBlocks:
			return []*value{t.toBlocks(args[0], o.Attr, n.Results[0].Shape)}
		case op.FromBlocks:
			return []*value{t.fromBlocks(args[0], o.Attr, n)}
		case op.Constrain:
			return []*value{t.constrain(args[0], o)}
		case op.Vary: // Broadcasting does its work, in the gradient too.
			return args
		case graph.Nested:
			return t.control(n, args)
		}
		return t.node(n, args)
	})
}

// sizes returns the leading axes of a value that varies along some mesh axes: none if it does not.
func (t devices) sizes(varying mesh.AxisSet) tensor.Shape {
	if varying&mesh.SetOf(t.axes) == 0 {
		return nil
	}
	return list.Map(t.axes, func(axis int) int { return t.mesh.Parts((varying & mesh.SetOf([]int{axis})).List()) })
}

// constrain puts a constraint on the blocks of x, and has its leading axes split by their mesh axes.
func (t devices) constrain(x *value, o op.Constrain) *value {
	leading := make([][]int, x.Rank()-len(o.Open))
	for i := range leading {
		if x.Shape[i] > 1 {
			leading[i] = t.axes[i : i+1]
		}
	}
	attr, err := t.mesh.Attr(slices.Concat(leading, o.Attr.Splits()), nil, mesh.Sum)
	if err != nil {
		t.Fail("%w", err)
	}
	return t.apply(op.Constrain{Attr: attr, Open: slices.Concat(make([]bool, len(leading)), o.Open), Replicated: o.Replicated}, x)
}

// pin constrains only the leading axes of x, whose blocks have a given rank.
func (t devices) pin(x *value, rank int) *value {
	if x.Rank() == rank {
		return x
	}
	return t.constrain(x, op.Constrain{Attr: t.mesh.Replicated(rank), Open: slices.Repeat([]bool{true}, rank)})
}

// cut returns the shape of a whole tensor with an axis for each mesh axis that splits it, and the
// permutation that brings those to the front.
func (t devices) cut(attr *mesh.Attr, block tensor.Shape) (shape tensor.Shape, perm []int) {
	places := map[int]int{}
	for i, axes := range attr.Splits() {
		for _, axis := range list.Filter(axes, func(axis int) bool { return slices.Contains(t.axes, axis) }) {
			places[axis], shape = len(shape), append(shape, t.mesh.AxisSize(axis))
		}
		perm, shape = append(perm, len(shape)), append(shape, block[i])
	}
	for _, axis := range slices.Backward(t.axes) {
		if place, ok := places[axis]; ok {
			perm = slices.Insert(perm, 0, place)
		}
	}
	return shape, perm
}

func (t devices) toBlocks(whole *value, attr *mesh.Attr, block tensor.Shape) *value {
	shape, perm := t.cut(attr, block)
	x := t.reshape(t.transpose(t.reshape(whole, shape), perm), t.sizes(attr.Varying()), block)
	return t.pin(x, len(block))
}

func (t devices) fromBlocks(x *value, attr *mesh.Attr, n *graph.Node) *value {
	block, leading := n.Args[0].Shape, t.sizes(attr.Varying()|n.Args[0].Varying)
	x = t.pin(t.expand(x, leading, block), len(block))
	var pending []int
	for i, axis := range t.axes[:len(leading)] {
		if slices.Contains(attr.Partial(), axis) {
			pending = append(pending, i)
		} else if leading[i] > 1 && attr.Varying()&mesh.SetOf([]int{axis}) == 0 { // The first device speaks for replicas.
			x = t.apply(op.Slice{Start: make([]int, x.Rank()), Step: slices.Repeat([]int{1}, x.Rank()), Shape: list.With(x.Shape, i, 1)}, x)
		}
	}
	if pending != nil {
		x = t.apply(op.Reduce{Combiner: attr.Combiner(), Axes: pending}, x)
	}
	shape, perm := t.cut(attr, block)
	return t.reshape(t.transpose(t.reshape(x, list.Pick(shape, perm)), list.Invert(perm)), n.Results[0].Shape)
}

// conform gives each value the leading axes along which its counterpart in the traced graph varies.
func (t devices) conform(values, traced []*value) []*value {
	values = slices.Clone(values)
	for i, like := range traced {
		values[i] = t.expand(values[i], t.sizes(like.Varying), like.Shape)
	}
	return values
}

// region is g for arguments like the given ones.
func (t devices) region(g *graph.Graph, like []*value) *graph.Graph {
	return t.Region(like, func(params []*value) []*value { return t.conform(t.inline(g, params), g.Results) }).Graph
}

// control needs no predicate to vary, which the builder has seen to.
func (t devices) control(n *graph.Node, args []*value) []*value {
	switch o := n.Op.(type) {
	case op.Cond:
		split := 1 + len(o.Then.Params)
		return t.Apply(op.Cond{Then: t.region(o.Then, args[1:split]), Else: t.region(o.Else, args[split:])}, args...)
	case op.While:
		args = t.conform(args, o.Body.Params[:o.Carried])
		own := len(o.Body.Params)
		o.Body, o.Test = t.region(o.Body, args[:own]), t.region(o.Test, slices.Concat(args[:o.Carried], args[own:]))
		return t.Apply(o, args...)
	}
	o := n.Op.(op.Scan)
	args = t.conform(args, o.Body.Params[:o.Carried])
	like := slices.Clone(args)
	for i := o.Carried; i < o.Carried+o.Sliced; i++ { // The axis of the turns comes before the leading ones.
		leading := args[i].Rank() - n.Args[i].Rank()
		args[i] = t.transpose(args[i], []int{leading}, list.Range(0, leading), list.Range(leading+1, args[i].Rank()))
		like[i] = &value{Type: tensor.Type{DType: args[i].DType, Shape: args[i].Shape[1:]}}
	}
	o.Body = t.region(o.Body, like)
	results := t.Apply(o, args...)
	for i := o.Carried; i < len(results); i++ {
		leading := results[i].Rank() - n.Results[i].Rank()
		results[i] = t.transpose(results[i], list.Range(1, leading+1), []int{0}, list.Range(leading+1, results[i].Rank()))
	}
	return results
}
