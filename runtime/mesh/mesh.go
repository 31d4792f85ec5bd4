// Package mesh describes grids of devices, and how a tensor is laid out over one.
// Its values are immutable, name devices by number only, and may be shared between goroutines and runtimes.
package mesh

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
)

const (
	maxDevices = 1 << 20
	maxAxes    = 16
)

var axisName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

// Mesh is a grid of devices with named axes. A device's position is its index in row-major order.
type Mesh struct {
	shape   []int
	strides []int
	names   []string
	ids     []int
	// byID lists the positions in the order of their ids.
	byID []int
	text string
}

// New returns a mesh. Names default to d0, d1, ... and ids to 0, 1, ...
func New(shape []int, names []string, ids []int) (*Mesh, error) {
	if len(shape) > maxAxes {
		return nil, fmt.Errorf("a mesh has at most %d axes, got %d", maxAxes, len(shape))
	}
	m := &Mesh{shape: slices.Clone(shape), strides: make([]int, len(shape)), names: slices.Clone(names)}
	size := 1
	for axis, n := range slices.Backward(shape) {
		if n < 1 || n > maxDevices/size {
			return nil, fmt.Errorf("a mesh has 1 to %d devices, and at least 1 on each axis; got shape %v", maxDevices, shape)
		}
		m.strides[axis] = size
		size *= n
	}
	if names == nil {
		m.names = list.Map(list.Range(0, len(shape)), func(axis int) string { return "d" + strconv.Itoa(axis) })
	}
	if err := checkNames(m.names, len(shape)); err != nil {
		return nil, err
	}
	axes := make([]string, len(shape))
	for axis, name := range m.names {
		axes[axis] = name + "=" + strconv.Itoa(shape[axis])
	}
	m.byID, m.text = list.Range(0, size), strings.Join(axes, ",")
	if m.ids = m.byID; ids == nil || slices.Equal(ids, m.ids) {
		return m, nil
	}
	if len(ids) != size {
		return nil, fmt.Errorf("a mesh of %d devices needs %d ids, got %d", size, size, len(ids))
	}
	m.ids, m.text = slices.Clone(ids), m.text+" on "+abridged(ids)
	slices.SortFunc(m.byID, func(a, b int) int { return cmp.Compare(ids[a], ids[b]) })
	if err := checkIDs(list.Pick(ids, m.byID)); err != nil {
		return nil, err
	}
	return m, nil
}

// abridged writes a list of ids with each long run as its ends, like "[7 16..31]".
func abridged(ids []int) string {
	var words []string
	for len(ids) > 0 {
		run := 1
		for run < len(ids) && ids[run] == ids[0]+run {
			run++
		}
		if run > 4 {
			words, ids = append(words, fmt.Sprintf("%d..%d", ids[0], ids[run-1])), ids[run:]
		} else {
			words, ids = append(words, strconv.Itoa(ids[0])), ids[1:]
		}
	}
	return "[" + strings.Join(words, " ") + "]"
}

func checkNames(names []string, rank int) error {
	if len(names) != rank {
		return fmt.Errorf("a mesh of %d axes needs %d names, got %d", rank, rank, len(names))
	}
	for i, name := range names {
		if !axisName.MatchString(name) {
			return fmt.Errorf("a mesh axis is named with letters, digits and underscores, got %q", name)
		}
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("mesh axis %q is named twice", name)
		}
	}
	return nil
}

func checkIDs(sorted []int) error {
	for i, id := range sorted {
		if id < 0 {
			return fmt.Errorf("device id %d is negative", id)
		}
		if i > 0 && id == sorted[i-1] {
			return fmt.Errorf("device id %d is used twice", id)
		}
	}
	return nil
}

// Parse reads a mesh written like "dp=2,tp=4".
func Parse(text string) (*Mesh, error) {
	var shape []int
	var names []string
	for axis := range strings.SplitSeq(text, ",") {
		name, count, _ := strings.Cut(axis, "=")
		size, err := strconv.Atoi(strings.TrimSpace(count))
		if err != nil {
			return nil, fmt.Errorf(`a mesh is written like "dp=2,tp=4", got %q`, text)
		}
		shape, names = append(shape, size), append(names, strings.TrimSpace(name))
	}
	return New(shape, names, nil)
}

