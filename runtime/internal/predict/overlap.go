package predict

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/mesh"
)

// extent is where the values of a program are, those inside its loops and branches included.
type extent struct {
	meshes    []*mesh.Mesh
	plain     []string
	pipelines []pipeline.Op
}

func (e *extent) add(g *graph.Graph) {
	note := func(values []*graph.Value) {
		for _, v := range values {
			if m := v.Attr.Mesh(); m != nil && !slices.ContainsFunc(e.meshes, m.Equal) {
				e.meshes = append(e.meshes, m)
			} else if m == nil && !slices.Contains(e.plain, v.Device) {
				e.plain = append(e.plain, v.Device)
			}
		}
	}
	note(g.Params)
	for _, n := range g.Nodes {
		note(n.Results)
		switch o := n.Op.(type) {
		case pipeline.Op:
			if e.pipelines = append(e.pipelines, o); !slices.ContainsFunc(e.meshes, o.Source.Mesh.Equal) {
				e.meshes = append(e.meshes, o.Source.Mesh)
			}
		case graph.Nested:
			for _, region := range o.Regions() {
				e.add(region)
			}
		}
	}
}

// covers reports whether device a has at least as much of every sharded value as device b. Blocks never
// grow along a mesh axis.
func (e *extent) covers(a, b int) bool {
	for _, m := range e.meshes {
		own, inside := m.Position(b)
		if !inside {
			continue
		}
		other, inside := m.Position(a)
		for axis := 0; inside && axis < m.Rank(); axis++ {
			inside = m.Index(other, []int{axis}) <= m.Index(own, []int{axis})
		}
		if !inside {
			return false
		}
	}
	return !slices.ContainsFunc(e.pipelines, func(o pipeline.Op) bool {
		own, inside := class{"device", b}.stage(o)
		other, _ := class{"device", a}.stage(o)
		return inside && own != other
	})
}

// contenders finds the devices that may hold more than any of some classes: those in which meshes overlap,
// and those that only a loop or a branch uses.
func (s *simulation) contenders(classes []class) (more []class) {
	var e extent
	e.add(s.top)
	ids := list.Without(list.Map(classes, func(c class) int { return c.id }), []int{host})
	add := func(id int) { ids, more = append(ids, id), append(more, class{s.backend.DeviceName(id), id}) }
	for _, name := range e.plain {
		if id, ok := s.backend.ID(name); ok && !slices.Contains(ids, id) {
			add(id)
		}
	}
	slices.SortStableFunc(e.meshes, func(a, b *mesh.Mesh) int { return a.Size() - b.Size() })
	for i, m := range e.meshes {
		rivals := m.IDs()
		if i == len(e.meshes)-1 { // Any other that is only in the largest mesh has less than its first.
			rivals = rivals[:1]
		}
		last := 0 // Neighbours are mostly covered by the same device.
		for _, id := range rivals {
			if len(ids) > 0 && e.covers(ids[last], id) {
				continue
			}
			if last = slices.IndexFunc(ids, func(other int) bool { return e.covers(other, id) }); last < 0 {
				last = len(ids)
				add(id)
			}
		}
	}
	return more
}
