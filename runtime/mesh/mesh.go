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
	"sync"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
)

const (
	maxDevices = 1 << 20
	maxAxes    = 16
)

// axisName is compiled on first use, since Unicode's classes would slow every start-up.
var axisName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL_][\pL\pN_]*$`) })

// Mesh is a grid of devices with named axes. A device's position is its index in row-major order.
type Mesh struct {
	shape   []int
	strides []int
	names   []string
	ids     []int
	// byID lists the positions in the order of their ids.
	byID []int
	// text says all there is to a mesh, so it also serves to compare two.
	text string
}

// New returns a mesh. Names default to d0, d1, ... and ids to 0, 1, ...
func New(shape []int, names []string, ids []int) (*Mesh, error) {
	strides, size, err := stridesOf(shape)
	if err != nil {
		return nil, err
	}
	if names == nil {
		names = list.Map(list.Range(0, len(shape)), func(axis int) string { return "d" + strconv.Itoa(axis) })
	}
	if err := checkNames(names, len(shape)); err != nil {
		return nil, err
	}
	axes := make([]string, len(shape))
	for axis, name := range names {
		axes[axis] = name + "=" + strconv.Itoa(shape[axis])
	}
	positions := list.Range(0, size)
	m := &Mesh{
		shape: slices.Clone(shape), strides: strides, names: slices.Clone(names),
		ids: positions, byID: positions, text: strings.Join(axes, ","),
	}
	if ids == nil || slices.Equal(ids, positions) {
		return m, nil
	}

	if len(ids) != size {
		return nil, fmt.Errorf("a mesh of %d devices needs %d ids, got %d", size, size, len(ids))
	}
	m.ids = slices.Clone(ids)
	m.text += " on " + abridged(ids)
	slices.SortFunc(m.byID, func(a, b int) int { return cmp.Compare(ids[a], ids[b]) })
	if err := checkIDs(list.Pick(ids, m.byID)); err != nil {
		return nil, err
	}
	return m, nil
}

// stridesOf returns how far apart the positions along each axis are, and the number of devices.
func stridesOf(shape []int) (strides []int, size int, err error) {
	if len(shape) > maxAxes {
		return nil, 0, fmt.Errorf("a mesh has at most %d axes, got %d", maxAxes, len(shape))
	}
	strides, size = make([]int, len(shape)), 1
	for axis, n := range slices.Backward(shape) {
		if n < 1 || n > maxDevices/size {
			const limits = "a mesh has 1 to %d devices, and at least 1 on each axis; got shape %v"
			return nil, 0, fmt.Errorf(limits, maxDevices, shape)
		}
		strides[axis] = size
		size *= n
	}
	return strides, size, nil
}

// abridged writes a list of ids with each long run as its ends, like "[7 16..31]".
func abridged(ids []int) string {
	const longRun = 5
	var words []string
	for len(ids) > 0 {
		run := 1
		for run < len(ids) && ids[run] == ids[0]+run {
			run++
		}
		if run < longRun {
			words = append(words, strconv.Itoa(ids[0]))
			ids = ids[1:]
			continue
		}
		words = append(words, fmt.Sprintf("%d..%d", ids[0], ids[run-1]))
		ids = ids[run:]
	}
	return "[" + strings.Join(words, " ") + "]"
}

func checkNames(names []string, rank int) error {
	if len(names) != rank {
		return fmt.Errorf("a mesh of %d axes needs %d names, got %d", rank, rank, len(names))
	}
	for i, name := range names {
		if !axisName().MatchString(name) {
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
		shape = append(shape, size)
		names = append(names, strings.TrimSpace(name))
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

// Size is the number of devices.
func (m *Mesh) Size() int { return len(m.ids) }

// Axis returns the number of the axis with the given name.
func (m *Mesh) Axis(name string) (int, error) {
	if axis := slices.Index(m.names, name); axis >= 0 {
		return axis, nil
	}
	return 0, spell.Unknown("mesh axis", name, m.names)
}

// Sub returns the mesh of the devices at one index of an axis, without that axis. Index 1 of dp in
// "dp=2,tp=4" is "tp=4 on [4 5 6 7]".
func (m *Mesh) Sub(axis, index int) (*Mesh, error) {
	if axis < 0 || axis >= len(m.shape) {
		return nil, fmt.Errorf("mesh %v has no axis %d", m, axis)
	}
	if index < 0 || index >= m.shape[axis] {
		return nil, fmt.Errorf("index %d is out of range for axis %s of mesh %v", index, m.names[axis], m)
	}
	var ids []int
	run := m.strides[axis]
	for start := index * run; start < m.Size(); start += run * m.shape[axis] {
		ids = append(ids, m.ids[start:start+run]...)
	}
	rest := list.Without(list.Range(0, len(m.shape)), []int{axis})
	return New(list.Pick(m.shape, rest), list.Pick(m.names, rest), ids)
}

// Pick returns the mesh of the devices at some indices of an axis, in their order. Indices 2 and 0 of dp in
// "dp=3,tp=2" are "dp=2,tp=2 on [4 5 0 1]".
func (m *Mesh) Pick(axis int, indices []int) (*Mesh, error) {
	if axis < 0 || axis >= len(m.shape) {
		return nil, fmt.Errorf("mesh %v has no axis %d", m, axis)
	}
	size, run := m.shape[axis], m.strides[axis]
	for i, index := range indices {
		if index < 0 || index >= size {
			return nil, fmt.Errorf("index %d is out of range for axis %s of mesh %v", index, m.names[axis], m)
		}
		if i >= size {
			return nil, fmt.Errorf("axis %s of mesh %v has %d indices, got %d", m.names[axis], m, size, len(indices))
		}
	}
	ids := make([]int, 0, m.Size()/size*len(indices))
	for start := 0; start < m.Size(); start += run * size {
		for _, index := range indices {
			ids = append(ids, m.ids[start+index*run:][:run]...)
		}
	}
	return New(list.With(m.shape, axis, len(indices)), m.names, ids)
}

// Equal reports whether the shapes, names and ids are the same. A nil mesh equals only nil.
func (m *Mesh) Equal(other *Mesh) bool {
	if m == nil || other == nil {
		return m == other
	}
	return m == other || m.text == other.text
}

func (m *Mesh) String() string { return m.text }
