package read

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
)

// A program runs on one mesh, and its layouts name whole axes. A module may have several meshes of the
// same devices, and name factors of their axes. So the devices are cut into axes wherever any of
// those begins or ends: meshes x=2,y=4 and a=4,b=2 share the grid x=2,y_0=2,y_1=2, where a is x*y_0.

// maxMeshes bounds the different meshes of a module.
const maxMeshes = 256

// span is an axis or a sub-axis, as the product of the sizes of the axes before it and that product with its own size.
// On x=2,y=4, x spans 1 to 2 and y spans 2 to 8.
type span struct{ from, to int }

func (s span) size() int { return s.to / s.from }

// grid is the mesh for some meshes of the text. The first of them names its axes.
type grid struct {
	first *mlir.Mesh
	// ids is nil where the devices are in order.
	ids []int
	// cuts are the ends of all spans, in order, and spans those of the axes of the grid.
	cuts  []int
	spans []span
	// written is as the text has it, and mesh as it is after resizing.
	written, mesh *mesh.Mesh
	// positionOf is made on first use.
	positionOf map[int]int
}

// positions maps the number of each device to its position in the mesh as it is written.
func (g *grid) positions() map[int]int {
	if g.positionOf == nil {
		g.positionOf = map[int]int{}
		for position, id := range g.written.IDs() {
			g.positionOf[id] = position
		}
	}
	return g.positionOf
}

// placedMesh is a mesh of the text. Its grid is nil if it has no axes.
type placedMesh struct {
	*grid
	axes map[string]span
}

