package read

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// groups is the sets of devices that take part in a collective, all of one size.
type groups struct {
	statement
	// members holds positions in the mesh. It is nil where each device is alone, and the size is 1.
	members [][]int
	size    int
	// axes is nil unless each group is the devices along some axes of the mesh, in order.
	axes []int
}

// What the numbers in replica_groups count depends on the op's other attributes, as "Parallel execution" in the
// specification says. A module has one replica, and its partitions are the devices.
//
//	no channel                                  replicas: each device is alone
//	a channel, and use_global_device_ids unset  replicas, each with all its partitions: one group of all devices
//	a channel, and use_global_device_ids set    devices
//	a channel, on an op without that attribute  devices

// reductionGroups returns those of all_reduce, all_gather or reduce_scatter, which have use_global_device_ids.
func (s statement) reductionGroups() groups {
	if s.flag("use_global_device_ids") {
		s.require(s.hasChannel(), "use_global_device_ids needs a channel_handle above 0")
	} else if s.hasChannel() {
		s.requireReplicas("replica_groups", "without use_global_device_ids")
		return s.groupsOf(s.positions("replica_groups", nil))
	}
	return s.groupsOf(s.devices("replica_groups"))
}

func (s statement) hasChannel() bool {
	channel := s.within("channel_handle")
	channel.ignore("type") // It tells transfers to and from the host apart, which are refused.
	return channel.intOr(0, "handle", math.MinInt, math.MaxInt) > 0
}

// matrix returns the rows of an attribute.
func (s statement) matrix(name string) [][]int {
	if along, ok := s.dict.Get(name).(*mlir.Sharding); ok {
		return s.groupsAlong(along)
	}
	shape := required[*mlir.Dense](s.attributes, name, "a matrix of devices").Type.Tensors[0].Shape
	s.require(len(shape) == 2, "%s must be a matrix, got %v", name, shape)
	return slices.Collect(slices.Chunk(s.ints(name), max(shape[1], 1)))
}

// groupsAlong returns the ids of the devices in each line of a mesh along the axes of a sharding.
func (s statement) groupsAlong(along *mlir.Sharding) (rows [][]int) {
	placed := s.meshes[along.Mesh]
	s.require(placed.grid != nil && len(along.Dims) == 1, "its groups must lie along the axes of a mesh")
	m, axes := placed.written, s.axesOn(placed, along.Dims[0].Axes)
	for position := range m.Size() {
		if m.Index(position, axes) == 0 {
			rows = append(rows, list.Map(m.Along(position, axes), m.ID))
		}
	}
	return rows
}

func (s statement) requireReplicas(name, because string) {
	for _, id := range slices.Concat(s.matrix(name)...) {
		s.require(id == 0, "%s, %s counts replicas, and the module has no replica %d", because, name, id)
	}
}

// devices returns the rows of an attribute as positions in the mesh, or nil where each device is alone.
func (s statement) devices(name string) [][]int {
	if !s.hasChannel() {
		s.requireReplicas(name, "without a channel_handle")
		return nil
	}
	return s.positions(name, s.matrix(name))
}

// positions turns rows of device ids into positions in the mesh. No rows stand for one row of all devices.
func (s statement) positions(name string, rows [][]int) [][]int {
	if s.manual == nil {
		namesOthers := slices.ContainsFunc(slices.Concat(rows...), func(id int) bool { return id != 0 })
		s.require(s.partitions == 1 && !namesOthers,
			"a collective among several devices must be inside a manual computation, as shard_map makes")
		return nil
	}
	if len(rows) == 0 {
		rows = [][]int{slices.Sorted(slices.Values(s.manual.written.IDs()))}
	}
	positionOf := func(id int) int {
		position, ok := s.manual.positions()[id]
		if !ok {
			s.Fail("%s names device %d, which is not in the mesh", name, id)
		}
		return position
	}
	return list.Map(rows, func(ids []int) []int { return list.Map(ids, positionOf) })
}

func (s statement) groupsOf(members [][]int) groups {
	if members == nil {
		return groups{statement: s, size: 1}
	}
	m := s.manual.written
	everyone := slices.Sorted(slices.Values(slices.Concat(members...)))
	s.require(slices.Equal(everyone, list.Range(0, m.Size())),
		"replica_groups must name each of the %d devices once", m.Size())
	g := groups{statement: s, members: members, size: len(members[0]), axes: axesOfGroups(m, members)}
	s.requireManual(g.axes)
	return g
}

// axesOfGroups returns the mesh axes along which every group lies, the major one first, or nil if there are none.
// On x=2,y=2, the groups [[0 2] [1 3]] lie along [x], [[0 2 1 3]] along [y x], and [[0 3] [1 2]] along none.
func axesOfGroups(m *mesh.Mesh, members [][]int) (axes []int) {
	first := members[0]
	for m.Parts(axes) < len(first) {
		changed := differingAxes(m, first[0], first[m.Parts(axes)])
		if len(changed) != 1 || slices.Contains(axes, changed[0]) {
			return nil
		}
		axes = append(changed, axes...)
	}
	if m.Parts(axes) != len(first) {
		return nil
	}
	for _, group := range members {
		for i, position := range group {
			if position != m.Move(group[0], axes, i) {
				return nil
			}
		}
	}
	return axes
}

// differingAxes returns the mesh axes along which two positions differ.
func differingAxes(m *mesh.Mesh, a, b int) []int {
	differs := func(axis int) bool { return m.Index(a, []int{axis}) != m.Index(b, []int{axis}) }
	return list.Filter(list.Range(0, m.Rank()), differs)
}

func (s statement) requireManual(axes []int) {
	s.require(mesh.SetOf(axes)&^s.manual.axes == 0, "its devices differ along a mesh axis that is not manual")
}

// rank is the place of each device in its group.
func (g groups) rank() *value {
	places := list.Invert(slices.Concat(g.members...))
	return g.byPosition(tensor.I32, func(position int) int { return places[position] % g.size })
}
