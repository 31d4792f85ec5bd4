package predict

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/mesh"
)

// device is one that the simulator follows. It represents all that do the same work, and is the first of them, which
// has the largest blocks.
type device struct {
	name string
	id   int
}

// firstOfMesh is whichever device is first in the mesh of each value. It does all the work inside a loop or a branch.
var firstOfMesh = device{}

// hostID stands for the host among the ids of devices.
const hostID = -1

func (s *simulation) device(id int) device {
	if id == hostID {
		return device{hardware.HostName, id}
	}
	return device{s.backend.DeviceName(id), id}
}

// position returns where the device is in the mesh of v, or false if it holds no part of v.
func (d device) position(v *graph.Value) (position int, ok bool) {
	switch {
	case d == firstOfMesh:
		return 0, true
	case v.Attr == nil:
		name, _, _ := strings.Cut(v.Device, "/") // What follows is a memory scope.
		onDefaultDevice := v.Device == "" && d.id == 0
		return 0, name == d.name || onDefaultDevice
	default:
		return v.Attr.Mesh().Position(d.id)
	}
}

func (d device) holds(v *graph.Value) bool {
	_, ok := d.position(v)
	return ok
}

// runs reports whether the device takes part in a node.
func (d device) runs(n *graph.Node) bool { return slices.ContainsFunc(n.Results, d.holds) }

// stage returns the stage of a pipeline that the device is in, if any.
func (d device) stage(o pipeline.Op) (stage int, ok bool) {
	if d == firstOfMesh {
		return 0, true
	}
	return stageOf(o, d.id)
}

func stageOf(o pipeline.Op, id int) (stage int, ok bool) {
	position, ok := o.Source.Mesh.Position(id)
	return o.Source.Mesh.Index(position, []int{o.Source.Axis}), ok
}

// bytes is the size of the device's block of v.
func (d device) bytes(v *graph.Value) int64 {
	if position, ok := d.position(v); ok {
		return blockBytes(v, position)
	}
	return 0
}

// blockBytes is v.Block(position).Bytes(), without allocating.
func blockBytes(v *graph.Value, position int) int64 {
	bytes := int64(v.DType.Size())
	for axis, size := range v.Shape {
		_, length := v.Attr.Span(axis, size, position)
		bytes *= int64(length)
	}
	return bytes
}

// placement is where the values of a program are.
type placement struct {
	meshes []*mesh.Mesh
	// plain names the devices that hold values which are on no mesh.
	plain     []string
	pipelines []pipeline.Op
}

// add records where some values are.
func (p *placement) add(values []*graph.Value) {
	for _, v := range values {
		if v.Attr != nil {
			p.addMesh(v.Attr.Mesh())
		} else if !slices.Contains(p.plain, v.Device) {
			p.plain = append(p.plain, v.Device)
		}
	}
}

func (p *placement) addMesh(m *mesh.Mesh) {
	if !slices.ContainsFunc(p.meshes, m.Equal) {
		p.meshes = append(p.meshes, m)
	}
}

// representatives returns the meshes of the program, and the devices whose time is followed: the first of each mesh,
// the first of each stage of a pipeline, and each that holds a plain tensor. They are in the order of their ids.
func (s *simulation) representatives() ([]*mesh.Mesh, []device) {
	var p placement
	ids := map[int]bool{}
	p.add(s.program.Params)
	for _, n := range graph.Each(s.ctx, s.program.Nodes) {
		p.add(n.Results)
		if o, ok := n.Op.(pipeline.Op); ok {
			for stage := range o.Stages {
				ids[o.Source.Mesh.ID(o.Position(stage))] = true
			}
		}
	}
	for _, m := range p.meshes {
		ids[m.ID(0)] = true
	}
	for _, name := range p.plain {
		id, isDevice := s.backend.ID(name)
		if !isDevice && name != "" {
			id = hostID
		}
		ids[id] = true
	}
	if len(ids) == 0 {
		ids[0] = true
	}
	return p.meshes, list.Map(slices.Sorted(maps.Keys(ids)), s.device)
}

// countDevices counts the devices that are in any of some meshes. It does not visit those of the largest.
func countDevices(ctx context.Context, meshes []*mesh.Mesh) (count int) {
	meshes = slices.Clone(meshes)
	slices.SortStableFunc(meshes, func(a, b *mesh.Mesh) int { return cmp.Compare(b.Size(), a.Size()) })
	for i, m := range meshes {
		if i == 0 {
			count = m.Size()
			continue
		}
		for position := range m.Size() {
			graph.CheckContext(ctx)
			counted := slices.ContainsFunc(meshes[:i], func(larger *mesh.Mesh) bool {
				_, ok := larger.Position(m.ID(position))
				return ok
			})
			if !counted {
				count++
			}
		}
	}
	return count
}
