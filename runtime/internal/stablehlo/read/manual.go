package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/batch"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// manual is the state of a manual computation and of those inside it.
type manual struct {
	*grid
	// axes are those that are manual now.
	axes mesh.AxisSet
	// partial says that the outermost computation leaves some axes to the partitioner.
	partial bool
	// tables holds what some 0-d values are at each position of the mesh as it is written.
	tables map[*value]*tensor.Tensor
}

func manualComputation(s step) []*value {
	in, out, body := shardingsIn(s.op.Attrs, "in_shardings"), shardingsIn(s.op.Attrs, "out_shardings"), s.op.Regions[0]
	s.require(len(in) == len(s.op.Operands) && len(out) == len(s.op.Results) && !slices.Contains(slices.Concat(in, out), nil), "it needs a sharding for each operand and each result")
	if len(s.declared) == 0 {
		return nil
	}
	m := s.meshes[out[0].Mesh]
	if m.grid == nil {
		return s.block(body, s.args)
	}
	axes := s.manualAxes(m)
	run := func() []*value {
		args := s.eachSharded(s.args, s.op.Operands, in, func(x *value, layout op.Constrain) *value { return s.enter(x, layout, axes) })
		s.manual.axes |= axes
		results := s.block(body, list.Map(args, s.ownBlock))
		s.require(len(body.Return.Operands) == len(out), "its body returns %d values for %d results", len(body.Return.Operands), len(out))
		results = s.eachSharded(results, body.Return.Operands, out, func(x *value, layout op.Constrain) *value { return s.leave(x, layout, axes) })
		s.manual.axes &^= axes
		return results
	}
	if s.manual != nil {
		s.require(s.manual.grid == m.grid && s.manual.axes&axes == 0, "it must be on other axes of the same mesh as the one around it")
		return run()
	}
	state := &manual{grid: m.grid, partial: m.mesh.Parts(axes.List()) < m.mesh.Size(), tables: map[*value]*tensor.Tensor{}}
	onBlocks := func([]*value) (results []*value) {
		op.ShardMap(s.Builder, m.mesh, nil, nil, func([]*value) ([]*value, []*mesh.Attr) {
			s.manual = state
			results, s.manual = run(), nil
			return nil, nil
		})
		return results
	}
	if !state.partial {
		return onBlocks(nil)
	}
	traced := s.Region(nil, onBlocks)
	traced.Nodes = traced.Needed(s.Context)
	s.require(!traced.Draws, "rng is not supported where only some axes are manual; use jax.random")
	return batch.OverMesh(s.Builder, traced.Graph, traced.Captured, m.mesh)
}

func (s step) manualAxes(m *placedMesh) mesh.AxisSet {
	axes := s.axesOn(m, list.Map(attribute[[]any](s, "manual_axes", "a set of mesh axes"), func(item any) mlir.Axis {
		name, _ := item.(string)
		return mlir.Axis{Name: name}
	}))
	for _, axis := range axes {
		s.require(m.mesh.AxisSize(axis) == m.written.AxisSize(axis),
			"mesh axis %q cannot be resized, because this shard_map has the sizes of its blocks and its groups of devices written out for %d; lower the program again on the new mesh",
			m.mesh.AxisName(axis), m.written.AxisSize(axis))
	}
	return mesh.SetOf(axes)
}

// eachSharded maps the tensors of some values, each with its layout on the mesh of the computation.
func (s step) eachSharded(tensors []*value, values []*mlir.Value, shardings []*mlir.Sharding, f func(*value, op.Constrain) *value) (mapped []*value) {
	for i, v := range values {
		for _, t := range v.Type.Tensors {
			layout := s.layout(shardings[i], t)
			s.require(layout.Attr.Mesh() == s.manual.mesh, "all its shardings must be on one mesh")
			mapped = append(mapped, f(tensors[len(mapped)], layout))
		}
	}
	return mapped
}

func only(axes []int, set mesh.AxisSet) []int {
	return list.Filter(axes, func(axis int) bool { return mesh.SetOf([]int{axis})&set != 0 })
}

func onlyEach(dims [][]int, set mesh.AxisSet) [][]int {
	return list.Map(dims, func(axes []int) []int { return only(axes, set) })
}

// constrainBlock keeps what a layout says of the axes that are not manual.
func (r *reader) constrainBlock(x *value, o op.Constrain) *value {
	if !r.manual.partial || o.Attr.Mesh() != r.manual.mesh || len(o.Attr.Partial()) > 0 {
		return x
	}
	if o.Attr = r.attr(r.manual.mesh, onlyEach(o.Attr.Splits(), ^r.manual.axes), nil); saysNothing(o) {
		return x
	}
	return r.apply(o, x)
}

// ownBlock keeps the manual axes from splitting x, so that each device really has all of it.
func (r *reader) ownBlock(x *value) *value {
	if x.Rank() == 0 {
		return x
	}
	return r.constrainBlock(x, op.Constrain{Attr: r.manual.mesh.Replicated(x.Rank()), Open: slices.Repeat([]bool{true}, x.Rank()), Replicated: r.manual.axes})
}

// recut takes the devices' values as the blocks of one layout, and gives them those of another. The
// axes of the computations around, along which x varies, split a new first axis.
func (r *reader) recut(x *value, outer []int, from, to [][]int, pending []int) *value {
	m := r.manual.mesh
	blocks := r.attr(m, append([][]int{outer}, from...), pending)
	whole := r.apply(op.FromBlocks{Attr: blocks}, r.Manual.Vary(r.reshape(x, []int{1}, x.Shape), blocks.Varying()))
	y := r.apply(op.ToBlocks{Attr: r.attr(m, append([][]int{outer}, to...), nil)}, whole)
	return r.reshape(y, y.Shape[1:])
}

// enter gives each device along some more axes its block of x.
func (r *reader) enter(x *value, layout op.Constrain, axes mesh.AxisSet) *value {
	dims := onlyEach(layout.Attr.Splits(), axes)
	if x = r.constrainBlock(x, layout); x.Varying == 0 {
		x = r.apply(op.ToBlocks{Attr: r.attr(r.manual.mesh, dims, nil)}, x)
	} else {
		x = r.recut(x, x.Varying.List(), make([][]int, x.Rank()), dims, nil)
	}
	if terms := only(layout.Attr.Partial(), axes); len(terms) > 0 { // The first device gets the whole sum as its term.
		x = r.where(r.isFirst(terms), x, 0)
	}
	return x
}

// leave joins the blocks along some axes.
func (r *reader) leave(x *value, layout op.Constrain, axes mesh.AxisSet) *value {
	attr := r.attr(r.manual.mesh, onlyEach(layout.Attr.Splits(), axes), only(layout.Attr.Partial(), axes))
	if claimed := x.Varying & axes &^ attr.Varying(); claimed != 0 && x.DType.IsFloat() {
		// The module says that these devices agree, so the first one's value stands, and only it has a gradient.
		x = r.where(r.isFirst(claimed.List()), x, r.call("stop_gradient", x)[0])
	}
	if outer := x.Varying &^ axes; outer != 0 {
		x = r.recut(x, outer.List(), attr.Splits(), make([][]int, x.Rank()), attr.Partial())
	} else {
		x = r.apply(op.FromBlocks{Attr: attr}, r.Manual.Vary(x, attr.Varying()))
	}
	inside := r.manual.axes
	r.manual.axes &^= axes
	x, r.manual.axes = r.constrainBlock(x, layout), inside
	return x
}
