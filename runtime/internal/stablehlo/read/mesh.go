package read

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
)

// A program runs on one mesh, and its layouts name whole axes. A module may have several meshes of the
// same devices, and name factors of their axes. So the devices are cut into axes wherever any of
// those begins or ends.

// maxMeshes bounds the different meshes of a module.
const maxMeshes = 256

// span is a factor of the count of devices: that from the product of the axes before it to the product with it.
type span struct{ from, to int }

// grid is the mesh for some meshes of the text. The first of them names its axes.
type grid struct {
	first *mlir.Mesh
	ids   []int
	cuts  []int
	spans []span
	// written is as the text has it, and mesh as it is after resizing.
	written, mesh *mesh.Mesh
	places        map[int]int
}

// positions maps the number of each device to its position in the mesh as it is written.
func (g *grid) positions() map[int]int {
	if g.places == nil {
		g.places = map[int]int{}
		for position, id := range g.written.IDs() {
			g.places[id] = position
		}
	}
	return g.places
}

// placedMesh is a mesh of the text. Its grid is nil if it has no axes.
type placedMesh struct {
	*grid
	axes map[string]span
}

var notInName = regexp.MustCompile(`^[^\pL_]|[^\pL\pN_]|^$`)

// axisName makes a name that a mesh accepts.
func axisName(written string) string {
	return notInName.ReplaceAllStringFunc(written, func(c string) string {
		if c >= "0" && c <= "9" {
			return "_" + c
		}
		return "_"
	})
}

func (r *reader) placeMeshes(resize *mesh.Mesh) error {
	r.meshes = map[*mlir.Mesh]*placedMesh{}
	var grids []*grid
	cuts := map[*mlir.Mesh][]int{}
	var order []*mlir.Mesh
	r.Origin.Op = ""
	for _, s := range r.module.Shardings {
		if r.meshes[s.Mesh] == nil {
			r.meshes[s.Mesh], order = r.measureMesh(s.Mesh), append(order, s.Mesh)
		}
		r.at = s.At
		for _, axis := range slices.Concat(slices.Concat(list.Map(s.Dims, func(d mlir.Dim) []mlir.Axis { return d.Axes })...), s.Replicated, s.Unreduced) {
			own := r.spanOf(r.meshes[s.Mesh], axis)
			var ok bool
			if cuts[s.Mesh], ok = chain(cuts[s.Mesh], own.from, own.to); !ok {
				r.Fail("the sub-axes of %q overlap others in the module", axis.Name)
			}
		}
	}
	for _, m := range list.Filter(order, func(m *mlir.Mesh) bool { return len(m.Names) > 0 }) {
		r.at = m.At
		own := cuts[m]
		for _, axis := range r.meshes[m].axes {
			own, _ = chain(own, axis.from, axis.to) // Sub-axes are inside axes.
		}
		grids, r.mainMesh = r.join(grids, m, own), cmp.Or(r.mainMesh, r.meshes[m])
	}
	for _, g := range grids {
		r.at = g.first.At
		r.cutGrid(g)
	}
	return resizeGrids(grids, resize)
}

func (r *reader) measureMesh(m *mlir.Mesh) *placedMesh {
	if r.at = m.At; len(r.meshes) == maxMeshes {
		r.Fail("a module has at most %d different meshes", maxMeshes)
	}
	placed, size := &placedMesh{axes: map[string]span{}}, 1
	if len(m.Names) > 0 {
		if _, err := mesh.New(m.Sizes, list.Map(m.Names, axisName), m.IDs); err != nil {
			r.Fail("%w", err)
		}
	}
	for i, name := range m.Names {
		placed.axes[name] = span{size, size * m.Sizes[i]}
		size *= m.Sizes[i]
	}
	return placed
}

