package op

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The ops of this file change no value. They speak to a pass, and none of them reaches a device.
func annotations() []Def {
	return []Def{{
		Name:      "stop_gradient",
		Signature: "x",
		Doc:       "x, as a constant for every gradient.",
		build:     func(c *call) *value { return stopGradientOf(c.tensor("x")) },
	}, {
		Name:      "shard",
		Signature: "x, attr",
		Doc:       "x laid out over a mesh. Under tracing it is a constraint on the layout.",
		build:     func(c *call) *value { return shard(c.tensor("x"), c.attr("attr")) },
	}, {
		Name:      "unshard",
		Signature: "x",
		Doc:       "x as a plain tensor, on no mesh.",
		build:     func(c *call) *value { return shard(c.tensor("x"), nil) },
	}}
}

func shard(x *value, attr *mesh.Attr) *value {
	if x.Builder().Manual != nil {
		x.Builder().Fail("inside shard_map a tensor is one device's block, and has no layout; use tl.comm")
	}
	y := apply(Shard{attr}, x)
	y.Attr = attr
	return y
}

// Shard demands a layout of its argument. A nil Attr demands a plain tensor.
type Shard struct{ Attr *mesh.Attr }

func (Shard) Name() string         { return "shard" }
func (o Shard) Layout() *mesh.Attr { return o.Attr }
func (Shard) Constrains()          {}

func (Shard) WithLayout(attr *mesh.Attr) graph.Op { return Shard{attr} }

func (o Shard) Infer(args []tensor.Type) ([]tensor.Type, error) {
	if o.Attr != nil && len(o.Attr.Splits()) != args[0].Rank() {
		axes := len(o.Attr.Splits())
		return nil, fmt.Errorf("the dist-attr %v has %d axes, but the tensor is %v", o.Attr, axes, args[0])
	}
	return oneResult(args[0])
}

// Gradient takes the gradient back to the layout that the value came from, so that a gather turns
// into a reduce-scatter and a reduce-scatter into a gather.
func (Shard) Gradient(n *graph.Node, dy []*value) []*value {
	return []*value{ShardedLike(dy[0], n.Args[0])}
}

func (o Shard) Tangent(_ *graph.Node, dx []*value) []*value { return []*value{apply(o, dx[0])} }

// BatchNode leaves the batch axes free to be split, as by data parallelism.
func (o Shard) BatchNode(batch graph.Batch, _ *graph.Node, args []*value) []*value {
	if o.Attr == nil {
		return []*value{apply(o, args[0])}
	}
	if len(o.Attr.Partial()) > 0 {
		return []*value{apply(Shard{withWholeAxes(o.Attr, batch)}, args[0])}
	}
	closed := Constrain{Attr: o.Attr, Open: make([]bool, len(o.Attr.Splits()))}
	return []*value{apply(closed.Batched(batch), args[0])}
}

// withWholeAxes returns a layout with the batch axes in front, which it does not split.
func withWholeAxes(attr *mesh.Attr, batch graph.Batch) *mesh.Attr {
	splits := slices.Concat(make([][]int, len(batch)), attr.Splits())
	batched, _ := attr.Mesh().Attr(splits, attr.Partial(), attr.Combiner()) // It uses the same mesh axes.
	return batched
}

// Constrain demands part of a layout: Attr, to whose Open axes propagation may add any mesh axis but
// those in Replicated.
type Constrain struct {
	Attr       *mesh.Attr
	Open       []bool
	Replicated mesh.AxisSet
}

func (Constrain) Name() string                                       { return "constrain" }
func (o Constrain) Infer(args []tensor.Type) ([]tensor.Type, error)  { return Shard{o.Attr}.Infer(args) }
func (Constrain) Decompose(_ *graph.Builder, args []*value) []*value { return args }
func (Constrain) Gradient(n *graph.Node, dy []*value) []*value       { return Shard{}.Gradient(n, dy) }
func (o Constrain) Layout() *mesh.Attr                               { return o.Attr }

func (o Constrain) WithLayout(attr *mesh.Attr) graph.Op {
	o.Attr = attr
	return o
}

func (o Constrain) Tangent(_ *graph.Node, dx []*value) []*value { return []*value{apply(o, dx[0])} }

func (o Constrain) Batched(batch graph.Batch) graph.Op {
	o.Attr = withWholeAxes(o.Attr, batch)
	o.Open = slices.Concat(slices.Repeat([]bool{true}, len(batch)), o.Open)
	return o
}

func (o Constrain) MaySplit(axis, meshAxis int) bool {
	return o.Open[axis] && o.Replicated&mesh.SetOf([]int{meshAxis}) == 0
}

func (o Constrain) Admits(attr *mesh.Attr) bool {
	for axis, meshAxes := range attr.Dims() {
		asked := o.Attr.Dim(axis)
		splitsFurther := len(meshAxes) > len(asked)
		if !list.IsPrefix(asked, meshAxes) || splitsFurther && !o.Open[axis] {
			return false
		}
	}
	return mesh.SetOf(attr.Dims()...)&o.Replicated == 0
}

// ShardLike demands of its first argument the layout of its second, less any pending reduction.
type ShardLike struct{}

// ShardedLike returns x, laid out as like is.
func ShardedLike(x, like *graph.Value) *graph.Value { return apply(ShardLike{}, x, like) }

func (ShardLike) Name() string                                    { return "shard_like" }
func (ShardLike) HintsLayout()                                    {}
func (ShardLike) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }
func (ShardLike) Varying(args []*value, _ int) mesh.AxisSet       { return args[0].Varying }
func (ShardLike) Gradient(_ *graph.Node, dy []*value) []*value    { return dy }

func (o ShardLike) Batched(graph.Batch) graph.Op { return o }

func stopGradientOf(x *value) *value { return apply(stopGradient{}, x) }

// stopGradient returns its argument, and passes no gradient back.
type stopGradient struct{}

func (stopGradient) Name() string                                      { return "stop_gradient" }
func (stopGradient) Infer(args []tensor.Type) ([]tensor.Type, error)   { return oneResult(args[0]) }
func (stopGradient) Gradient(*graph.Node, []*value) []*value           { return nil }
func (stopGradient) Simplify(_ *graph.Builder, args []*value) []*value { return args }

func (o stopGradient) Batched(graph.Batch) graph.Op { return o }

// Barrier returns its arguments. No pass shares work between what uses them and what uses its results.
type Barrier struct{}

func (Barrier) Name() string                                    { return "barrier" }
func (Barrier) SeparatesWork()                                  {}
func (Barrier) Infer(args []tensor.Type) ([]tensor.Type, error) { return args, nil }
func (Barrier) Varying(args []*value, result int) mesh.AxisSet  { return args[result].Varying }
func (Barrier) Gradient(_ *graph.Node, dy []*value) []*value    { return dy }

func (o Barrier) BatchNode(_ graph.Batch, _ *graph.Node, args []*value) []*value {
	return args[0].Builder().Apply(o, args...)
}
