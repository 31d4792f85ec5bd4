package predict

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
)

// inflow adds up the bytes that each device receives, without a number for every device.
type inflow struct {
	tables []table
	// copies holds what single devices receive, by id.
	copies map[int]float64
}

// table is bytes that vary only along some axes of a mesh, by their index along those.
type table struct {
	mesh  *mesh.Mesh
	axes  []int
	bytes []float64
}

func (f *inflow) receive(o collective.Op) {
	_, to := o.Layouts()
	axes, bytes := collective.Table(o)
	f.addTable(table{to.Mesh(), axes, bytes}, 1)
}

func (f *inflow) copy(id int, bytes float64) {
	if f.copies == nil {
		f.copies = map[int]float64{}
	}
	f.copies[id] += bytes
}

func (f *inflow) addTable(t table, times int) {
	i := slices.IndexFunc(f.tables, func(own table) bool { return own.mesh.Equal(t.mesh) && slices.Equal(own.axes, t.axes) })
	if i < 0 {
		i, f.tables = len(f.tables), append(f.tables, table{t.mesh, t.axes, make([]float64, len(t.bytes))})
	}
	for index, bytes := range t.bytes {
		f.tables[i].bytes[index] += float64(times) * bytes
	}
}

func (f *inflow) add(other inflow, times int) {
	for _, t := range other.tables {
		f.addTable(t, times)
	}
	for id, bytes := range other.copies {
		f.copy(id, float64(times)*bytes)
	}
}

// addStages adds what the first stage along an axis of a mesh receives, some number of times for each stage.
func (f *inflow) addStages(first inflow, m *mesh.Mesh, axis int, times []int) {
	for _, t := range first.tables {
		lifted := table{mesh: m, axes: []int{axis}}
		for _, own := range t.axes {
			lifted.axes = append(lifted.axes, slices.Index(m.Names(), t.mesh.AxisName(own)))
		}
		for _, n := range times {
			lifted.bytes = append(lifted.bytes, list.Map(t.bytes, func(bytes float64) float64 { return float64(n) * bytes })...)
		}
		f.addTable(lifted, 1)
	}
}

// worst is the most that one device receives.
func (f *inflow) worst() (most float64) {
	varying, candidates := map[*mesh.Mesh]mesh.AxisSet{}, []int{}
	for _, t := range f.tables {
		varying[t.mesh] |= mesh.SetOf(t.axes)
	}
	for m, axes := range varying {
		candidates = append(candidates, list.Map(m.Along(0, axes.List()), m.ID)...)
	}
	for id := range f.copies {
		candidates = append(candidates, id)
	}
	for _, id := range candidates {
		bytes := f.copies[id]
		for _, t := range f.tables {
			if position, ok := t.mesh.Position(id); ok {
				bytes += t.bytes[t.mesh.Index(position, t.axes)]
			}
		}
		most = max(most, bytes)
	}
	return most
}
