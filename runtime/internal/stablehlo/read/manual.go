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

// manual is the state of a manual computation, which is JAX's shard_map, and of those inside it.
type manual struct {
	*grid
	// axes are the mesh axes that are manual now. Shardy calls the others free.
	axes mesh.AxisSet
	// hasFreeAxes says that the outermost computation leaves some axes to the partitioner.
	hasFreeAxes bool
	// tables holds what some 0-d values are at each position of the mesh as it is written.
	tables map[*value]*tensor.Tensor
	// active is nil except in a branch that devices disagree on. There it is true on those that take it.
	active *value
}

func manualComputation(s statement) []*value {
	in, out := s.shardingList("in_shardings"), s.shardingList("out_shardings")
	s.require(len(in) == len(s.op.Operands) && len(out) == len(s.op.Results),
		"it needs a sharding for each operand and each result")
	axisNames := required[[]any](s.attributes, "manual_axes", "a set of mesh axes")
	if len(out) == 0 && len(in) == 0 {
		return nil
	}
	m := s.meshes[slices.Concat(out, in)[0].Mesh]
	if m.grid == nil {
		return s.block(s.op.Regions[0], s.args)
	}
	axes := s.manualAxes(m, axisNames)
	if s.manual != nil {
		s.require(s.manual.grid == m.grid && s.manual.axes&axes == 0,
			"it must be on other axes of the same mesh as the one around it")
		return s.manualBody(axes, in, out)
	}
	state := &manual{
		grid:        m.grid,
		hasFreeAxes: m.mesh.Parts(axes.List()) < m.mesh.Size(),
		tables:      map[*value]*tensor.Tensor{},
	}
	onBlocks := func([]*value) (results []*value) {
		op.ShardMap(s.Builder, m.mesh, nil, nil, func([]*value) ([]*value, []*mesh.Attr) {
			s.manual = state
			results = s.manualBody(axes, in, out)
			s.manual = nil
			return nil, nil
		})
		return results
	}
	if !state.hasFreeAxes {
		return onBlocks(nil)
	}
	// Our shard_map is over all axes. So here the manual axes become batch axes, and the partitioner does the rest.
	traced := s.Region(nil, onBlocks)
	traced.Nodes = traced.Needed(s.Context)
	s.require(!traced.Draws, "rng is not supported where only some axes are manual; use jax.random")
	return batch.OverMesh(s.Builder, traced.Graph, traced.Captured, m.mesh)
}

func (s statement) manualAxes(m *placedMesh, names []any) mesh.AxisSet {
	axes := s.axesOn(m, list.Map(names, func(item any) mlir.Axis {
		name, _ := item.(string)
		return mlir.Axis{Name: name}
	}))
	for _, axis := range axes {
		if m.mesh.AxisSize(axis) != m.written.AxisSize(axis) {
			s.Fail("mesh axis %q cannot be resized, because this shard_map has the sizes of its blocks and its groups "+
				"of devices written out for %d; lower the program again on the new mesh",
				m.mesh.AxisName(axis), m.written.AxisSize(axis))
		}
	}
	return mesh.SetOf(axes)
}

// manualBody makes some more axes manual, for the operands to enter, the body to run and the results to leave.
func (s statement) manualBody(axes mesh.AxisSet, in, out []*mlir.Sharding) []*value {
	body := s.op.Regions[0]
	layoutOf := func(x *value, sharding *mlir.Sharding) op.Constrain {
		layout := s.layout(sharding, x.Type)
		s.require(layout.Attr.Mesh() == s.manual.mesh, "all its shardings must be on one mesh")
		return layout
	}
	s.manual.axes |= axes
	blocks := make([]*value, len(s.args))
	for i, sharding := range s.forEachTensor(s.op.Operands, in) {
		blocks[i] = s.enter(s.args[i], layoutOf(s.args[i], sharding), axes)
	}
	results := s.block(body, list.Map(blocks, s.unsplitByManualAxes))
	returned := body.Return.Operands
	s.require(len(returned) == len(out), "its body returns %d values for %d results", len(returned), len(out))
	for i, sharding := range s.forEachTensor(returned, out) {
		results[i] = s.leave(results[i], layoutOf(results[i], sharding), axes)
	}
	s.manual.axes &^= axes
	return results
}

