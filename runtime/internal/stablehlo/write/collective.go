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

// wide leaves out the axes that have one device.
func wide(m *mesh.Mesh, axes []int) []int {
	return list.Filter(axes, func(axis int) bool { return m.AxisSize(axis) > 1 })
}

// relayout returns a device's block in another layout, and reports whether one collective does that.
func (c *manual) relayout(x value, from, to *mesh.Attr) (result value, ok bool) {
	var gathered, split []int // The mesh axes that leave one axis of the tensor, and that come to one.
	var gatheredAxis, splitAxis int
	for axis := range x.Rank() {
		switch before, after := wide(c.mesh, from.Dim(axis)), wide(c.mesh, to.Dim(axis)); {
		case slices.Equal(before, after):
		case gathered == nil && len(before) > len(after) && slices.Equal(before[:len(after)], after):
			gathered, gatheredAxis = before[len(after):], axis
		case split == nil && len(after) > len(before) && slices.Equal(after[:len(before)], before):
			split, splitAxis = after[len(before):], axis
		default:
			return value{}, false
		}
	}
	shape, pending := slices.Clone(x.Shape), wide(c.mesh, from.Partial())
	if gathered != nil {
		shape[gatheredAxis] *= c.mesh.Parts(gathered)
	}
	if split != nil {
		shape[splitAxis] /= c.mesh.Parts(split)
	}
	switch b := c.body; {
	case shape.Size() == 0:
		return b.fill(shaped(x.Type, shape), 0), true
	case gathered == nil && split == nil:
		return c.allReduce(x, pending, from.Combiner()), true
	case gathered == nil && mesh.SetOf(split) == mesh.SetOf(pending):
		settings := fmt.Sprintf("%s, scatter_dimension = %d : i64, use_global_device_ids", c.groups(split), splitAxis)
		return c.collective("reduce_scatter", x, shape, settings, b.combiner(from.Combiner(), x.DType)), true
	case pending == nil && split == nil:
		settings := fmt.Sprintf("all_gather_dim = %d : i64, %s, use_global_device_ids", gatheredAxis, c.groups(gathered))
		return c.collective("all_gather", x, shape, settings), true
	case pending == nil && slices.Equal(gathered, split):
		settings := fmt.Sprintf("%s, concat_dimension = %d : i64, split_count = %d : i64, split_dimension = %d : i64",
			c.groups(split), gatheredAxis, c.mesh.Parts(split), splitAxis)
		return c.collective("all_to_all", x, shape, settings), true
	}
	return value{}, false
}

func (c *manual) allReduce(x value, axes []int, by mesh.Combiner) value {
	if c.mesh.Parts(axes) == 1 || x.Shape.Size() == 0 {
		return x
	}
	return c.collective("all_reduce", x, x.Shape, c.groups(axes)+", use_global_device_ids", c.body.combiner(by, x.DType))
}

func (c *manual) collective(name string, x value, shape tensor.Shape, settings string, regions ...string) value {
	c.body.channels++
	settings = fmt.Sprintf("channel_handle = #stablehlo.channel_handle<handle = %d, type = 1>, %s", c.body.channels, settings)
	return c.body.generic(name, []tensor.Type{shaped(x.Type, shape)}, []value{x}, settings, regions...)[0]
}

// lines lists the devices of each line of the mesh along some axes, in their order there.
func (c *manual) lines(axes []int) [][]int {
	ids, indices := partitions(c.mesh), list.Range(0, c.mesh.Parts(axes))
	firsts := list.Filter(list.Range(0, c.mesh.Size()), func(position int) bool { return c.mesh.Index(position, axes) == 0 })
	return list.Map(firsts, func(first int) []int {
		return list.Map(indices, func(index int) int { return ids[c.mesh.Move(first, axes, index)] })
	})
}

func (c *manual) groups(axes []int) string { return "replica_groups = " + table(c.lines(axes)) }

// permute writes a node that only deals out the blocks of a tensor in the open manual computation
// again, and returns nil for any other.
func (b *block) permute(n *graph.Node, args []*operand) *operand {
	mover, ok := n.Op.(graph.Mover)
	if !ok || len(args) != 1 || !n.Args[0].Equal(n.Results[0].Type) || n.Args[0].Shape.Size() == 0 {
		return nil
	}
	x, c, shape := args[0], b.open, n.Args[0].Shape
	if c == nil || x.owner != c || x.varying != nil || len(x.layout.Partial()) > 0 || len(shape) < 2 || x.inside.Shape[1] != 1 {
		return nil
	}
	var pairs [][]int
	lines := c.lines(x.layout.Dim(1))
	for _, p := range mover.Pieces(graph.Types(n.Args)) {
		dealt := p.Spans[1]
		if dealt.Count != 1 || !slices.Equal(p.Spans, list.With(list.Map(shape, graph.WholeSpan), 1, dealt)) {
			return nil
		}
		for _, line := range lines {
			pairs = append(pairs, []int{line[dealt.From], line[dealt.To]})
		}
	}
	if pairs == nil {
		return nil
	}
	return &operand{inside: c.collective("collective_permute", x.inside, x.inside.Shape, "source_target_pairs = "+table(pairs)), owner: c, layout: x.layout}
}
