package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func collectiveOps() lowerings {
	// each is the row of a collective that treats each of its operands alike.
	each := func(regions int, lower func(g groups, x *value) *value) lowering {
		return lowering{variadic, regions, func(s step) []*value {
			g := s.groups()
			if g.size == 1 {
				return s.args
			}
			return list.Map(s.args, func(x *value) *value { return lower(g, x) })
		}}
	}
	return lowerings{
		"stablehlo.all_reduce":           each(1, groups.allReduce),
		"stablehlo.all_gather":           each(0, groups.allGather),
		"stablehlo.reduce_scatter":       each(1, groups.reduceScatter),
		"stablehlo.all_to_all":           each(0, groups.allToAll),
		"stablehlo.collective_broadcast": single(1, broadcastFirst),
		"stablehlo.collective_permute":   single(1, permute),
		"stablehlo.replica_id":           single(0, func(s step) *value { return s.literal(0, tensor.U32) }),
		"stablehlo.partition_id": single(0, func(s step) *value {
			if s.manual == nil {
				s.require(s.mainMesh == nil || s.mainMesh.mesh.Size() == 1, "it has a meaning only inside a manual computation")
				return s.literal(0, tensor.U32)
			}
			return s.byPosition(tensor.U32, func(position int) int { return s.manual.written.ID(position) })
		}),
	}
}

// communicate adds one of the collectives of shard_map.
func (r *reader) communicate(kind string, x *value, axes []int, settings ...any) *value {
	names := list.Map(axes, func(axis int) any { return r.manual.mesh.AxisName(axis) })
	return r.ownBlock(r.call("comm."+kind, append([]any{x, names}, settings...)...)[0])
}

// positions returns the rows of an attribute that lists devices, as positions in the mesh.
func (s step) positions(name string) (rows [][]int) {
	shape, ids := attribute[*mlir.Dense](s, name, "a matrix of devices").Type.Tensors[0].Shape, s.ints(name)
	s.require(len(shape) == 2, "%s must be a matrix, got %v", name, shape)
	places := map[int]int{0: 0}
	if s.manual != nil {
		places = s.manual.positions()
	}
	for row := range slices.Chunk(ids, max(shape[1], 1)) {
		rows = append(rows, list.Map(row, func(id int) int {
			position, ok := places[id]
			s.require(ok || s.manual != nil, "a collective among several devices must be inside a manual computation, as shard_map makes")
			s.require(ok, "%s names device %d, which is not in the mesh", name, id)
			return position
		}))
	}
	return rows
}

const maxPairs = 1 << 22

// groups is the sets of devices that take part in a collective, all of one size.
type groups struct {
	step
	members [][]int
	size    int
	// axes is nil unless each group is the devices along some axes of the mesh, in order.
	axes []int
}

func (s step) groups() groups {
	g := groups{step: s, members: s.positions("replica_groups"), size: 1}
	// Without a channel the groups are of replicas, of which there is one.
	if s.manual == nil || len(g.members) == 0 || len(g.members) == 1 && len(g.members[0]) == 1 {
		return g
	}
	m := s.manual.written
	g.size = len(g.members[0])
	everyone := slices.Sorted(slices.Values(slices.Concat(g.members...)))
	s.require(slices.Equal(everyone, list.Range(0, m.Size())), "replica_groups must name each of the %d devices once", m.Size())
	for stride := 1; stride < g.size; stride = m.Parts(g.axes) {
		changed := differing(m, g.members[0][0], g.members[0][stride])
		if len(changed) != 1 || slices.Contains(g.axes, changed[0]) {
			break
		}
		g.axes = append(changed, g.axes...)
	}
	for _, group := range g.members {
		for i, position := range group {
			if m.Parts(g.axes) != g.size || position != m.Move(group[0], g.axes, i) {
				g.axes = nil
			}
		}
	}
	s.requireManual(g.axes)
	return g
}

func (s step) requireManual(axes []int) {
	s.require(mesh.SetOf(axes)&^s.manual.axes == 0, "its devices differ along a mesh axis that is not manual")
}

// differing returns the axes along which two positions differ.
func differing(m *mesh.Mesh, a, b int) []int {
	return list.Filter(list.Range(0, m.Rank()), func(axis int) bool { return m.Index(a, []int{axis}) != m.Index(b, []int{axis}) })
}

// rank is the place of each device in its group.
func (g groups) rank() *value {
	ranks := list.Invert(slices.Concat(g.members...))
	return g.byPosition(tensor.I32, func(position int) int { return ranks[position] % g.size })
}

// stacked returns the x of each member along a new first axis. Groups that follow no axes of the mesh
// pass their values round.
func (g groups) stacked(x *value) *value {
	if g.axes != nil {
		return g.communicate("all_gather", g.stack(0, x), g.axes, 0)
	}
	g.require(g.size*g.manual.written.Size() <= maxPairs, "groups that follow no axes of the mesh may make at most %d pairs of devices", maxPairs)
	received := []*value{x}
	for shift := 1; shift < g.size; shift++ {
		var pairs [][]int
		for _, group := range g.members {
			for i, to := range group {
				pairs = append(pairs, []int{group[(i+shift)%g.size], to})
			}
		}
		received = append(received, g.send(x, pairs))
	}
	order := g.each("mod", g.sub(g.iota(tensor.I32, tensor.Shape{g.size}, 0), g.rank()), g.size)
	return g.apply(op.Gather{Indexing: op.Indexing{TableAxes: list.With(list.Range(0, x.Rank()+1), 0, -1), IndexAxes: []int{0}}}, g.stack(0, received...), order)
}

