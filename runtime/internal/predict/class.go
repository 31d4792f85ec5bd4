package predict

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
)

// class stands for devices that all do the same, by the first of them, which has the largest blocks.
// The zero class is whichever device is first in a mesh. It does all the work inside a loop.
type class struct {
	name string
	id   int
}

// host stands for the host among the ids of devices.
const host = -1

// position returns where the class is in the mesh of v, or false if it has no part of v.
func (c class) position(v *graph.Value) (position int, ok bool) {
	switch {
	case c.name == "":
		return 0, true
	case v.Attr == nil:
		name, _, _ := strings.Cut(v.Device, "/")
		return 0, name == c.name || v.Device == "" && c.id == 0
	default:
		return v.Attr.Mesh().Position(c.id)
	}
}

// stage returns the stage of a pipeline that the class is in, if any.
func (c class) stage(o pipeline.Op) (stage int, ok bool) {
	if c.name == "" {
		return 0, true
	}
	position, ok := o.Source.Mesh.Position(c.id)
	return o.Source.Mesh.Index(position, []int{o.Source.Axis}), ok
}

func (c class) takesPart(n *graph.Node) bool {
	return slices.ContainsFunc(n.Results, func(v *graph.Value) bool { _, ok := c.position(v); return ok })
}

// bytes is the size of the class's block of v.
func (c class) bytes(v *graph.Value) int64 {
	if position, ok := c.position(v); ok {
		return blockBytes(v, position)
	}
	return 0
}

func blockBytes(v *graph.Value, position int) int64 {
	bytes := int64(v.DType.Size())
	for axis, size := range v.Shape {
		_, length := v.Attr.Span(axis, size, position)
		bytes *= int64(length)
	}
	return bytes
}

// cluster is the devices that a program uses.
type cluster struct {
	meshes  []*mesh.Mesh
	classes []class
	devices int
}

// survey finds a class for each plain device, for each mesh, and for each stage of a pipeline.
func survey(g *graph.Graph, backend *hardware.Backend) (c cluster) {
	ids, plain := map[int]bool{}, map[string]bool{}
	note := func(values []*graph.Value) {
		for _, v := range values {
			if m := v.Attr.Mesh(); m == nil {
				plain[v.Device] = true
			} else if !slices.ContainsFunc(c.meshes, m.Equal) {
				c.meshes, ids[m.ID(0)] = append(c.meshes, m), true
			}
		}
	}
	note(g.Params)
	for _, n := range g.Nodes {
		note(n.Results)
		if o, ok := n.Op.(pipeline.Op); ok {
			for stage := range o.Stages {
				ids[o.Source.Mesh.ID(o.Position(stage))] = true
			}
		}
	}
	for name := range plain {
		if id, ok := backend.ID(name); ok || name == "" {
			ids[id] = true
		} else {
			ids[host] = true
		}
	}
	if len(ids) == 0 {
		ids[0] = true
	}
	c.classes = list.Map(slices.Sorted(maps.Keys(ids)), func(id int) class {
		if id == host {
			return class{hardware.HostName, id}
		}
		return class{backend.DeviceName(id), id}
	})
	c.devices = max(countDevices(c.meshes), 1)
	return c
}

// countDevices counts the devices that are in any of some meshes.
func countDevices(meshes []*mesh.Mesh) (count int) {
	meshes = slices.SortedStableFunc(slices.Values(meshes), func(a, b *mesh.Mesh) int { return cmp.Compare(b.Size(), a.Size()) })
	for i, m := range meshes {
		if count += m.Size(); i == 0 {
			continue
		}
		for _, id := range m.IDs() {
			if slices.ContainsFunc(meshes[:i], func(larger *mesh.Mesh) bool { _, ok := larger.Position(id); return ok }) {
				count--
			}
		}
	}
	return count
}

func (s *simulation) describe(m *mesh.Mesh) report.Mesh {
	links := list.Map(list.Range(0, m.Rank()), func(axis int) string {
		if m.AxisSize(axis) == 1 {
			return ""
		}
		return s.passage(route{"all_gather", 1, m, m, mesh.SetOf([]int{axis})}).Link
	})
	return report.Mesh{Names: m.Names(), Shape: m.Shape(), Links: links, First: s.backend.DeviceName(m.ID(0))}
}
