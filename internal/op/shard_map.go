package op

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// ShardMap adds body as a function of each device's blocks. In gives the layout of each argument, on
// one mesh. Body returns its results and the layout of each.
func ShardMap(
	b *graph.Builder, m *mesh.Mesh, args []*graph.Value, in []*mesh.Attr,
	body func(blocks []*graph.Value) ([]*graph.Value, []*mesh.Attr),
) []*graph.Value {
	if b.Manual != nil {
		b.Fail("it cannot be used inside another shard_map")
	}
	onMesh := func(attr *mesh.Attr) *mesh.Attr {
		if !attr.Mesh().Equal(m) {
			b.Fail("all its dist-attrs must be on one mesh, got %v and %v", m, attr.Mesh())
		}
		return attr
	}
	b.Manual = &graph.Manual{Mesh: m, Vary: vary}
	defer func() { b.Manual = nil }()
	blocks := make([]*value, len(args))
	for i, x := range args {
		blocks[i] = apply(ToBlocks{onMesh(in[i])}, x)
	}
	results, out := body(blocks)
	for i, y := range results {
		undeclared := y.Varying &^ onMesh(out[i]).Varying()
		if undeclared != 0 {
			names := strings.Join(list.Pick(m.Names(), undeclared.List()), ",")
			b.Fail("result %d may differ along mesh axis %s, but its dist-attr %s says that it does not; "+
				"split it there, or all_reduce it", i, names, out[i].Spec())
		}
		results[i] = fromBlocks(y, out[i])
	}
	return results
}

func fromBlocks(x *value, attr *mesh.Attr) *value {
	if x.Builder().Manual != nil {
		x = vary(x, attr.Varying())
	}
	return apply(FromBlocks{attr}, x)
}

func vary(x *value, axes mesh.AxisSet) *value {
	if axes&^x.Varying == 0 {
		return x
	}
	return apply(Vary{x.Builder().Manual.Mesh, x.Varying, axes &^ x.Varying}, x)
}

// varyLike makes each value vary as much as its counterpart, if it has one.
func varyLike(values, others []*value) []*value {
	values = slices.Clone(values)
	for i := range min(len(values), len(others)) {
		values[i] = vary(values[i], others[i].Varying)
	}
	return values
}

// Vary gives each device along some more mesh axes its own copy of a value, as JAX's pvary does. Its gradient is
// the all-reduce of theirs.
type Vary struct {
	mesh      *mesh.Mesh
	had, adds mesh.AxisSet
}

func (Vary) Name() string                                      { return "vary" }
func (Vary) Infer(args []tensor.Type) ([]tensor.Type, error)   { return args, nil }
func (Vary) Simplify(_ *graph.Builder, args []*value) []*value { return args }
func (o Vary) Varying([]*value, int) mesh.AxisSet              { return o.had | o.adds }

func (o Vary) Batched(graph.Batch) graph.Op { return o }

func (o Vary) Gradient(_ *graph.Node, dy []*value) []*value {
	return []*value{group{o.mesh, o.adds.List(), o.had.List()}.allReduce(dy[0], mesh.Sum)}
}

// ToBlocks brings a tensor to a layout, and gives each device its block as a value of its own.
type ToBlocks struct{ Attr *mesh.Attr }

func (ToBlocks) WithLayout(attr *mesh.Attr) graph.Op { return ToBlocks{attr} }

func (ToBlocks) Name() string                         { return "to_blocks" }
func (o ToBlocks) Layout() *mesh.Attr                 { return o.Attr }
func (ToBlocks) Enters() bool                         { return true }
func (o ToBlocks) Varying([]*value, int) mesh.AxisSet { return o.Attr.Varying() }
func (ToBlocks) Local(_, results []mesh.Box) graph.Op { return Reshape{results[0].Shape} }
func (ToBlocks) Cost(_, _ []tensor.Type) hardware.Cost {
	return hardware.Cost{Class: hardware.Reindexing}
}

func (o ToBlocks) Infer(args []tensor.Type) ([]tensor.Type, error) {
	if _, err := Shard(o).Infer(args); err != nil {
		return nil, err
	}
	if len(o.Attr.Partial()) > 0 {
		return nil, fmt.Errorf("the dist-attr of an argument must have no reduction pending, got %s", o.Attr.Spec())
	}
	for axis, size := range args[0].Shape {
		if parts := o.Attr.Mesh().Parts(o.Attr.Dim(axis)); size%parts != 0 {
			return nil, fmt.Errorf("every device runs one program here, "+
				"so the %d blocks of an axis of size %d must be equal; pad it", parts, size)
		}
	}
	return oneResult(withShape(args[0], o.Attr.Block(args[0].Shape, 0).Shape))
}

func (o ToBlocks) Batched(batch graph.Batch) graph.Op { return ToBlocks{withWholeAxes(o.Attr, batch)} }

func (o ToBlocks) Gradient(_ *graph.Node, dy []*value) []*value {
	return []*value{fromBlocks(dy[0], o.Attr)}
}

// FromBlocks takes each device's own value as its block of a tensor in a layout.
type FromBlocks struct{ Attr *mesh.Attr }

func (FromBlocks) WithLayout(attr *mesh.Attr) graph.Op { return FromBlocks{attr} }

func (FromBlocks) Name() string                         { return "from_blocks" }
func (o FromBlocks) Layout() *mesh.Attr                 { return o.Attr }
func (FromBlocks) Enters() bool                         { return false }
func (FromBlocks) Varying([]*value, int) mesh.AxisSet   { return 0 }
func (FromBlocks) Local(_, results []mesh.Box) graph.Op { return Reshape{results[0].Shape} }
func (FromBlocks) Cost(_, _ []tensor.Type) hardware.Cost {
	return hardware.Cost{Class: hardware.Reindexing}
}

func (o FromBlocks) Infer(args []tensor.Type) ([]tensor.Type, error) {
	if _, err := Shard(o).Infer(args); err != nil {
		return nil, err
	}
	shape := slices.Clone(args[0].Shape)
	for axis, axes := range o.Attr.Splits() {
		shape[axis] *= o.Attr.Mesh().Parts(axes)
	}
	return oneResult(withShape(args[0], shape))
}

func (o FromBlocks) Batched(batch graph.Batch) graph.Op {
	return FromBlocks{withWholeAxes(o.Attr, batch)}
}

// Simplify undoes a round trip, so that a reduction before it and a split after it can be one reduce-scatter.
func (o FromBlocks) Simplify(_ *graph.Builder, args []*value) []*value {
	inner, ok := args[0].Producer().(ToBlocks)
	if ok && inner.Attr.Equal(o.Attr) && args[0].Node.Origin.Backward {
		return args[0].Node.Args
	}
	return nil
}

func (o FromBlocks) Gradient(_ *graph.Node, dy []*value) []*value {
	dx, split := apply(ToBlocks{o.Attr.Reduced()}, dy[0]), o.Attr.Reduced().Varying()
	if o.Attr.Combiner() != mesh.Sum {
		dx.Builder().Fail("a %v over devices has no gradient; "+
			"put tl.stop_gradient around it, or all_gather and reduce", o.Attr.Combiner())
	}
	if pending := o.Attr.Varying() &^ split; pending != 0 {
		dx = apply(Vary{o.Attr.Mesh(), split, pending}, dx)
	}
	return []*value{dx}
}
