package mesh

import (
	"cmp"
	"slices"
)

// This file finds devices by their place in the grid. Its examples are on the mesh "x=2,y=3", whose positions are
//
//	       y=0 y=1 y=2
//	x=0     0   1   2
//	x=1     3   4   5

// ID returns the device at a position.
func (m *Mesh) ID(position int) int { return m.ids[position] }

// Position is the inverse of [Mesh.ID]. It reports false for a device that is not in the mesh.
func (m *Mesh) Position(id int) (position int, ok bool) {
	guess := id - m.ids[0] // Most meshes are one run of ids.
	if guess >= 0 && guess < len(m.ids) && m.ids[guess] == id {
		return guess, true
	}
	if id < m.ids[m.byID[0]] || id > m.LastID() {
		return 0, false
	}
	compareID := func(position, id int) int { return cmp.Compare(m.ids[position], id) }
	i, ok := slices.BinarySearchFunc(m.byID, id, compareID)
	if !ok {
		return 0, false
	}
	return m.byID[i], true
}

// LastID is the largest id.
func (m *Mesh) LastID() int { return m.ids[m.byID[len(m.byID)-1]] }

// Parts is the number of devices along the given axes together.
func (m *Mesh) Parts(axes []int) int {
	parts := 1
	for _, axis := range axes {
		parts *= m.shape[axis]
	}
	return parts
}

// Index is the coordinate of a position along the given axes together, the first one major.
// On "x=2,y=3", position 4 has index 1 along y, and index 3 along y and then x.
func (m *Mesh) Index(position int, axes []int) int {
	index := 0
	for _, axis := range axes {
		index = index*m.shape[axis] + position/m.strides[axis]%m.shape[axis]
	}
	return index
}

// Move returns the position whose [Mesh.Index] along axes is index, and which agrees with the
// given position on every other axis. On "x=2,y=3", moving position 4 to index 2 along y gives 5.
func (m *Mesh) Move(position int, axes []int, index int) int {
	for _, axis := range slices.Backward(axes) {
		size, stride := m.shape[axis], m.strides[axis]
		from, to := position/stride%size, index%size
		position += (to - from) * stride
		index /= size
	}
	return position
}

// Along returns the positions that differ from one only along some axes, in the order of their index: the
// devices that join it in a collective. On "x=2,y=3", those of position 4 along x are 1 and 4.
func (m *Mesh) Along(position int, axes []int) []int {
	positions := []int{m.Move(position, axes, 0)}
	for _, axis := range axes {
		longer := make([]int, 0, len(positions)*m.shape[axis])
		for _, first := range positions {
			for i := range m.shape[axis] {
				longer = append(longer, first+i*m.strides[axis])
			}
		}
		positions = longer
	}
	return positions
}
