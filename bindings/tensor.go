package bindings

import (
	"reflect"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/reference"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// operators maps each arithmetic metamethod to its op.
var operators = map[string]string{"__add": "add", "__sub": "sub", "__mul": "mul", "__div": "true_div", "__mod": "mod", "__pow": "pow", "__unm": "neg"}

func (m *Module) openTensors() {
	refuse := func(advice string) func(call, *client.Array) int {
		return func(c call, _ *client.Array) int { return c.fail("%s", advice) }
	}
	table := defineClass(m, "tensor", methods[*client.Array]{
		"shape":  func(c call, a *client.Array) int { return c.push(a.Type().Shape) },
		"dtype":  func(c call, a *client.Array) int { return c.push(a.Type().DType.String()) },
		"rank":   func(c call, a *client.Array) int { return c.push(a.Type().Rank()) },
		"layout": func(c call, a *client.Array) int { return c.push(a.Layout()) },
		"size":   size, "device": deviceOf, "item": item,

		"totable": func(c call, a *client.Array) int { return c.push(c.nested(c.fetch(a))) },
		"bytes": func(c call, a *client.Array) int {
			data := tensor.Data[byte](c.fetch(a))
			c.machine.ReserveString(c.LState, int64(len(data)))
			return c.push(lua.LString(data))
		},
		"dist_attr": func(c call, a *client.Array) int { return c.push(a.Attr()) },
		"shards":    func(c call, a *client.Array) int { return c.result(c.client.Shards(a)) },
		"storage": func(c call, a *client.Array) int {
			x, err := c.client.Storage(c.context(), a)
			c.check(err)
			return c.push(c.nested(x))
		},
		"__tostring": show,
		"__lt":       refuse("< and > cannot compare tensors; use x:lt(y) or x:gt(y), and :item() for a Lua boolean"),
		"__le":       refuse("<= and >= cannot compare tensors; use x:le(y) or x:ge(y), and :item() for a Lua boolean"),
		"__len":      refuse("# has no meaning for a tensor; use x:size(0) or x:size()"),
	})
	m.tensors = m.classes[reflect.TypeFor[*client.Array]()]
	m.openConditions()
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		f := m.function(name, func(c call) int { return c.apply(def, c.GetTop()) })
		m.set(name, f)
		if reference.IsMethod(def) {
			table.RawSetString(name, f)
		}
	}
	for event, name := range operators {
		def, _ := op.Lookup(name)
		arity := strings.Count(def.Signature, ",") + 1
		m.tensors.RawSetString(event, m.function(name, func(c call) int { return c.apply(def, arity) }))
	}
	index, _ := op.Lookup("index")
	m.tensors.RawSetString("__index", m.function("", func(c call) int {
		if name, ok := c.Get(2).(lua.LString); ok {
			if table.RawGetString(string(name)) == lua.LNil {
				c.refuseForeign("a tensor", string(name))
			}
			return c.push(c.GetField(table, string(name)))
		}
		return c.apply(index, 2)
	}))
	m.tensors.RawSetString("__newindex", m.function("", func(c call) int {
		return c.fail("a tensor cannot be changed; update_slice, put_along and where make a new one")
	}))
	m.tensors.RawSetString("__unordered", lua.LString("<, <=, > and >= cannot compare a tensor; use x:lt(y) and its like, or x:item() for a number"))
	m.tensors.RawSetString("__concat", m.function("", func(c call) int {
		return c.fail(".. cannot join a tensor; use tostring(x) or x:item() for text, or tl.concat for tensors")
	}))
	m.define(functions{
		"abstract": abstract,
		"from_shards": func(c call) int {
			return c.result(c.client.FromShards(items(c.arg(1, "blocks"), as[*client.Array]), as[*mesh.Attr](c.arg(2, "attr"))))
		},
		"random.seed": func(c call) int { return pushAll[any](c, nil, c.client.Seed(int64(c.arg(1, "seed").int()))) },
		"random.state": func(c call) int {
			state, err := c.client.RandomState()
			c.check(err)
			return c.result(c.client.Put(state))
		},
		"random.set_state": func(c call) int {
			return pushAll[any](c, nil, c.client.SetRandomState(c.arg(1, "state").randomState()))
		},
	})
}

// apply calls an op on the first arguments.
func (c call) apply(def *op.Def, count int) int {
	args := make([]any, 0, 4) // On the stack, for most ops.
	for i := range count {
		args = append(args, c.toGo(c.Get(i+1)))
	}
	results, err := c.client.Call(c.context(), def.Name, args...)
	if def.List {
		return c.result(results, err)
	}
	if len(results) == 1 {
		c.checkCondition(def.Name, results[0])
	}
	return pushAll(c, results, err)
}

func (c call) fetch(a *client.Array) *tensor.Tensor {
	x, err := c.client.Fetch(c.context(), a)
	c.check(err)
	return x
}

func abstract(c call) int {
	t := tensor.Type{Shape: c.arg(1, "shape").shape(), DType: or(c.arg(2, "dtype"), input.dtype, tensor.F32)}
	return c.result(client.Abstract(t, or(c.arg(3, "attr"), as[*mesh.Attr], nil)))
}

func size(c call, a *client.Array) int {
	t, in := a.Type(), c.arg(2, "axis")
	if !in.given() {
		return c.push(t.Shape.Size())
	}
	axis := in.int()
	if axis < -t.Rank() || axis >= t.Rank() {
		c.fail("axis %d is out of range for %v", axis, t)
	}
	return c.push(t.Shape[(axis+t.Rank())%t.Rank()])
}

func deviceOf(c call, a *client.Array) int {
	if a.Device() == "" {
		return c.push(nil)
	}
	return c.push(a.Device())
}

func item(c call, a *client.Array) int {
	if a.Type().Shape.Size() != 1 {
		c.fail("%v has %d elements, not 1; use :totable()", a.Type(), a.Type().Shape.Size())
	}
	x := c.fetch(a)
	return c.push(c.nested(x.View(tensor.Type{DType: x.DType()}, 0)))
}

// nested returns the elements as nested lists or, for a 0-d tensor, the one element.
func (c call) nested(x *tensor.Tensor) lua.LValue {
	entries := 1
	for _, n := range x.Shape() {
		if entries *= max(n, 1); entries > maxEntries {
			c.fail("%v is too big for a table: the limit is %d entries", x.Type(), maxEntries)
		}
		if n == 0 {
			break
		}
	}
	const bytesPerEntry = 24
	c.check(c.client.Reserve(int64(entries) * bytesPerEntry))
	c.machine.Spend(c.LState, entries)
	element, taken := c.elementsOf(x), 0
	var build func(shape tensor.Shape) lua.LValue
	build = func(shape tensor.Shape) lua.LValue {
		if len(shape) > 0 {
			table := c.CreateTable(shape[0], 0)
			for i := range shape[0] {
				table.RawSetInt(i+1, build(shape[1:]))
			}
			return table
		}
		taken++
		return element(taken - 1)
	}
	return build(x.Shape())
}

// show puts the description after the values: on the same line if they take only one.
func show(c call, a *client.Array) int {
	if !a.Concrete() {
		return c.push(a.String())
	}
	values, separator := c.fetch(a).String(), "  "
	if strings.Contains(values, "\n") {
		separator = "\n"
	}
	return c.push(values + separator + "-- " + a.String())
}