// ownPart is the part of an axis that goes with the rank of each device.
func (g groups) ownPart(x *value, axis int) *value {
	size := x.Shape[axis] / g.size
	return g.take(x, side{axis, size, g.mul(g.rank(), size)})
}

// joinAlong merges the first axis of a stack into an axis of its items.
func (g groups) joinAlong(stack *value, axis int) *value {
	shape := stack.Shape[1:]
	return g.reshape(g.transpose(stack, list.Range(1, axis+1), []int{0}, list.Range(axis+1, stack.Rank())), list.With(shape, axis, g.size*shape[axis]))
}

// splitAxis returns an axis that is cut into a part for each member.
func (g groups) splitAxis(name string, x *value) int {
	axis := g.axis(name, x.Rank())
	g.require(x.Shape[axis]%g.size == 0, "axis %d of %v does not split among %d devices", axis, x.Type, g.size)
	return axis
}

// reduction returns the region and x in its dtype, and the settings of a collective of shard_map if one does the same.
func (g groups) reduction(x *value) (kernel, *value, map[string]any) {
	k := g.reducer(g.op.Regions[0], 1)
	x = g.cast(x, k.Results[0].DType)
	if c, ok := k.combiner(); ok && g.axes != nil {
		return k, x, map[string]any{"reduce": c.String()}
	}
	return k, x, nil
}

func (g groups) allReduce(x *value) *value {
	k, x, settings := g.reduction(x)
	if settings != nil {
		return g.communicate("all_reduce", x, g.axes, settings)
	}
	return k.reduce([]*value{g.stacked(x)}, []int{0})[0]
}

func (g groups) reduceScatter(x *value) *value {
	axis := g.splitAxis("scatter_dimension", x)
	if _, x, settings := g.reduction(x); settings != nil {
		return g.communicate("reduce_scatter", x, g.axes, axis, settings)
	}
	return g.ownPart(g.allReduce(x), axis)
}

func (g groups) allGather(x *value) *value {
	axis := g.axis("all_gather_dim", x.Rank())
	if g.axes != nil {
		return g.communicate("all_gather", x, g.axes, axis)
	}
	return g.joinAlong(g.stacked(x), axis)
}

func (g groups) allToAll(x *value) *value {
	split, joined := g.splitAxis("split_dimension", x), g.axis("concat_dimension", x.Rank())
	if g.axes != nil {
		return g.communicate("all_to_all", x, g.axes, split, joined)
	}
	return g.joinAlong(g.ownPart(g.stacked(x), split+1), joined)
}

// broadcastFirst doubles the members of each group that have the value of its first. A device in no group gets zeros.
func broadcastFirst(s step) *value {
	members, x := s.positions("replica_groups"), s.args[0]
	if s.manual == nil || len(members) == 0 {
		return x
	}
	ranks := slices.Repeat([]int{-1}, s.manual.written.Size())
	for _, group := range members {
		for i, position := range group {
			ranks[position] = i
		}
	}
	rank := s.byPosition(tensor.I32, func(position int) int { return ranks[position] })
	x = s.where(s.each("eq", rank, 0), x, 0)
	for have := 1; have < len(members[0]); have *= 2 {
		var pairs [][]int
		for _, group := range members {
			for i := range min(have, len(group)-have) {
				pairs = append(pairs, []int{group[i], group[have+i]})
			}
		}
		x = s.where(s.each("lt", rank, have), x, s.send(x, pairs))
	}
	return x
}

func permute(s step) *value {
	pairs := s.positions("source_target_pairs")
	s.require(len(pairs) == 0 || len(pairs[0]) == 2, "source_target_pairs must hold pairs")
	if len(pairs) == 0 {
		return op.Zeros(s.Builder, s.args[0].Type)
	}
	if s.manual == nil {
		return s.args[0]
	}
	return s.send(s.args[0], pairs)
}

// send moves x between pairs of positions, along the fewest axes that make every row of the mesh do the same.
func (s step) send(x *value, pairs [][]int) *value {
	m := s.manual.written
	var crossed mesh.AxisSet
	for _, pair := range pairs {
		crossed |= mesh.SetOf(differing(m, pair[0], pair[1]))
	}
	s.requireManual(crossed.List())
	for _, axes := range [][]int{crossed.List(), s.manual.axes.List()} {
		var along []any
		seen := map[[2]int]bool{}
		for _, pair := range pairs {
			if indices := [2]int{m.Index(pair[0], axes), m.Index(pair[1], axes)}; !seen[indices] {
				seen[indices], along = true, append(along, indices[:])
			}
		}
		switch {
		case len(along)*m.Size()/m.Parts(axes) != len(pairs):
		case len(axes) == 0:
			return x
		default:
			return s.communicate("permute", x, axes, along)
		}
	}
	s.Fail("its pairs repeat, or differ along a mesh axis that is not manual")
	return nil
}
