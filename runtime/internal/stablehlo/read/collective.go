package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// A collective whose groups lie along mesh axes becomes the same collective of shard_map.
// Any other is made of permutes.
func collectiveOps() lowerings {
	// variadicOp is the row of a collective that treats each of its operands alike.
	variadicOp := func(regions int, groupsOf func(statement) groups, lower func(groups, *value) *value) lowering {
		return lowering{variadic, regions, func(s statement) []*value {
			g := groupsOf(s)
			return list.Map(s.args, func(x *value) *value { return lower(g, x) })
		}}
	}
	deviceGroups := func(s statement) groups { return s.groupsOf(s.devices("replica_groups")) }
	return lowerings{
		"stablehlo.all_reduce":           variadicOp(1, statement.reductionGroups, groups.allReduce),
		"stablehlo.all_gather":           variadicOp(0, statement.reductionGroups, groups.allGather),
		"stablehlo.reduce_scatter":       variadicOp(1, statement.reductionGroups, groups.reduceScatter),
		"stablehlo.all_to_all":           variadicOp(0, deviceGroups, groups.allToAll),
		"stablehlo.collective_broadcast": single(1, collectiveBroadcast),
		"stablehlo.collective_permute":   single(1, collectivePermute),
		"stablehlo.replica_id":           single(0, func(s statement) *value { return s.literal(0, tensor.U32) }),
		"stablehlo.partition_id":         single(0, partitionID),
	}
}

func partitionID(s statement) *value {
	if s.manual == nil {
		s.require(s.partitions == 1, "it has a meaning only inside a manual computation")
		return s.literal(0, tensor.U32)
	}
	return s.byPosition(tensor.U32, s.manual.written.ID)
}

// collective adds one of tl.comm's.
func (r *reader) collective(kind string, x *value, axes []int, settings ...any) *value {
	names := list.Map(axes, func(axis int) any { return r.manual.mesh.AxisName(axis) })
	return r.unsplitByManualAxes(r.call("comm."+kind, append([]any{x, names}, settings...)...)[0])
}

// reducing returns the options of a collective of tl.comm that reduces.
func reducing(c mesh.Combiner) map[string]any { return map[string]any{"reduce": c.String()} }

// maxPairs bounds the pairs of devices in the permutes of one collective.
const maxPairs = 1 << 22

// stacked returns the x of each member along a new first axis.
func (g groups) stacked(x *value) *value {
	if g.size == 1 {
		return g.stack(0, x)
	}
	if g.axes != nil {
		return g.collective("all_gather", g.stack(0, x), g.axes, 0)
	}
	g.require(g.size*g.manual.written.Size() <= maxPairs,
		"groups that follow no axes of the mesh may make at most %d pairs of devices", maxPairs)
	received := []*value{x} // Entry i comes from the member that is i places further on.
	for shift := 1; shift < g.size; shift++ {
		var pairs [][]int
		for _, group := range g.members {
			for i, target := range group {
				pairs = append(pairs, []int{group[(i+shift)%g.size], target})
			}
		}
		received = append(received, g.permute(x, pairs))
	}
	rotated := g.stack(0, received...)
	order := g.pointwise("mod", g.sub(g.arange(tensor.I32, g.size), g.rank()), g.size)
	return g.apply(op.Gather{Indexing: indexingAlong(rotated, 0, 0)}, rotated, order)
}

// ownPart is the part of an axis that goes with the rank of each device.
func (g groups) ownPart(x *value, axis int) *value {
	if g.size == 1 {
		return x
	}
	size := x.Shape[axis] / g.size
	return g.take(x, interval{axis: axis, size: size, start: g.mul(g.rank(), size)})
}

// concatStacked merges the first axis of a stack into an axis of its items: [g, a, b] along 1 is [a, g·b].
func (g groups) concatStacked(stack *value, axis int) *value {
	shape := stack.Shape[1:]
	return g.reshape(g.moveAxis(stack, 0, axis), list.With(shape, axis, g.size*shape[axis]))
}

// splitAxis returns an axis that is cut into a part for each member.
func (g groups) splitAxis(name string, x *value) int {
	axis := g.axis(name, x.Rank())
	g.require(x.Shape[axis]%g.size == 0, "axis %d of %v does not split among %d devices", axis, x.Type, g.size)
	return axis
}

func (g groups) allReduce(x *value) *value {
	f := g.reducer(g.op.Regions[0], 1)
	x = g.cast(x, f.Results[0].DType)
	if c, ok := f.combiner(); ok && g.axes != nil {
		return g.collective("all_reduce", x, g.axes, reducing(c))
	}
	if g.size == 1 {
		return x
	}
	return f.reduce([]*value{g.stacked(x)}, []int{0})[0]
}

