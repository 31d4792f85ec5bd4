package exec

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// placement is the devices that compute a node: those of a mesh, or else one by name.
type placement struct {
	mesh   *mesh.Mesh
	device string
	// replicas lists the mesh axes along which every device would compute the same.
	replicas []int
}

// placementOf finds the devices of the first value. They are replicas only where they are in all the values.
func placementOf(values ...*graph.Value) placement {
	first := values[0]
	if first.Attr == nil {
		return placement{device: first.Device}
	}
	var varying mesh.AxisSet
	for _, v := range values {
		if v.Attr != nil {
			varying |= v.Attr.Varying()
		}
	}
	m := first.Attr.Mesh()
	return placement{mesh: m, replicas: list.Without(list.Range(0, m.Rank()), varying.List())}
}

func placementOfNode(n *graph.Node) placement {
	return placementOf(slices.Concat(n.Results, n.Args)...)
}

func (p placement) equal(other placement) bool {
	return p.mesh.Equal(other.mesh) && p.device == other.device && slices.Equal(p.replicas, other.replicas)
}

// replicaSets groups the positions of a mesh that hold the same block. Only the leader of each set computes.
// On a 2×2 mesh that replicates along its second axis, the leaders are {0, 2} and setOf is {0, 0, 1, 1}.
type replicaSets struct {
	// leaders holds the first position of each set, and setOf the number of each position's set.
	leaders, setOf []int
}

func (p placement) replicaSets() replicaSets {
	if p.mesh == nil {
		return replicaSets{leaders: []int{0}, setOf: []int{0}}
	}
	sets := replicaSets{setOf: make([]int, p.mesh.Size())}
	for position := range sets.setOf {
		leader := p.mesh.Move(position, p.replicas, 0)
		if leader == position {
			sets.setOf[position] = len(sets.leaders)
			sets.leaders = append(sets.leaders, position)
		} else {
			sets.setOf[position] = sets.setOf[leader]
		}
	}
	return sets
}

// replicasOf returns the positions that hold the same block as a leader, itself included.
func (p placement) replicasOf(leader int) []int { return p.mesh.Along(leader, p.replicas) }

// blocks makes a value from one block for each set.
func (s replicaSets) blocks(block func(set int) *tensor.Tensor) Blocks {
	blocks := make(Blocks, len(s.setOf))
	for position, set := range s.setOf {
		if leader := s.leaders[set]; leader < position {
			blocks[position] = blocks[leader]
		} else {
			blocks[position] = block(set)
		}
	}
	return blocks
}
