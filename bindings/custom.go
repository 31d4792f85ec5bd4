package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
)

// customOp is a custom op as Lua sees it.
type customOp struct {
	*client.CustomOp
	self lua.LValue
	// results is the structure of what a Lua forward function last returned.
	results *forest
}

func (o *customOp) String() string { return "op " + o.Name() }

func (m *Module) openCustomOps() {
	m.define(functions{
		"op": func(c call) int {
			if o := c.custom(c.arg(1, "name").text()); o != nil {
				return c.push(o.self)
			}
			c.recorder.GiveUp("it asks for an op that is not defined yet")
			return c.push(nil)
		},
		"define_op": func(c call) int {
			name, option := c.arg(1, "name").text(), c.arg(2, "the definition").options("forward", "grad", "spmd")
			forward, gradient := or(option("forward"), input.callable, nil), or(option("grad"), input.callable, nil)
			rule := or(option("spmd"), input.rule, nil)
			_, err := c.client.DeclareOp(name)
			c.check(err)
			o := c.custom(name)
			c.setForward(o, forward)
			c.setGradient(o, gradient)
			o.SetRule(rule)
			return c.push(o.self)
		},
	})
	setter := func(set func(c call, o *customOp)) func(call, *customOp) int {
		return func(c call, o *customOp) int {
			set(c, o)
			return c.push(o.self)
		}
	}
	defineClass(m, "custom op", methods[*customOp]{
		"name":          func(c call, o *customOp) int { return c.push(o.Name()) },
		"spmd_rule":     func(c call, o *customOp) int { return c.push(o.Rule()) },
		"set_spmd_rule": setter(func(c call, o *customOp) { o.SetRule(or(c.arg(2, "rule"), input.rule, nil)) }),
		"set_forward":   setter(func(c call, o *customOp) { c.setForward(o, or(c.arg(2, "forward"), input.callable, nil)) }),
		"set_grad":      setter(func(c call, o *customOp) { c.setGradient(o, or(c.arg(2, "grad"), input.callable, nil)) }),
		"__call": func(c call, o *customOp) int {
			results, err := c.client.Call(c.context(), o.Name(), list.Map(c.from(2), c.toGo)...)
			if o.results == nil {
				return pushAll(c, results, err)
			}
			return c.deliver(*o.results, results, err)
		},
	})
}

// custom returns the op with a name, whether Lua or the host defined it, or nil.
func (m *Module) custom(name string) *customOp {
	if defined := m.client.Op(name); defined != nil && m.customs[name] == nil {
		o := &customOp{CustomOp: defined}
		o.self, m.customs[name] = m.toLua(o), o
	}
	return m.customs[name]
}

// current returns a call on the thread that is running now. A callback runs long after the call that
// set it has returned.
func (m *Module) current(name string) call { return call{m, m.thread, name} }

func (m *Module) setForward(o *customOp, f lua.LValue) {
	m.keep("the forward function of "+o.Name(), f)
	if o.results = nil; f == nil {
		o.SetForward(nil)
		return
	}
	o.SetForward(func(args []any) ([]*client.Array, error) {
		results := m.current(o.Name()).gather(m.invokeKept(f, list.Map(args, m.toLua)...)...)
		o.results = &results
		return results.arrays, nil
	})
}

// setGradient hands f the one result and its gradient or, if there are several, a list of each.
func (m *Module) setGradient(o *customOp, f lua.LValue) {
	m.keep("the gradient of "+o.Name(), f)
	if f == nil {
		o.SetGradient(nil)
		return
	}
	o.SetGradient(func(dy, results []*client.Array, args []any) (gradients []*client.Array, err error) {
		c, given := m.current(o.Name()), list.Map(args, m.toLua)
		first := []lua.LValue{m.toLua(dy), m.toLua(results)}
		if len(results) == 1 {
			first = []lua.LValue{m.toLua(dy[0]), m.toLua(results[0])}
		}
		returned := append(m.invokeKept(f, slices.Concat(first, given)...), slices.Repeat([]lua.LValue{lua.LNil}, len(args))...)
		for i, arg := range given {
			count, own := len(c.gather(arg).arrays), c.gather(returned[i]).arrays
			if returned[i] == lua.LNil {
				own = make([]*client.Array, count)
			} else if len(own) != count || count == 0 {
				c.fail("grad must return nil for argument %d, or a gradient for each of its %d tensors; got %s", i, count, c.describe(returned[i]))
			}
			gradients = append(gradients, own...)
		}
		return gradients, nil
	})
}
