// Package mesh describes grids of devices, and how a tensor is laid out over one. Its values are
// immutable, name devices by number only, and may be shared between goroutines and runtimes.
package mesh

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	inner "github.com/tlua/tlua/internal/mesh"
)

// Mesh is a grid of devices with named axes. It must come from [New], [Parse] or a script.
type Mesh inner.Mesh

func (m *Mesh) inner() *inner.Mesh { return (*inner.Mesh)(m) }

// New returns a mesh with the ids in row-major order. Nil names are d0, d1, ... and nil ids 0, 1, ...
func New(shape []int, names []string, ids []int) (*Mesh, error) {
	m, err := inner.New(shape, names, ids)
	return (*Mesh)(m), err
}

// Parse reads a mesh written like "dp=2,tp=4".
func Parse(text string) (*Mesh, error) {
	m, err := inner.Parse(text)
	return (*Mesh)(m), err
}

// Shape returns the sizes of the axes.
func (m *Mesh) Shape() []int { return slices.Clone(m.inner().Shape()) }

// Names returns the names of the axes.
func (m *Mesh) Names() []string { return slices.Clone(m.inner().Names()) }

// IDs returns the devices in row-major order.
func (m *Mesh) IDs() []int { return slices.Clone(m.inner().IDs()) }

// Size is the number of devices.
func (m *Mesh) Size() int { return m.inner().Size() }

// Equal reports whether the shapes, names and ids are the same. A nil mesh equals only nil.
func (m *Mesh) Equal(other *Mesh) bool { return m.inner().Equal(other.inner()) }

// String describes the mesh for people.
func (m *Mesh) String() string { return m.inner().String() }

// Spec returns the layout written like "x*y,-": for each tensor axis its mesh axes, the first one major, or "-".
func (m *Mesh) Spec(text string) (*Attr, error) {
	a, err := m.inner().Spec(text)
	return (*Attr)(a), err
}

// Attr, a dist-attr, says which block of a tensor each device of a mesh holds. It must come from
// [Mesh.Spec] or a script. A nil *Attr stands for a plain tensor, which is whole and on no mesh, and its
// methods work.
type Attr inner.Attr

func (a *Attr) inner() *inner.Attr { return (*inner.Attr)(a) }

// Mesh returns the mesh, or nil for a plain tensor.
func (a *Attr) Mesh() *Mesh { return (*Mesh)(a.inner().Mesh()) }

// Dims returns the numbers of the mesh axes that split each tensor axis, the first one major.
func (a *Attr) Dims() [][]int { return list.Map(a.inner().Dims(), slices.Clone) }

// Partial returns the numbers of the mesh axes over which a reduction is pending, in ascending order.
func (a *Attr) Partial() []int { return slices.Clone(a.inner().Partial()) }

// Equal reports whether the meshes, the splits and the pending reductions are the same.
func (a *Attr) Equal(other *Attr) bool { return a.inner().Equal(other.inner()) }

// String describes the layout for people.
func (a *Attr) String() string { return a.inner().String() }
