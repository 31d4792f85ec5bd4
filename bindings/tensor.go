package bindings

import (
	"reflect"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/reference"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// operators lists each arithmetic metamethod with its op.
var operators = []struct {
	event, op string
	operands  int
}{
	{"__add", "add", 2}, {"__sub", "sub", 2}, {"__mul", "mul", 2}, {"__div", "true_div", 2},
	{"__mod", "mod", 2}, {"__pow", "pow", 2}, {"__unm", "neg", 1},
}

// refusedOperators says what to write in place of each operator that a tensor lacks.
var refusedOperators = []struct{ event, name, advice string }{
	{"__lt", "tensor", "< and > cannot compare tensors; use x:lt(y) or x:gt(y), and :item() for a Lua boolean"},
	{"__le", "tensor", "<= and >= cannot compare tensors; use x:le(y) or x:ge(y), and :item() for a Lua boolean"},
	{"__len", "tensor", "# has no meaning for a tensor; use x:size(0) or x:size()"},
	{"__newindex", "", "a tensor cannot be changed; update_slice, put_along and where make a new one"},
	{"__concat", "", ".. cannot join a tensor; use tostring(x) or x:item() for text, or tl.concat for tensors"},
}

// unordered is the error of comparing a tensor with a number, for which Lua calls no metamethod.
const unordered = "<, <=, > and >= cannot compare a tensor; use x:lt(y) and its like, or x:item() for a number"

func (m *Module) openTensors() {
	tensorMethods := defineClass(m, "tensor", methods[*client.Array]{
		"shape":      func(c call, a *client.Array) int { return c.push(a.Type().Shape) },
		"dtype":      func(c call, a *client.Array) int { return c.push(a.Type().DType.String()) },
		"rank":       func(c call, a *client.Array) int { return c.push(a.Type().Rank()) },
		"layout":     func(c call, a *client.Array) int { return c.push(a.Layout()) },
		"dist_attr":  func(c call, a *client.Array) int { return c.push(a.Attr()) },
		"device":     func(c call, a *client.Array) int { return c.pushUnlessEmpty(a.Device()) },
		"shards":     func(c call, a *client.Array) int { return c.result(c.client.Shards(a)) },
		"totable":    func(c call, a *client.Array) int { return c.push(c.nested(c.fetch(a))) },
		"size":       size,
		"item":       item,
		"bytes":      bytesOf,
		"storage":    storage,
		"__tostring": show,
	})
	m.tensors = m.classes[reflect.TypeFor[*client.Array]()]
	m.openConditions()
	m.openOps(tensorMethods)
	m.openOperators(tensorMethods)
	m.define(functions{
		"abstract":         abstract,
		"from_shards":      fromShards,
		"random.seed":      func(c call) int { return c.done(c.client.Seed(int64(c.arg(1, "seed").int()))) },
		"random.set_state": setRandomState,
		"random.state":     randomState,
	})
}

// openOps makes each op of the table a function of tl and, if it takes a tensor first, a method.
func (m *Module) openOps(tensorMethods *lua.LTable) {
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		f := m.function(name, func(c call) int { return c.apply(def, c.GetTop()) })
		m.set(name, f)
		if reference.IsMethod(def) {
			tensorMethods.RawSetString(name, f)
		}
	}
}

func (m *Module) openOperators(tensorMethods *lua.LTable) {
	for _, operator := range operators {
		def, _ := op.Lookup(operator.op)
		apply := func(c call) int { return c.apply(def, operator.operands) }
		m.tensors.RawSetString(operator.event, m.function(operator.op, apply))
	}
	for _, operator := range refusedOperators {
		m.tensors.RawSetString(operator.event, m.function(operator.name, refusal(operator.advice)))
	}
	m.tensors.RawSetString("__unordered", lua.LString(unordered))

	index, _ := op.Lookup("index")
	m.tensors.RawSetString("__index", m.function("", func(c call) int {
		name, isMethod := c.Get(2).(lua.LString)
		if !isMethod {
			return c.apply(index, 2)
		}
		if tensorMethods.RawGetString(string(name)) == lua.LNil {
			c.refuseForeign("a tensor", string(name))
		}
		return c.push(c.GetField(tensorMethods, string(name)))
	}))
}

