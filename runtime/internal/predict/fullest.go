package predict

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/mesh"
)

// possiblyFuller returns the devices that may hold more than any of some that are followed already: those where meshes
// overlap, and those that only a loop or a branch uses.
//
// On a mesh x=2,y=2, device 3 is the first neither of the last row nor of the last column. But it alone is in both.
func (s *simulation) possiblyFuller(followed []device) (more []device) {
	var p placement
	s.addPlacement(&p, s.program)
	var ids []int
	for _, d := range followed {
		if d.id != hostID {
			ids = append(ids, d.id)
		}
	}
	known := len(ids)
	for _, name := range graph.Each(s.ctx, p.plain) {
		if id, ok := s.backend.ID(name); ok && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}

	slices.SortStableFunc(p.meshes, func(a, b *mesh.Mesh) int { return cmp.Compare(a.Size(), b.Size()) })
	for i, m := range p.meshes {
		positions := m.Size()
		if i == len(p.meshes)-1 { // A device that is only in the largest mesh holds no more than its first does.
			positions = 1
		}
		last := 0 // Neighbours are mostly dominated by the same device, so that one is tried first.
		for position := range positions {
			dominates := func(id int) bool {
				graph.CheckContext(s.ctx)
				return p.dominates(id, m.ID(position))
			}
			if len(ids) > 0 && dominates(ids[last]) {
				continue
			}
			last = slices.IndexFunc(ids, dominates)
			if last < 0 {
				last = len(ids)
				ids = append(ids, m.ID(position))
			}
		}
	}
	return list.Map(ids[known:], s.device)
}

// addPlacement records where the values of g are, those inside its loops and branches included.
func (s *simulation) addPlacement(p *placement, g *graph.Graph) {
	p.add(g.Params)
	for _, n := range graph.Each(s.ctx, g.Nodes) {
		p.add(n.Results)
		switch o := n.Op.(type) {
		case pipeline.Op:
			p.pipelines = append(p.pipelines, o)
			p.addMesh(o.Source.Mesh)
		case graph.Nested:
			for _, region := range o.Regions() {
				s.addPlacement(p, region)
			}
		}
	}
}

// dominates reports whether device a holds at least as much of every sharded value as device b. Blocks never grow
// along a mesh axis, so it does if it is in each mesh that b is in, no further along any axis, and in the same stages.
func (p *placement) dominates(a, b int) bool {
	for _, m := range p.meshes {
		positionB, hasB := m.Position(b)
		if !hasB {
			continue
		}
		positionA, hasA := m.Position(a)
		if !hasA {
			return false
		}
		for axis := range m.Rank() {
			if m.Index(positionA, []int{axis}) > m.Index(positionB, []int{axis}) {
				return false
			}
		}
	}
	for _, o := range p.pipelines {
		stageA, _ := stageOf(o, a)
		stageB, hasB := stageOf(o, b)
		if hasB && stageA != stageB {
			return false
		}
	}
	return true
}