func (g groups) reduceScatter(x *value) *value {
	axis := g.splitAxis("scatter_dimension", x)
	f := g.reducer(g.op.Regions[0], 1)
	if c, ok := f.combiner(); ok && g.axes != nil {
		return g.collective("reduce_scatter", g.cast(x, f.Results[0].DType), g.axes, axis, reducing(c))
	}
	return g.ownPart(g.allReduce(x), axis)
}

func (g groups) allGather(x *value) *value {
	axis := g.axis("all_gather_dim", x.Rank())
	if g.axes != nil {
		return g.collective("all_gather", x, g.axes, axis)
	}
	return g.concatStacked(g.stacked(x), axis)
}

func (g groups) allToAll(x *value) *value {
	g.implied("split_count", g.size)
	return g.exchange(x, g.splitAxis("split_dimension", x), g.axis("concat_dimension", x.Rank()))
}

// exchange sends each member its part of one axis of x, and joins the parts that arrive along another.
func (g groups) exchange(x *value, split, concat int) *value {
	if g.axes != nil {
		return g.collective("all_to_all", x, g.axes, split, concat)
	}
	return g.concatStacked(g.ownPart(g.stacked(x), split+1), concat)
}

// raggedAllToAll is priced as an even all-to-all of as many rows as both its operand and its result can hold. How many
// go to each device is data.
func raggedAllToAll(s statement) *value {
	x, output := s.args[0], s.args[1]
	s.require(x.Rank() > 0 && output.Rank() > 0 && slices.Equal(x.Shape[1:], output.Shape[1:]),
		"the rows of %v and %v differ", x.Type, output.Type)
	s.attributes = s.config()
	s.ignore("channel_id") // Its groups always count devices.
	g := s.groupsOf(s.positions("replica_groups", s.matrix("replica_groups")))
	rows := stepsBelow(min(x.Shape[0], output.Shape[0]), g.size) * g.size
	received := g.exchange(s.padOrCut(x, list.With(x.Shape, 0, rows)), 0, 0)
	return s.apply(op.StandIn{
		Problem: "the sizes of its messages are data",
		Assumes: "a ragged_all_to_all is taken to fill the smaller of its two buffers, evenly from all devices",
	}, s.padOrCut(received, output.Shape))
}

// collectiveBroadcast gives each group the value of its first member, along a binomial tree: in each round, the members
// that have it send it to as many more. A device in no group gets zeros.
func collectiveBroadcast(s statement) *value {
	members, x := s.devices("replica_groups"), s.args[0]
	if members == nil {
		return x
	}
	ranks := slices.Repeat([]int{-1}, s.manual.written.Size())
	for _, group := range members {
		for i, position := range group {
			ranks[position] = i
		}
	}
	rank := s.byPosition(tensor.I32, func(position int) int { return ranks[position] })
	x = s.where(s.eq(rank, 0), x, 0)
	for have := 1; have < len(members[0]); have *= 2 {
		var pairs [][]int
		for _, group := range members {
			for i := range min(have, len(group)-have) {
				pairs = append(pairs, []int{group[i], group[have+i]})
			}
		}
		x = s.where(s.lt(rank, have), x, s.permute(x, pairs))
	}
	return x
}

func collectivePermute(s statement) *value {
	const name = "source_target_pairs"
	x, written := s.args[0], s.matrix(name)
	if len(written) == 0 {
		s.ignore("channel_handle") // Nothing is sent.
		return op.Zeros(s.Builder, x.Type)
	}
	s.require(len(written[0]) == 2, "%s must hold pairs", name)
	pairs := s.devices(name)
	if pairs == nil {
		return x
	}
	return s.permute(x, pairs)
}

// permute sends x between pairs of positions. Our permute does the same in every line of the mesh along its axes,
// so it takes just the axes that the pairs cross if all those lines are alike, and else all the manual axes.
func (s statement) permute(x *value, pairs [][]int) *value {
	m := s.manual.written
	var crossed mesh.AxisSet
	for _, pair := range pairs {
		crossed |= mesh.SetOf(differingAxes(m, pair[0], pair[1]))
	}
	s.requireManual(crossed.List())
	for _, axes := range [][]int{crossed.List(), s.manual.axes.List()} {
		inLine := pairsAlong(m, axes, pairs)
		lines := m.Size() / m.Parts(axes)
		switch {
		case len(inLine)*lines != len(pairs):
			continue
		case len(axes) == 0: // Each device sends to itself.
			return x
		}
		return s.collective("permute", x, axes, inLine)
	}
	s.Fail("its pairs repeat, or differ along a mesh axis that is not manual")
	return nil
}

// pairsAlong returns the different pairs of indices along some mesh axes that pairs of positions have.
func pairsAlong(m *mesh.Mesh, axes []int, pairs [][]int) (distinct []any) {
	seen := map[[2]int]bool{}
	for _, pair := range pairs {
		indices := [2]int{m.Index(pair[0], axes), m.Index(pair[1], axes)}
		if !seen[indices] {
			seen[indices] = true
			distinct = append(distinct, indices[:])
		}
	}
	return distinct
}
