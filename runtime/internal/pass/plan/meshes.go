package plan

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// axisNames names the axes of a mesh that the search chooses, and so bounds their number.
var axisNames = []string{"x", "y", "z", "w"}

// factorization cuts one axis of a mesh in two, of which the first has some size.
type factorization struct{ axis, firstSize int }

// factorizations lists the ways to cut one axis of a mesh in two. Those that leave a short last axis come first, since
// its devices are neighbours on the fastest links, and the search may run out of work before it has tried them all.
//
// Those of {12} give {6,2}, {4,3}, {3,4} and {2,6}.
func factorizations(shape []int) (all []factorization) {
	if len(shape) == len(axisNames) {
		return nil
	}
	for axis, size := range slices.Backward(shape) {
		for first := size / 2; first >= 2; first-- {
			if size%first == 0 {
				all = append(all, factorization{axis, first})
			}
		}
	}
	return all
}

func (f factorization) shape(coarse []int) []int {
	return slices.Replace(slices.Clone(coarse), f.axis, f.axis+1, f.firstSize, coarse[f.axis]/f.firstSize)
}

// axes returns the axes of the finer mesh that split a tensor as some of the coarser one do.
// Where axis 0 is cut, {1,0} becomes {2,0,1}.
func (f factorization) axes(coarse []int) (fine []int) {
	for _, axis := range coarse {
		switch {
		case axis < f.axis:
			fine = append(fine, axis)
		case axis == f.axis:
			fine = append(fine, axis, axis+1)
		default:
			fine = append(fine, axis+1)
		}
	}
	return fine
}

// exploreMeshes tries all the devices along one axis, and along any two. Then it cuts an axis of the best meshes so
// far, for as long as that helps.
func (s *search) exploreMeshes() {
	const meshesToRefine = 2
	line := []int{s.backend.Count}
	s.onMesh(line).explore()
	for _, f := range factorizations(line) {
		if s.spent < s.budget {
			s.onMesh(f.shape(line)).explore()
		}
	}
	for rank := 2; ; rank++ {
		leaders := s.bestOfEachMesh()
		ofRank := list.Filter(leaders, func(c *candidate) bool { return c.mesh.Mesh.Rank() == rank })
		lastCutHelped := rank == 2 || leaders[0].mesh.Mesh.Rank() == rank
		if len(ofRank) == 0 || !lastCutHelped {
			return
		}
		for _, coarse := range ofRank[:min(len(ofRank), meshesToRefine)] {
			s.refineMesh(coarse)
		}
	}
}

// refineMesh goes on from a candidate on each mesh that has one more axis, with up to a third of the budget.
func (s *search) refineMesh(coarse *candidate) {
	shape := coarse.mesh.Mesh.Shape()
	for _, f := range factorizations(shape) {
		if s.spent < s.budget/3 {
			fine := s.onMesh(f.shape(shape))
			fine.descendWithinLimit(fine.translate(coarse.assignment, f), f.axis, exposing(initialExposedShare))
		}
	}
}

// onMesh returns the search on a mesh of some shape over all the devices.
func (s *search) onMesh(shape []int) *meshSearch {
	for _, known := range s.meshes {
		if slices.Equal(known.Mesh.Shape(), shape) {
			return known
		}
	}
	m, err := mesh.New(shape, axisNames[:len(shape)], nil)
	failIf(err)
	s.meshes = append(s.meshes, s.newMeshSearch(m))
	return s.meshes[len(s.meshes)-1]
}

// explore descends from everything replicated, with each mesh axis in turn having the first pick.
func (m *meshSearch) explore() {
	replicated := make(assignment, len(m.variables))
	for i, v := range graph.Each(m.ctx, m.variables) {
		replicated[i] = m.propagate(v.signature, make([]*mesh.Attr, len(v.Args)))
	}
	m.candidate(replicated)
	for axis := range m.Mesh.Rank() {
		m.descendWithinLimit(replicated, axis, exposing(initialExposedShare))
	}
}

// translate returns an assignment of a coarser mesh as the same shardings on this one.
func (m *meshSearch) translate(coarse assignment, f factorization) assignment {
	layout := func(attr *mesh.Attr) *mesh.Attr {
		return m.Layout(list.Map(attr.Splits(), f.axes), f.axes(attr.Partial()), attr.Combiner())
	}
	fine := make(assignment, len(coarse))
	for i, s := range graph.Each(m.ctx, coarse) {
		translated := spmd.Strategy{Args: list.Map(s.Args, layout), Results: list.Map(s.Results, layout)}
		fine[i] = m.intern(s.signature, translated)
	}
	return fine
}