// apply calls an op on the first arguments.
func (c call) apply(def *op.Def, count int) int {
	args := make([]any, 0, 4) // On the stack, for most ops.
	for i := range count {
		args = append(args, c.toGo(c.Get(i+1)))
	}
	results, err := c.callBuiltin(def.Name, args)
	if def.List {
		return c.result(results, err)
	}
	if len(results) == 1 {
		c.checkCondition(def.Name, results[0])
	}
	return pushAll(c, results, err)
}

// callBuiltin applies an op of the table, even if a custom op has its name.
func (c call) callBuiltin(name string, args []any) ([]*client.Array, error) {
	if _, isTaken := c.client.LookupOp(name); isTaken {
		name = op.Prefix + name
	}
	return c.client.Call(c.context(), name, args...)
}

// callOp returns the first result of an op.
func (c call) callOp(name string, args ...any) *client.Array {
	results, err := c.callBuiltin(name, args)
	c.check(err)
	return results[0]
}

func (c call) fetch(a *client.Array) *tensor.Tensor {
	x, err := c.client.Fetch(c.context(), a)
	c.check(err)
	return x
}

// pushUnlessEmpty pushes a name, or nil for "".
func (c call) pushUnlessEmpty(name string) int {
	if name == "" {
		return c.push(nil)
	}
	return c.push(name)
}

// tensorType reads a shape, and then a dtype that may be left out.
func (c call) tensorType(position int) tensor.Type {
	shape := c.arg(position, "shape").shape()
	return tensor.Type{Shape: shape, DType: or(c.arg(position+1, "dtype"), input.dtype, tensor.F32)}
}

func abstract(c call) int {
	return c.result(client.Abstract(c.tensorType(1), or(c.arg(3, "attr"), input.attr, nil)))
}

func fromShards(c call) int {
	return c.result(c.client.FromShards(items(c.arg(1, "blocks"), input.array), c.arg(2, "attr").attr()))
}

func randomState(c call) int {
	state, err := c.client.RandomState()
	c.check(err)
	return c.result(c.client.Put(state))
}

func setRandomState(c call) int {
	return c.done(c.client.SetRandomState(c.arg(1, "state").randomState()))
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

// sameShape is the helper that compares the shapes of two tensors, without making a table of each.
func sameShape(c call) int {
	x, y := c.arg(1, "x").array(), c.arg(2, "y").array()
	return c.push(slices.Equal(x.Type().Shape, y.Type().Shape))
}

func item(c call, a *client.Array) int {
	if count := a.Type().Shape.Size(); count != 1 {
		c.fail("%v has %d elements, not 1; use :totable()", a.Type(), count)
	}
	x := c.fetch(a)
	scalar := x.View(tensor.Type{DType: x.DType()}, 0)
	return c.push(c.nested(scalar))
}

func bytesOf(c call, a *client.Array) int {
	data := tensor.Data[byte](c.fetch(a))
	c.machine.ReserveString(c.LState, int64(len(data)))
	return c.push(lua.LString(data))
}

func storage(c call, a *client.Array) int {
	x, err := c.client.Storage(c.context(), a)
	c.check(err)
	return c.push(c.nested(x))
}

// nested returns the elements as nested lists or, for a 0-d tensor, the one element.
func (c call) nested(x *tensor.Tensor) lua.LValue {
	c.reserveLists(x.Type())
	element, taken := c.elementsOf(x), 0
	var build func(shape tensor.Shape) lua.LValue
	build = func(shape tensor.Shape) lua.LValue {
		c.machine.Spend(c.LState, 1) // A large tensor takes seconds, and the call may be cancelled meanwhile.
		if len(shape) == 0 {
			taken++
			return element(taken - 1)
		}
		table := c.CreateTable(shape[0], 0)
		for i := range shape[0] {
			table.RawSetInt(i+1, build(shape[1:]))
		}
		return table
	}
	return build(x.Shape())
}

// reserveLists fails unless the elements of a tensor fit in tables. For the shape [3,0,5] those are 3 empty lists.
func (c call) reserveLists(t tensor.Type) {
	entries := 1
	for _, size := range t.Shape {
		if size == 0 {
			break
		}
		entries *= size
		if entries > maxEntries {
			c.fail("%v is too big for a table: the limit is %d entries", t, maxEntries)
		}
	}
	const bytesPerEntry = 24
	c.check(c.client.Reserve(int64(entries) * bytesPerEntry))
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
