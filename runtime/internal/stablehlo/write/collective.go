package write

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// A collective of shard_map is a change of layout in a graph. Those that StableHLO has an op for are
// written as that op. Any other is left to XLA, between two manual computations.

// splitChange is mesh axes that leave one axis of a tensor, or that come to one. Without any, it is no change.
type splitChange struct {
	axis     int
	meshAxes []int
}

// changes finds the minor mesh axes that one axis of a tensor loses between two layouts, and those that one gains.
// From [x*y, -] to [x, y], axis 0 loses y and axis 1 gains it. It reports false if there is more to the change.
func (c *manual) changes(from, to *mesh.Attr) (lost, gained splitChange, ok bool) {
	for axis := range from.Splits() {
		switch before, after := c.withoutUnitAxes(from.Dim(axis)), c.withoutUnitAxes(to.Dim(axis)); {
		case slices.Equal(before, after):
		case lost.meshAxes == nil && list.IsPrefix(after, before):
			lost = splitChange{axis, before[len(after):]}
		case gained.meshAxes == nil && list.IsPrefix(before, after):
			gained = splitChange{axis, after[len(before):]}
		default:
			return lost, gained, false
		}
	}
	return lost, gained, true
}

func (c *manual) withoutUnitAxes(meshAxes []int) []int {
	return list.Filter(meshAxes, func(axis int) bool { return c.mesh.AxisSize(axis) > 1 })
}

// relayout returns a device's block in another layout, and reports whether one collective does that.
func (c *manual) relayout(x value, from, to *mesh.Attr) (result value, ok bool) {
	lost, gained, ok := c.changes(from, to)
	if !ok {
		return value{}, false
	}
	gathers, splits := lost.meshAxes != nil, gained.meshAxes != nil
	shape, pending := slices.Clone(x.Shape), c.withoutUnitAxes(from.Partial())
	if gathers {
		shape[lost.axis] *= c.mesh.Parts(lost.meshAxes)
	}
	if splits {
		shape[gained.axis] /= c.mesh.Parts(gained.meshAxes)
	}
	switch {
	case shape.Size() == 0:
		return c.body.full(withShape(x.Type, shape), 0), true
	case !gathers && !splits:
		return c.allReduce(x, pending, from.Combiner()), true
	case !gathers && mesh.SetOf(gained.meshAxes) == mesh.SetOf(pending):
		const format = "%s, scatter_dimension = %d : i64, use_global_device_ids"
		settings := fmt.Sprintf(format, c.groups(gained.meshAxes), gained.axis)
		return c.collective("reduce_scatter", x, shape, settings, c.body.combiner(from.Combiner(), x.DType)), true
	case pending == nil && !splits:
		const format = "all_gather_dim = %d : i64, %s, use_global_device_ids"
		return c.collective("all_gather", x, shape, fmt.Sprintf(format, lost.axis, c.groups(lost.meshAxes))), true
	case pending == nil && slices.Equal(lost.meshAxes, gained.meshAxes):
		const format = "%s, concat_dimension = %d : i64, split_count = %d : i64, split_dimension = %d : i64"
		settings := fmt.Sprintf(format, c.groups(lost.meshAxes), lost.axis, c.mesh.Parts(lost.meshAxes), gained.axis)
		return c.collective("all_to_all", x, shape, settings), true
	}
	return value{}, false
}

func (c *manual) allReduce(x value, axes []int, by mesh.Combiner) value {
	if c.mesh.Parts(axes) == 1 || x.Shape.Size() == 0 {
		return x
	}
	settings := c.groups(axes) + ", use_global_device_ids"
	return c.collective("all_reduce", x, x.Shape, settings, c.body.combiner(by, x.DType))
}

// collective writes one on a channel of its own, which makes its groups those of devices and not of replicas.
func (c *manual) collective(name string, x value, shape tensor.Shape, settings string, regions ...string) value {
	c.body.lastChannel++
	channel := fmt.Sprintf("channel_handle = #stablehlo.channel_handle<handle = %d, type = 1>, ", c.body.lastChannel)
	results := []tensor.Type{withShape(x.Type, shape)}
	return c.body.generic("stablehlo."+name, results, []value{x}, channel+settings, regions...)[0]
}

// groupsAlong lists the devices of each group along some mesh axes. On x=2,y=2, those along x are [[0 2] [1 3]].
func (c *manual) groupsAlong(axes []int) (groups [][]int) {
	ids, indices := partitionIDs(c.mesh), list.Range(0, c.mesh.Parts(axes))
	for first := range c.mesh.Size() {
		if c.mesh.Index(first, axes) == 0 {
			groups = append(groups, list.Map(indices, func(i int) int { return ids[c.mesh.Move(first, axes, i)] }))
		}
	}
	return groups
}

func (c *manual) groups(axes []int) string { return "replica_groups = " + matrix(c.groupsAlong(axes)) }

// permute writes a node as a collective permute, if it is one. In a graph, that moves the indices of axis 1 of a
// tensor, of which each device of the open manual computation has one.
func (b *block) permute(n *graph.Node, args []*operand) (result *operand, ok bool) {
	mover, isMover := n.Op.(graph.Mover)
	if !isMover || len(args) != 1 || !n.Args[0].Equal(n.Results[0].Type) {
		return nil, false
	}
	x, c, shape := args[0], b.open, n.Args[0].Shape
	isBlocksInside := c != nil && x.owner == c && !x.isPerDevice() && len(x.layout.Partial()) == 0
	if !isBlocksInside || shape.Size() == 0 || len(shape) < 2 || x.inside.Shape[1] != 1 {
		return nil, false
	}
	var pairs [][]int
	groups := c.groupsAlong(x.layout.Dim(1))
	for _, p := range mover.Pieces(graph.Types(n.Args)) {
		moved := p.Spans[1]
		keepsOtherAxes := slices.Equal(p.Spans, list.With(list.Map(shape, graph.WholeSpan), 1, moved))
		if moved.Count != 1 || !keepsOtherAxes {
			return nil, false
		}
		for _, group := range groups {
			pairs = append(pairs, []int{group[moved.From], group[moved.To]})
		}
	}
	if pairs == nil {
		return nil, false
	}
	received := c.collective("collective_permute", x.inside, x.inside.Shape, "source_target_pairs = "+matrix(pairs))
	return &operand{inside: received, owner: c, layout: x.layout}, true
}
