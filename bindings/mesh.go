package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

func (m *Module) openMeshes() {
	m.define(functions{"mesh": newMesh, "dist_attr": newAttr})
	defineClass(m, "mesh", methods[*mesh.Mesh]{
		"shape": func(c call, m *mesh.Mesh) int { return c.push(m.Shape()) },
		"names": func(c call, m *mesh.Mesh) int { return c.push(m.Names()) },
		"ids":   func(c call, m *mesh.Mesh) int { return c.push(m.IDs()) },
		"size":  meshSize,
		"sub":   subMesh,
		"pick":  pickMesh,
		"spec":  spec,
		"__eq":  func(c call, m *mesh.Mesh) int { return c.push(m.Equal(as[*mesh.Mesh](c.arg(2, "other")))) },
	})
	defineClass(m, "dist-attr", methods[*mesh.Attr]{
		"mesh":         func(c call, a *mesh.Attr) int { return c.push(a.Mesh()) },
		"partial":      func(c call, a *mesh.Attr) int { return c.push(a.Partial()) },
		"dims_mapping": func(c call, a *mesh.Attr) int { return c.push(list.Map(a.Splits(), mappingEntry)) },
		"local_shape":  localShape,
		"__eq":         func(c call, a *mesh.Attr) int { return c.push(a.Equal(c.arg(2, "other").attr())) },
	})
}

func pickMesh(c call, m *mesh.Mesh) int {
	return c.result(m.Pick(meshAxis(m)(c.arg(2, "axis")), c.arg(3, "indices").ints()))
}

func newMesh(c call) int {
	in := c.arg(1, "the mesh")
	if in.value.Type() != lua.LTTable {
		return c.result(mesh.Parse(in.text()))
	}
	option := in.options("shape", "names", "ids")
	return c.result(mesh.New(option("shape").shape(), items(option("names"), input.text), option("ids").ints()))
}

// mesh takes a mesh, or one written like "dp=8,tp=8".
func (in input) mesh() *mesh.Mesh {
	if in.value.Type() != lua.LTString {
		return as[*mesh.Mesh](in)
	}
	m, err := mesh.Parse(in.text())
	in.c.check(err)
	return m
}

// attrs reads the dist-attrs of a tree, in order.
func (in input) attrs() []*mesh.Attr {
	attr := func(leaf lua.LValue) *mesh.Attr { return in.part("each of "+in.name, leaf).attr() }
	return list.Map(in.c.flatten(in.value).leaves, attr)
}

func meshSize(c call, m *mesh.Mesh) int {
	if axis := c.arg(2, "axis"); axis.given() {
		return c.push(m.AxisSize(meshAxis(m)(axis)))
	}
	return c.push(m.Size())
}

func subMesh(c call, m *mesh.Mesh) int {
	axis, index := meshAxis(m)(c.arg(2, "axis")), c.arg(3, "index").int()
	if fromEnd := -m.AxisSize(axis) <= index && index < 0; fromEnd {
		index += m.AxisSize(axis)
	}
	return c.result(m.Sub(axis, index))
}

func spec(c call, m *mesh.Mesh) int {
	attr, err := m.Spec(c.arg(2, "spec").text())
	c.check(err)
	return c.pushAttr(m, attr.Splits(), c.arg(3, "options").options("partial", "reduce"))
}

// meshAxis reads an axis given by name or by number.
func meshAxis(m *mesh.Mesh) func(input) int {
	return func(in input) int {
		if in.value.Type() == lua.LTString {
			axis, err := m.Axis(in.text())
			in.c.check(err)
			return axis
		}
		axis, rank := in.int(), m.Rank()
		if axis < -rank || axis >= rank {
			in.c.fail("mesh %v has no axis %d", m, axis)
		}
		return (axis + rank) % rank
	}
}

func newAttr(c call) int {
	option := c.arg(1, "the argument").options("mesh", "dims_mapping", "partial", "reduce", "dynamic_dims")
	m := as[*mesh.Mesh](option("mesh"))
	if !option("dims_mapping").given() {
		option("dims_mapping").wrong("a list")
	}
	dims := items(option("dims_mapping"), func(entry input) []int { return entry.splittingAxes(m) })
	// Paddle's dynamic_dims is bookkeeping that changes no layout, and shapes are static here.
	if dynamic := items(option("dynamic_dims"), input.flag); len(dynamic) != 0 && len(dynamic) != len(dims) {
		c.fail("dynamic_dims has %d entries and dims_mapping %d", len(dynamic), len(dims))
	}
	return c.pushAttr(m, dims, option)
}

// splittingAxes reads an entry of dims_mapping: -1 for no mesh axis, one by name or number, or a list of them.
func (in input) splittingAxes(m *mesh.Mesh) []int {
	one := func(axis input) int {
		if axis.value.Type() == lua.LTNumber {
			return axis.int() // Not from the end, as -1 is taken.
		}
		return meshAxis(m)(axis)
	}
	switch {
	case in.value == lua.LNumber(-1):
		return nil
	case in.value.Type() == lua.LTTable:
		return items(in, one)
	}
	return []int{one(in)}
}

// pushAttr pushes a dist-attr with the pending reduction that the options partial and reduce give.
func (c call) pushAttr(m *mesh.Mesh, dims [][]int, option func(string) input) int {
	return c.result(m.Attr(dims, items(option("partial"), meshAxis(m)), option("reduce").combiner()))
}

// combiner is a sum unless given.
func (in input) combiner() mesh.Combiner {
	combiner, err := mesh.ParseCombiner(or(in, input.text, "sum"))
	in.c.check(err)
	return combiner
}

// mappingEntry is the inverse of splittingAxes.
func mappingEntry(axes []int) any {
	switch len(axes) {
	case 0:
		return -1
	case 1:
		return axes[0]
	default:
		return axes
	}
}

func localShape(c call, a *mesh.Attr) int {
	shape, id := c.arg(2, "shape").shape(), or(c.arg(3, "id"), input.int, a.Mesh().ID(0))
	c.check(shape.Check())
	position := slices.Index(a.Mesh().IDs(), id)
	if position < 0 {
		c.fail("device %d is not in mesh %v", id, a.Mesh())
	}
	if len(shape) != len(a.Splits()) {
		c.fail("the dist-attr %v has %d axes, but the shape is %v", a, len(a.Splits()), shape)
	}
	return c.push(a.Block(shape, position).Shape)
}
