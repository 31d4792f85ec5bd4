package mesh

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/tensor"
)

// Combiner is the operation of a reduction. On bools, Sum and Max are "or", Prod and Min "and".
type Combiner uint8

// The combiners.
const (
	Sum Combiner = iota
	Max
	Min
	Prod
	// Apart is no reduction. It marks the axes along which devices hold unrelated values, as they do
	// inside shard_map.
	Apart
)

var combinerNames = []string{"sum", "max", "min", "prod", "apart"}

// ParseCombiner is the inverse of [Combiner.String].
func ParseCombiner(name string) (Combiner, error) {
	if i := slices.Index(combinerNames[:Apart], name); i >= 0 {
		return Combiner(i), nil
	}
	return 0, spell.Unknown("reduction", name, combinerNames[:Apart])
}

func (c Combiner) String() string { return combinerNames[c] }

// Attr, a dist-attr, says which block of a tensor each device of a mesh holds. A mesh axis either
// splits one tensor axis, or holds the terms of a pending reduction, or holds replicas.
//
// A nil *Attr stands for a plain tensor, which is whole and on no mesh. Its methods work.
type Attr struct {
	mesh     *Mesh
	dims     [][]int
	partial  []int
	combiner Combiner
}

// Attr returns the layout in which tensor axis i is split over the mesh axes dims[i], the first
// one major, and in which a reduction is pending over the mesh axes in partial.
func (m *Mesh) Attr(dims [][]int, partial []int, combiner Combiner) (*Attr, error) {
	var used [maxAxes]bool
	for _, axis := range append(slices.Concat(dims...), partial...) {
		if axis < 0 || axis >= len(m.shape) {
			return nil, fmt.Errorf("mesh %v has no axis %d", m, axis)
		}
		if used[axis] {
			return nil, fmt.Errorf("mesh axis %q is used twice", m.names[axis])
		}
		used[axis] = true
	}
	a := &Attr{mesh: m, dims: list.Map(dims, slices.Clone)}
	if len(partial) > 0 {
		a.partial, a.combiner = slices.Sorted(slices.Values(partial)), combiner
	}
	return a, nil
}

// Spec returns the layout written like "x*y,-": for each tensor axis its mesh axes, or "-".
func (m *Mesh) Spec(text string) (*Attr, error) {
	if strings.TrimSpace(text) == "" {
		return m.Replicated(0), nil
	}
	entries := strings.Split(text, ",")
	dims := make([][]int, len(entries))
	for i, entry := range entries {
		if strings.TrimSpace(entry) == "-" {
			continue
		}
		for name := range strings.SplitSeq(entry, "*") {
			axis, err := m.Axis(strings.TrimSpace(name))
			if err != nil {
				return nil, fmt.Errorf("spec %q on mesh %v: %w", text, m, err)
			}
			dims[i] = append(dims[i], axis)
		}
	}
	return m.Attr(dims, nil, Sum)
}

// Replicated returns the layout in which every device holds the whole of a tensor.
func (m *Mesh) Replicated(rank int) *Attr { return &Attr{mesh: m, dims: make([][]int, rank)} }

// Mesh returns the mesh, or nil for a plain tensor.
func (a *Attr) Mesh() *Mesh {
	if a == nil {
		return nil
	}
	return a.mesh
}

// Dims returns the numbers of the mesh axes that split each tensor axis, the first one major.
func (a *Attr) Dims() [][]int { return list.Map(a.Splits(), slices.Clone) }

// Splits is [Attr.Dims] without the copy, for the compiler's inner loops. The caller must not change it.
func (a *Attr) Splits() [][]int {
	if a == nil {
		return nil
	}
	return a.dims
}

// Dim returns the mesh axes that split one tensor axis. The caller must not change it.
func (a *Attr) Dim(axis int) []int {
	if a == nil {
		return nil
	}
	return a.dims[axis]
}

// Partial returns the mesh axes over which a reduction is pending, in ascending order.
func (a *Attr) Partial() []int {
	if a == nil {
		return nil
	}
	return slices.Clone(a.partial)
}

// Combiner returns the operation of the pending reduction.
func (a *Attr) Combiner() Combiner {
	if a == nil {
		return Sum
	}
	return a.combiner
}

// Reduced returns the same layout with no reduction pending.
func (a *Attr) Reduced() *Attr {
	if len(a.Partial()) == 0 || a.combiner == Apart {
		return a
	}
	return &Attr{mesh: a.mesh, dims: a.dims}
}

// Varying returns the mesh axes along which devices hold different things. None has size 1.
func (a *Attr) Varying() (axes AxisSet) {
	for _, axis := range slices.Concat(slices.Concat(a.Splits()...), a.Partial()) {
		if a.mesh.shape[axis] > 1 {
			axes |= SetOf([]int{axis})
		}
	}
	return axes
}

// Replicas returns the mesh axes along which devices hold the same block.
func (a *Attr) Replicas() []int {
	if a == nil {
		return nil
	}
	return list.Without(list.Range(0, len(a.mesh.shape)), append(slices.Concat(a.dims...), a.partial...))
}

// Blocks is the number of positions that hold a block: 1 for a plain tensor.
func (a *Attr) Blocks() int {
	if a == nil {
		return 1
	}
	return a.mesh.Size()
}

// Box is a block of a tensor.
type Box struct {
	Start []int
	Shape tensor.Shape
}

// Block returns the part of a tensor that the device at a position holds. Blocks are
// ceil(size/devices) long, so the last ones may be short or empty, and position 0 has the largest.
func (a *Attr) Block(shape tensor.Shape, position int) Box {
	box := Box{make([]int, len(shape)), make([]int, len(shape))}
	for axis, size := range shape {
		box.Start[axis], box.Shape[axis] = a.Span(axis, size, position)
	}
	return box
}

// Span is one axis of [Attr.Block].
func (a *Attr) Span(axis, size, position int) (start, length int) {
	axes := a.Dim(axis)
	if len(axes) == 0 {
		return 0, size
	}
	parts := a.mesh.Parts(axes)
	block := (size + parts - 1) / parts
	start = min(size, block*a.mesh.Index(position, axes))
	return start, min(block, size-start)
}

// Equal reports whether the meshes, the splits and the pending reductions are the same.
func (a *Attr) Equal(b *Attr) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	return a.mesh.Equal(b.mesh) && slices.EqualFunc(a.dims, b.dims, slices.Equal) &&
		slices.Equal(a.partial, b.partial) && a.combiner == b.combiner
}

// Spec writes the layout without its mesh, like "[x*y,-] pending sum over z".
func (a *Attr) Spec() string {
	if a == nil {
		return "whole"
	}
	entries := list.Map(a.dims, func(axes []int) string {
		if len(axes) == 0 {
			return "-"
		}
		return strings.Join(list.Pick(a.mesh.names, axes), "*")
	})
	text := "[" + strings.Join(entries, ",") + "]"
	switch over := strings.Join(list.Pick(a.mesh.names, a.partial), ","); {
	case a.combiner == Apart:
		text += " varying over " + over
	case over != "":
		text += " pending " + a.combiner.String() + " over " + over
	}
	return text
}

func (a *Attr) String() string {
	if a == nil {
		return a.Spec()
	}
	return a.Spec() + " on mesh " + a.mesh.text
}