// Rank is the number of axes.
func (m *Mesh) Rank() int { return len(m.shape) }

// Shape returns the sizes of the axes.
func (m *Mesh) Shape() []int { return slices.Clone(m.shape) }

// AxisSize returns the size of one axis.
func (m *Mesh) AxisSize(axis int) int { return m.shape[axis] }

// Names returns the names of the axes.
func (m *Mesh) Names() []string { return slices.Clone(m.names) }

// AxisName returns the name of one axis.
func (m *Mesh) AxisName(axis int) string { return m.names[axis] }

// IDs returns the devices in row-major order.
func (m *Mesh) IDs() []int { return slices.Clone(m.ids) }

// ID returns the device at a position.
func (m *Mesh) ID(position int) int { return m.ids[position] }

// Position is the inverse of [Mesh.ID]. It reports false for a device that is not in the mesh.
func (m *Mesh) Position(id int) (position int, ok bool) {
	if i := id - m.ids[0]; i >= 0 && i < len(m.ids) && m.ids[i] == id { // Most meshes are one run of ids.
		return i, true
	}
	if id < m.ids[m.byID[0]] || id > m.LastID() {
		return 0, false
	}
	i, ok := slices.BinarySearchFunc(m.byID, id, func(position, id int) int { return cmp.Compare(m.ids[position], id) })
	if !ok {
		return 0, false
	}
	return m.byID[i], true
}

// LastID is the largest id.
func (m *Mesh) LastID() int { return m.ids[m.byID[len(m.byID)-1]] }

// Size is the number of devices.
func (m *Mesh) Size() int { return len(m.ids) }

// Axis returns the number of the axis with the given name.
func (m *Mesh) Axis(name string) (int, error) {
	if axis := slices.Index(m.names, name); axis >= 0 {
		return axis, nil
	}
	return 0, spell.Unknown("mesh axis", name, m.names)
}

// Parts is the number of devices along the given axes together.
func (m *Mesh) Parts(axes []int) int {
	parts := 1
	for _, axis := range axes {
		parts *= m.shape[axis]
	}
	return parts
}

// Index is the coordinate of a position along the given axes together, the first one major.
func (m *Mesh) Index(position int, axes []int) int {
	index := 0
	for _, axis := range axes {
		index = index*m.shape[axis] + position/m.strides[axis]%m.shape[axis]
	}
	return index
}

// Move returns the position whose [Mesh.Index] along axes is index, and which agrees with the
// given position on every other axis.
func (m *Mesh) Move(position int, axes []int, index int) int {
	for _, axis := range slices.Backward(axes) {
		size, stride := m.shape[axis], m.strides[axis]
		position += (index%size - position/stride%size) * stride
		index /= size
	}
	return position
}

// Along returns the positions that differ from one only along some axes, in the order of their index.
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

// Sub returns the mesh of the devices at one index of an axis, without that axis.
func (m *Mesh) Sub(axis, index int) (*Mesh, error) {
	if axis < 0 || axis >= len(m.shape) {
		return nil, fmt.Errorf("mesh %v has no axis %d", m, axis)
	}
	if index < 0 || index >= m.shape[axis] {
		return nil, fmt.Errorf("index %d is out of range for axis %s of mesh %v", index, m.names[axis], m)
	}
	var ids []int
	for run, start := m.strides[axis], index*m.strides[axis]; start < m.Size(); start += run * m.shape[axis] {
		ids = append(ids, m.ids[start:start+run]...)
	}
	rest := list.Without(list.Range(0, len(m.shape)), []int{axis})
	return New(list.Pick(m.shape, rest), list.Pick(m.names, rest), ids)
}

// Equal reports whether the shapes, names and ids are the same. A nil mesh equals only nil.
func (m *Mesh) Equal(other *Mesh) bool {
	return m == other || m != nil && other != nil && m.text == other.text
}

func (m *Mesh) String() string { return m.text }
