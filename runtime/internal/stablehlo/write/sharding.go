package write

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// declareMeshes declares the meshes of a graph at once, since a plain tensor is written as
// replicated over the first.
func (m *module) declareMeshes(g *graph.Graph) {
	declare := func(values []*graph.Value) {
		for _, v := range values {
			own := m.layouts[v].Mesh()
			if own != nil {
				m.meshName(own)
			}
		}
	}
	declare(g.Params)
	g.EachNode(func(n *graph.Node) {
		m.origin = n.Origin
		declare(n.Results)
	})
	m.origin = graph.Origin{}
}

// meshName returns the symbol of a mesh, which it declares if it is new.
func (m *module) meshName(own *mesh.Mesh) string {
	i := slices.IndexFunc(m.meshes, own.Equal)
	if i < 0 {
		i = len(m.meshes)
		m.meshes = append(m.meshes, own)
		if !slices.Equal(sortedIDs(own), sortedIDs(m.meshes[0])) {
			m.fail("mesh %v and mesh %v have different devices, and XLA runs a whole module on the same ones; "+
				"export each part on its own", m.meshes[0], own)
		}
	}
	if i == 0 {
		return "@mesh"
	}
	return fmt.Sprint("@mesh_", i)
}

func (m *module) devices() int {
	if len(m.meshes) == 0 {
		return 1
	}
	return m.meshes[0].Size()
}

func sortedIDs(m *mesh.Mesh) []int { return slices.Sorted(slices.Values(m.IDs())) }

// partitionIDs returns XLA's number for the device at each position. It counts only those of the mesh, so the devices
// [7 3] are [1 0].
func partitionIDs(m *mesh.Mesh) []int {
	sorted := sortedIDs(m)
	return list.Map(m.IDs(), func(id int) int {
		rank, _ := slices.BinarySearch(sorted, id)
		return rank
	})
}

func meshText(m *mesh.Mesh) string {
	axisText := func(axis int) string { return fmt.Sprint(axisName(m.AxisName(axis)), "=", m.AxisSize(axis)) }
	text := "<[" + joined(allAxes(m), axisText) + "]"
	if !slices.IsSorted(m.IDs()) {
		text += ", device_ids=" + intList(partitionIDs(m))
	}
	return text + ">"
}

// axisName spells out the letters that are not ASCII, on which XLA aborts.
func axisName(name string) string { return strings.ReplaceAll(strconv.QuoteToASCII(name), `\`, "_") }

// mustAttr makes a layout of mesh axes that are known to be distinct.
func mustAttr(m *mesh.Mesh, splits [][]int, pending []int, c mesh.Combiner) *mesh.Attr {
	attr, err := m.Attr(splits, pending, c)
	if err != nil {
		panic(err)
	}
	return attr
}

func allAxes(m *mesh.Mesh) []int { return list.Range(0, m.Rank()) }

func axisSet(m *mesh.Mesh, axes []int) string {
	return "{" + joined(list.Pick(m.Names(), axes), axisName) + "}"
}

// sharding writes the splits of a layout. A plain tensor is replicated, and Shardy splits no empty axis.
func (m *module) sharding(t tensor.Type, attr *mesh.Attr) string {
	if attr == nil {
		attr = m.meshes[0].Replicated(t.Rank())
	}
	dims := list.Map(list.Range(0, t.Rank()), func(axis int) string {
		if t.Shape[axis] == 0 {
			return "{}"
		}
		return axisSet(attr.Mesh(), attr.Dim(axis))
	})
	return "<" + m.meshName(attr.Mesh()) + ", [" + strings.Join(dims, ", ") + "]>"
}

// constrain demands a layout of x. Where a reduction is to stay pending it demands none, which leaves
// XLA free to finish it in the layout that it is next needed in.
func (b *block) constrain(x value, attr *mesh.Attr) value {
	hasNoMesh := attr == nil && len(b.meshes) == 0
	if b.inManual || hasNoMesh || len(attr.Partial()) > 0 {
		return x
	}
	return b.define(x.Type, "sdy.sharding_constraint %s %s : %s", x.name, b.sharding(x.Type, attr), typeText(x.Type))
}
