package mesh

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
)

// Attr, a dist-attr, is the sharding of a tensor: which block of it each device of a mesh holds. Each mesh axis either
// splits one tensor axis, or holds replicas, or holds partial results whose reduction is pending. On the mesh
// "dp=2,tp=4", "[dp,-] pending sum over tp" gives each device half of the rows, and the true rows are the sum over four
// devices.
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

// Varying returns the mesh axes along which devices hold different things: those that split the tensor or have a
// reduction pending, unless their size is 1.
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
	used := append(slices.Concat(a.dims...), a.partial...)
	return list.Without(list.Range(0, a.mesh.Rank()), used)
}

// Equal reports whether the meshes, the splits and the pending reductions are the same.
func (a *Attr) Equal(b *Attr) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	sameSplits := slices.EqualFunc(a.dims, b.dims, slices.Equal)
	samePending := a.combiner == b.combiner && slices.Equal(a.partial, b.partial)
	return sameSplits && samePending && a.mesh.Equal(b.mesh)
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
	over := strings.Join(list.Pick(a.mesh.names, a.partial), ",")
	switch {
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