// enter gives each device along the newly manual axes its block of x.
func (r *reader) enter(x *value, layout op.Constrain, axes mesh.AxisSet) *value {
	x = r.constrainFreeAxes(x, layout, r.manual.axes&^axes)
	splits := splitsAmong(layout.Attr, axes)
	if x.Varying == 0 {
		x = r.apply(op.ToBlocks{Attr: r.distAttr(r.manual.mesh, splits, nil)}, x)
	} else {
		x = r.reblock(x, x.Varying.List(), make([][]int, x.Rank()), splits, nil)
	}
	// The blocks of an unreduced operand are terms that add up to it. Here the first device's is the whole sum.
	unreduced := axesAmong(layout.Attr.Partial(), axes)
	if len(unreduced) > 0 {
		x = r.where(r.isFirstAlong(unreduced), x, 0)
	}
	return x
}

// leave joins the blocks along the axes that stop being manual, and sums them along those that are unreduced.
func (r *reader) leave(x *value, layout op.Constrain, axes mesh.AxisSet) *value {
	attr := r.distAttr(r.manual.mesh, splitsAmong(layout.Attr, axes), axesAmong(layout.Attr.Partial(), axes))
	// The module says that the devices along these axes agree. So the first one's value stands, and has the gradient.
	saidToAgree := x.Varying & axes &^ attr.Varying()
	if saidToAgree != 0 {
		x = r.gradientOnlyWhere(r.isFirstAlong(saidToAgree.List()), x)
	}
	outer := x.Varying &^ axes
	if outer == 0 {
		x = r.apply(op.FromBlocks{Attr: attr}, r.Manual.Vary(x, attr.Varying()))
	} else {
		x = r.reblock(x, outer.List(), attr.Splits(), make([][]int, x.Rank()), attr.Partial())
	}
	return r.constrainFreeAxes(x, layout, r.manual.axes&^axes)
}

// reblock is for a nested computation. It takes the devices' values as the blocks of a tensor with the splits from,
// and gives them its blocks under the splits to. The outer mesh axes, along which x varies, split a new first axis.
func (r *reader) reblock(x *value, outer []int, from, to [][]int, unreduced []int) *value {
	before := r.distAttr(r.manual.mesh, slices.Concat([][]int{outer}, from), unreduced)
	after := r.distAttr(r.manual.mesh, slices.Concat([][]int{outer}, to), nil)
	x = r.Manual.Vary(r.reshape(x, []int{1}, x.Shape), before.Varying())
	x = r.apply(op.ToBlocks{Attr: after}, r.apply(op.FromBlocks{Attr: before}, x))
	return r.reshape(x, x.Shape[1:])
}

// constrainFreeAxes keeps what a layout says of the mesh axes that are not among the manual ones.
func (r *reader) constrainFreeAxes(x *value, layout op.Constrain, manualAxes mesh.AxisSet) *value {
	isOnOtherMesh, isUnreduced := layout.Attr.Mesh() != r.manual.mesh, len(layout.Attr.Partial()) > 0
	if !r.manual.hasFreeAxes || isOnOtherMesh || isUnreduced {
		return x
	}
	layout.Attr = r.distAttr(r.manual.mesh, splitsAmong(layout.Attr, ^manualAxes), nil)
	if allowsAnything(layout) {
		return x
	}
	return r.apply(layout, x)
}

// unsplitByManualAxes keeps the partitioner from splitting x by a manual axis, so that each device has all its block.
func (r *reader) unsplitByManualAxes(x *value) *value {
	if x.Rank() == 0 {
		return x
	}
	return r.constrainFreeAxes(x, op.Constrain{
		Attr:       r.manual.mesh.Replicated(x.Rank()),
		Open:       slices.Repeat([]bool{true}, x.Rank()),
		Replicated: r.manual.axes,
	}, r.manual.axes)
}

func axesAmong(axes []int, set mesh.AxisSet) []int {
	return list.Filter(axes, func(axis int) bool { return mesh.SetOf([]int{axis})&set != 0 })
}

// splitsAmong returns the splits of a layout with only the mesh axes of a set: [x*y, z] among {y, z} is [y, z].
func splitsAmong(attr *mesh.Attr, set mesh.AxisSet) [][]int {
	return list.Map(attr.Splits(), func(axes []int) []int { return axesAmong(axes, set) })
}
