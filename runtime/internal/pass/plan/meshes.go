package plan

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

var axisNames = []string{"x", "y", "z", "w"}

// cut is a mesh axis cut in two, of which the first has some size.
type cut struct{ axis, size int }

func cuts(shape []int) (all []cut) {
	for axis, size := range shape {
		for first := 2; first < size && len(shape) < len(axisNames); first++ {
			if size%first == 0 {
				all = append(all, cut{axis, first})
			}
		}
	}
	return all
}

func (c cut) shape(whole []int) []int {
	return slices.Replace(slices.Clone(whole), c.axis, c.axis+1, c.size, whole[c.axis]/c.size)
}

// axes returns the axes of the finer mesh that split as some of the coarser one do.
func (c cut) axes(coarse []int) (fine []int) {
	for _, axis := range coarse {
		if axis <= c.axis {
			fine = append(fine, axis)
		}
		if axis >= c.axis {
			fine = append(fine, axis+1)
		}
	}
	return fine
}

// on returns the guide for a mesh of some shape over all the devices.
func (s *search) on(shape []int) *guide {
	i := slices.IndexFunc(s.guides, func(g *guide) bool { return slices.Equal(g.Mesh.Shape(), shape) })
	if i < 0 {
		m, err := mesh.New(shape, axisNames[:len(shape)], nil)
		s.check(err)
		i, s.guides = len(s.guides), append(s.guides, s.newGuide(m))
	}
	return s.guides[i]
}

// carry returns the same choices on a mesh of which one axis has been cut.
func (g *guide) carry(c choices, by cut) choices {
	finer := func(attr *mesh.Attr) *mesh.Attr {
		return g.Layout(list.Map(attr.Splits(), by.axes), by.axes(attr.Partial()), attr.Combiner())
	}
	return list.Map(c, func(w *way) *way {
		return g.way(w.kind, spmd.Way{Args: list.Map(w.Args, finer), Results: list.Map(w.Results, finer)})
	})
}