func (r *reader) spanOf(m *placedMesh, axis mlir.Axis) span {
	whole, ok := m.axes[axis.Name]
	switch size := whole.to / max(whole.from, 1); {
	case !ok:
		r.Fail("%w", spell.Unknown("mesh axis", axis.Name, slices.Sorted(maps.Keys(m.axes))))
	case axis.Size == 0:
		return whole
	case size%axis.Before != 0 || size/axis.Before%axis.Size != 0:
		r.Fail("(%d)%d is no sub-axis of %q, whose size is %d", axis.Before, axis.Size, axis.Name, size)
	}
	return span{whole.from * axis.Before, whole.from * axis.Before * axis.Size}
}

// chain merges cuts, and reports whether each divides the next.
func chain(cuts []int, more ...int) ([]int, bool) {
	cuts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(cuts, more))))
	return cuts, !slices.ContainsFunc(list.Range(1, len(cuts)), func(i int) bool { return cuts[i]%cuts[i-1] != 0 })
}

// join puts a mesh on the first grid that can hold it, or on a new one.
func (r *reader) join(grids []*grid, m *mlir.Mesh, cuts []int) []*grid {
	ids := m.IDs
	if slices.IsSorted(ids) && len(ids) > 0 && ids[len(ids)-1] == len(ids)-1 {
		ids = nil
	}
	for _, g := range grids {
		if merged, ok := chain(g.cuts, cuts...); ok && slices.Max(g.cuts) == slices.Max(cuts) && slices.Equal(g.ids, ids) {
			g.cuts, r.meshes[m].grid = merged, g
			return grids
		}
	}
	r.meshes[m].grid = &grid{first: m, ids: ids, cuts: cuts}
	return append(grids, r.meshes[m].grid)
}

// cutGrid makes the mesh of a grid. The factors of an axis x are x_0, x_1 and so on.
func (r *reader) cutGrid(g *grid) {
	var names []string
	for _, name := range g.first.Names {
		whole := r.meshes[g.first].axes[name]
		cuts := list.Filter(g.cuts, func(cut int) bool { return cut >= whole.from && cut <= whole.to })
		if len(cuts) <= 2 {
			names, g.spans = append(names, axisName(name)), append(g.spans, whole)
			continue
		}
		for i, cut := range cuts[1:] {
			names, g.spans = append(names, axisName(name)+"_"+strconv.Itoa(i)), append(g.spans, span{cuts[i], cut})
		}
	}
	var err error
	if g.written, err = mesh.New(list.Map(g.spans, func(s span) int { return s.to / s.from }), names, g.ids); err != nil {
		r.Fail("%w", err)
	}
	g.mesh = g.written
}

func resizeGrids(grids []*grid, resize *mesh.Mesh) (err error) {
	if resize == nil {
		return nil
	}
	if len(grids) == 0 {
		return errors.New("the module has no mesh to resize; lower it with shardings")
	}
	var known []string
	for _, g := range grids {
		names, shape := g.written.Names(), slices.Clone(g.written.Shape())
		for i, name := range resize.Names() {
			if axis := slices.Index(names, name); axis >= 0 {
				shape[axis] = resize.AxisSize(i)
			} else if slices.Contains(list.Map(g.first.Names, axisName), name) {
				return fmt.Errorf("the module uses mesh axis %q in factors, as in %v; resize those", name, g.written)
			}
		}
		if known = append(known, names...); !slices.Equal(shape, g.written.Shape()) {
			if g.mesh, err = mesh.New(shape, names, nil); err != nil {
				return err
			}
		}
	}
	if unknown := list.Without(resize.Names(), known); len(unknown) > 0 {
		return fmt.Errorf("cannot resize mesh %v: %w", grids[0].written, spell.Unknown("axis", unknown[0], known))
	}
	return nil
}

// axesOn returns the axes of the grid that some axes of the text stand for.
func (r *reader) axesOn(m *placedMesh, written []mlir.Axis) (axes []int) {
	for _, axis := range written {
		own := r.spanOf(m, axis)
		for i, s := range m.spans {
			// An axis of size 1 covers no devices, so it goes by its name.
			if s.from < s.to && s.from >= own.from && s.to <= own.to || s == own && m.written.AxisName(i) == axisName(axis.Name) {
				axes = append(axes, i)
			}
		}
	}
	return axes
}