var notInName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^\pL_]|[^\pL\pN_]|^$`) })

// axisName makes a name that a mesh accepts: "my-x" becomes my_x, and "0" becomes _0.
func axisName(written string) string {
	return notInName().ReplaceAllStringFunc(written, func(c string) string {
		if c >= "0" && c <= "9" {
			return "_" + c
		}
		return "_"
	})
}

// placeMeshes puts each mesh that a sharding uses on a grid.
func (r *reader) placeMeshes(shardings []*mlir.Sharding, resize *mesh.Mesh) error {
	r.Origin.Op = ""
	var named, fromTiles []*mlir.Mesh
	cuts := map[*mlir.Mesh][]int{}
	for _, s := range shardings {
		if r.meshes[s.Mesh] == nil {
			r.meshes[s.Mesh] = r.spansOf(s.Mesh)
			if s.Mesh.FromTiles {
				fromTiles = append(fromTiles, s.Mesh)
			} else {
				named = append(named, s.Mesh)
			}
		}
		cuts[s.Mesh] = r.cutsOf(s, cuts[s.Mesh])
	}
	var grids []*grid
	for _, m := range slices.Concat(named, fromTiles) { // In this order, a grid has the user's names if there are any.
		if len(m.Names) == 0 {
			continue
		}
		for _, axis := range r.meshes[m].axes {
			cuts[m], _ = mergeCuts(cuts[m], axis.from, axis.to) // Sub-axes are inside axes.
		}
		grids = r.join(grids, m, cuts[m])
		r.mainMesh = cmp.Or(r.mainMesh, r.meshes[m])
	}
	for _, g := range grids {
		r.at = g.first.At
		r.cutGrid(g)
	}
	return resizeGrids(grids, resize)
}

// cutsOf adds to some cuts the ends of each axis that a sharding names.
func (r *reader) cutsOf(s *mlir.Sharding, cuts []int) []int {
	r.at = s.At
	axes := slices.Concat(s.Replicated, s.Unreduced)
	for _, dim := range s.Dims {
		axes = append(axes, dim.Axes...)
	}
	for _, axis := range axes {
		own := r.spanOf(r.meshes[s.Mesh], axis)
		merged, ok := mergeCuts(cuts, own.from, own.to)
		if !ok {
			r.Fail("the sub-axes of %q overlap others in the module", axis.Name)
		}
		cuts = merged
	}
	return cuts
}

// spansOf checks a mesh, and returns it on no grid yet.
func (r *reader) spansOf(m *mlir.Mesh) *placedMesh {
	r.at = m.At
	r.require(len(r.meshes) < maxMeshes, "a module has at most %d different meshes", maxMeshes)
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
	switch {
	case !ok:
		r.Fail("%w", spell.Unknown("mesh axis", axis.Name, slices.Sorted(maps.Keys(m.axes))))
	case axis.Size == 0:
		return whole
	case whole.size()%axis.Before != 0 || whole.size()/axis.Before%axis.Size != 0:
		r.Fail("(%d)%d is no sub-axis of %q, whose size is %d", axis.Before, axis.Size, axis.Name, whole.size())
	}
	return span{whole.from * axis.Before, whole.from * axis.Before * axis.Size}
}

// mergeCuts also reports whether each cut divides the next, which [1 2 6] and [3] would not.
func mergeCuts(cuts []int, more ...int) ([]int, bool) {
	cuts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(cuts, more))))
	for i := 1; i < len(cuts); i++ {
		if cuts[i]%cuts[i-1] != 0 {
			return cuts, false
		}
	}
	return cuts, true
}

// join puts a mesh on the first grid that can hold it, or on a new one.
func (r *reader) join(grids []*grid, m *mlir.Mesh, cuts []int) []*grid {
	ids := m.IDs
	if slices.Equal(ids, list.Range(0, len(ids))) {
		ids = nil
	}
	for _, g := range grids {
		sameDevices := slices.Max(g.cuts) == slices.Max(cuts) && slices.Equal(g.ids, ids)
		if merged, ok := mergeCuts(g.cuts, cuts...); ok && sameDevices {
			g.cuts = merged
			r.meshes[m].grid = g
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
			names = append(names, axisName(name))
			g.spans = append(g.spans, whole)
			continue
		}
		for i, cut := range cuts[1:] {
			names = append(names, axisName(name)+"_"+strconv.Itoa(i))
			g.spans = append(g.spans, span{cuts[i], cut})
		}
	}
	m, err := mesh.New(list.Map(g.spans, span.size), names, g.ids)
	if err != nil {
		r.Fail("%w", err)
	}
	g.written, g.mesh = m, m
}

func resizeGrids(grids []*grid, resize *mesh.Mesh) error {
	if resize == nil {
		return nil
	}
	if len(grids) == 0 {
		return errors.New("the module has no mesh to resize; lower it with shardings")
	}
	var known []string
	for _, g := range grids {
		if err := g.resize(resize); err != nil {
			return err
		}
		known = append(known, g.written.Names()...)
	}
	unknown := list.Without(resize.Names(), known)
	if len(unknown) > 0 {
		return fmt.Errorf("cannot resize mesh %v: %w", grids[0].written, spell.Unknown("axis", unknown[0], known))
	}
	return nil
}

// resize gives the axes of the grid the sizes that another mesh has for their names.
func (g *grid) resize(to *mesh.Mesh) (err error) {
	names, shape := g.written.Names(), slices.Clone(g.written.Shape())
	for i, name := range to.Names() {
		switch axis := slices.Index(names, name); {
		case axis >= 0:
			shape[axis] = to.AxisSize(i)
		case slices.Contains(list.Map(g.first.Names, axisName), name):
			return fmt.Errorf("the module uses mesh axis %q in factors, as in %v; resize those", name, g.written)
		}
	}
	if !slices.Equal(shape, g.written.Shape()) {
		g.mesh, err = mesh.New(shape, names, nil)
	}
	return err
}

// axesOn returns the axes of the grid that some axes of the text stand for.
func (r *reader) axesOn(m *placedMesh, written []mlir.Axis) (axes []int) {
	for _, axis := range written {
		own := r.spanOf(m, axis)
		for i, s := range m.spans {
			isInside := s.size() > 1 && s.from >= own.from && s.to <= own.to
			isNamed := s == own && m.written.AxisName(i) == axisName(axis.Name) // That finds an axis of size 1 too.
			if isInside || isNamed {
				axes = append(axes, i)
			}
		}
	}
	return axes
}
