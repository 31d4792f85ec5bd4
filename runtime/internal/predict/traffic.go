package predict

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
)

// traffic adds up the bytes that each device receives, without a number for every device.
type traffic struct {
	tables []trafficTable
	// byDevice holds what single devices receive in copies, by id.
	byDevice map[int]float64
}

// trafficTable is the bytes that the devices of a mesh receive, by their index along the only axes that make a
// difference. An even all-reduce has no such axes, and one entry for a mesh of any size.
type trafficTable struct {
	mesh  *mesh.Mesh
	axes  []int
	bytes []float64
}

func (t *traffic) addCollective(ctx context.Context, o collective.Op) {
	_, to := o.Layouts()
	axes, bytes := collective.Table(ctx, o)
	t.addTable(trafficTable{to.Mesh(), axes, bytes}, 1)
}

func (t *traffic) addDevice(id int, bytes float64) {
	if t.byDevice == nil {
		t.byDevice = map[int]float64{}
	}
	t.byDevice[id] += bytes
}

func (t *traffic) addTable(table trafficTable, times int) {
	i := slices.IndexFunc(t.tables, func(own trafficTable) bool {
		return own.mesh.Equal(table.mesh) && slices.Equal(own.axes, table.axes)
	})
	if i < 0 {
		i = len(t.tables)
		t.tables = append(t.tables, trafficTable{table.mesh, table.axes, make([]float64, len(table.bytes))})
	}
	for index, bytes := range table.bytes {
		t.tables[i].bytes[index] += float64(times) * bytes
	}
}

func (t *traffic) add(other traffic, times int) {
	for _, table := range other.tables {
		t.addTable(table, times)
	}
	for id, bytes := range other.byDevice {
		t.addDevice(id, float64(times)*bytes)
	}
}

// onStages turns a table for the first stage of a pipeline into one for its whole mesh, given the axis of the stages
// and how often each receives those bytes.
func (table trafficTable) onStages(m *mesh.Mesh, stageAxis int, times []int) trafficTable {
	all := trafficTable{mesh: m, axes: []int{stageAxis}}
	for _, axis := range table.axes {
		all.axes = append(all.axes, slices.Index(m.Names(), table.mesh.AxisName(axis)))
	}
	for _, n := range times {
		for _, bytes := range table.bytes {
			all.bytes = append(all.bytes, float64(n)*bytes)
		}
	}
	return all
}

// most is the most that any one device receives. It visits a device for each index along the axes of the tables.
func (t *traffic) most(ctx context.Context) (most float64) {
	uneven := map[*mesh.Mesh]mesh.AxisSet{}
	for _, table := range t.tables {
		uneven[table.mesh] |= mesh.SetOf(table.axes)
	}
	for m, axes := range uneven {
		for _, position := range graph.Each(ctx, m.Along(0, axes.List())) {
			most = max(most, t.receivedBy(m.ID(position)))
		}
	}
	for id := range t.byDevice {
		most = max(most, t.receivedBy(id))
	}
	return most
}

func (t *traffic) receivedBy(id int) float64 {
	bytes := t.byDevice[id]
	for _, table := range t.tables {
		if position, ok := table.mesh.Position(id); ok {
			bytes += table.bytes[table.mesh.Index(position, table.axes)]
		}
	}
	return bytes
}
