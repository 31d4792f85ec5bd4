package bindings

import (
	"errors"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
)

// customOp is a custom op as Lua sees it. The client holds its definition.
type customOp struct {
	name string
	// self is the one userdata that stands for it.
	self lua.LValue
	// results is the structure of what a Lua forward function last returned, or nil.
	results *forest
}

func (o *customOp) String() string { return "op " + o.name }

func (m *Module) openCustomOps() {
	m.define(functions{"op": findOp, "define_op": defineOp})
	// setter makes a method that replaces one part of the definition by its argument.
	setter := func(name string, set func(o *customOp, def *client.Op, part input)) func(call, *customOp) int {
		return func(c call, o *customOp) int {
			def, _ := c.client.LookupOp(o.name)
			set(o, &def, c.arg(2, name))
			return c.result(o.self, c.client.DefineOp(o.name, def))
		}
	}
	defineClass(m, "custom op", methods[*customOp]{
		"name": func(c call, o *customOp) int { return c.push(o.name) },
		"spmd_rule": func(c call, o *customOp) int {
			def, _ := c.client.LookupOp(o.name)
			return c.push(def.Rule)
		},
		"set_forward":   setter("forward", (*customOp).setForward),
		"set_grad":      setter("grad", (*customOp).setGradient),
		"set_spmd_rule": setter("rule", (*customOp).setRule),
		"set_cost":      setter("cost", (*customOp).setCost),
		"__call":        callCustomOp,
	})
}

func findOp(c call) int {
	if o := c.custom(c.arg(1, "name").text()); o != nil {
		return c.push(o.self)
	}
	c.recorder.GiveUp("it asks for an op that is not defined yet")
	return c.push(nil)
}

// custom returns the op with a name, whether Lua or the host defined it, or nil.
func (m *Module) custom(name string) *customOp {
	if _, defined := m.client.LookupOp(name); defined && m.customs[name] == nil {
		o := &customOp{name: name}
		o.self = m.toLua(o)
		m.customs[name] = o
	}
	return m.customs[name]
}

func defineOp(c call) int {
	name := c.arg(1, "name").text()
	option := c.arg(2, "the definition").options("forward", "grad", "spmd", "cost")
	// All the parts are checked first, so that a mistake leaves any earlier op of the name as it is.
	or(option("forward"), input.callable, nil)
	or(option("grad"), input.callable, nil)
	or(option("cost"), input.callable, nil)
	or(option("spmd"), input.rule, nil)
	def := client.Op{Forward: noForward}
	c.check(c.client.DefineOp(name, def))

	o := c.custom(name)
	o.setRule(&def, option("spmd"))
	o.setForward(&def, option("forward"))
	o.setGradient(&def, option("grad"))
	o.setCost(&def, option("cost"))
	return c.result(o.self, c.client.DefineOp(name, def))
}

func noForward([]any) ([]*client.Array, error) {
	return nil, errors.New("the op has no forward function yet")
}

func callCustomOp(c call, o *customOp) int {
	results, err := c.client.Call(c.context(), o.name, c.goArgs(2)...)
	if o.results == nil {
		return pushAll(c, results, err)
	}
	return c.deliver(*o.results, results, err)
}

func (o *customOp) setRule(def *client.Op, part input) {
	def.Rule = or(part, input.rule, nil)
	part.c.keep("the rule of "+o.name, part.value)
}

func (o *customOp) setForward(def *client.Op, part input) {
	m, f := part.c.Module, or(part, input.callable, nil)
	m.keep("the forward function of "+o.name, f)
	def.Forward, o.results = noForward, nil
	if f == nil {
		return
	}
	def.Forward = func(args []any) ([]*client.Array, error) {
		results := m.current(o.name).gather(m.invokeKept(f, list.Map(args, m.toLua)...)...)
		o.results = &results
		return results.arrays, nil
	}
}

func (o *customOp) setCost(def *client.Op, part input) {
	m, f := part.c.Module, or(part, input.callable, nil)
	m.keep("the cost of "+o.name, f)
	def.Cost = nil
	if f == nil {
		return
	}
	def.Cost = func(args []any) (client.OpCost, error) {
		answer := nth(m.invokeKept(f, list.Map(args, m.toLua)...), 0)
		stated := input{m.current(o.name), "the result of its cost", answer}
		if !stated.given() {
			stated.wrong("a table such as { flops = 1e9 }")
		}
		option := stated.options("flops", "bytes", "vector")
		return client.OpCost{
			Flops:  or(option("flops"), input.number, 0),
			Bytes:  or(option("bytes"), input.number, 0),
			Vector: option("vector").flag(),
		}, nil
	}
}

// setGradient hands the function the one result and its gradient or, if there are several, a list of each.
func (o *customOp) setGradient(def *client.Op, part input) {
	m, f := part.c.Module, or(part, input.callable, nil)
	m.keep("the gradient of "+o.name, f)
	def.Gradient = nil
	if f == nil {
		return
	}
	oneOrList := func(arrays []*client.Array) lua.LValue {
		if len(arrays) == 1 {
			return m.toLua(arrays[0])
		}
		return m.toLua(arrays)
	}
	def.Gradient = func(dy, results []*client.Array, args []any) ([]*client.Array, error) {
		given := list.Map(args, m.toLua)
		returned := m.invokeKept(f, append([]lua.LValue{oneOrList(dy), oneOrList(results)}, given...)...)
		return m.current(o.name).gradientsOf(given, returned), nil
	}
}

// gradientsOf returns a gradient, or nil, for each tensor among an op's arguments, from a value for each argument.
func (c call) gradientsOf(args, returned []lua.LValue) (gradients []*client.Array) {
	for i, arg := range args {
		count, gradient := len(c.gather(arg).arrays), nth(returned, i)
		own := c.gather(gradient).arrays
		if gradient == lua.LNil {
			own = make([]*client.Array, count)
		} else if len(own) != count || count == 0 {
			c.fail("grad must return nil for argument %d, or a gradient for each of its %d tensors; got %s",
				i, count, c.describe(gradient))
		}
		gradients = append(gradients, own...)
	}
	return gradients
}
