package mesh

import "github.com/tlua/tlua/internal/list"

// AxisSet has a bit for each axis of a mesh.
type AxisSet uint16

// SetOf returns the axes that are in any of the lists.
func SetOf(lists ...[]int) (set AxisSet) {
	for _, axes := range lists {
		for _, axis := range axes {
			set |= 1 << axis
		}
	}
	return set
}

// List returns the axes in ascending order.
func (s AxisSet) List() []int {
	return list.Filter(list.Range(0, maxAxes), func(axis int) bool { return s&(1<<axis) != 0 })
}
