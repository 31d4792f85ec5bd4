package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/runtime/client"
)

func (m *Module) openTransforms() {
	m.define(functions{
		"jit":            jit,
		"grad":           func(c call) int { return c.gradient(false) },
		"value_and_grad": func(c call) int { return c.gradient(true) },
		"vmap":           vmap,
		"jvp":            jvp,
		"vjp":            vjp,
		"jacobian":       jacobian,
		"hessian":        hessian,
		"checkpoint":     checkpoint,
		"trace":          trace,
		"simulate":       simulate,
		"measure":        measure,
	})
}

// A transform takes a Lua function of trees, where the client takes a Go function of a list of arrays. So each one
// gathers its arguments into a forest, lifts the function, and delivers the client's results as trees again.

// lift makes a traceable function of a Lua one, which is given values like in. It leaves the
// structure of its results in out.
func (c call) lift(f lua.LValue, in forest, out *forest) client.Func {
	return func(arrays []*client.Array) ([]*client.Array, error) {
		*out = c.gather(c.invoke(f, c.with(in, arrays)...)...)
		return out.arrays, nil
	}
}

// deliver pushes values like out, with the given tensors, after raising any error.
func (c call) deliver(out forest, results []*client.Array, err error) int {
	c.check(err)
	return pushAll(c, c.with(out, results), nil)
}

// gradient returns a function that gives the gradient of f by its first argument, after the value
// if that is wanted, and before f's further results.
func (c call) gradient(withValue bool) int {
	f := c.arg(1, "f").callable()
	return c.push(c.function(c.name, func(c call) int {
		params, rest := c.parameters(), c.from(2)
		var out forest
		loss := func(arrays []*client.Array) ([]*client.Array, error) {
			values := c.invoke(f, append(c.with(params, arrays), rest...)...)
			input{c, "the function's first result", nth(values, 0)}.array()
			out = c.gather(values...)
			return out.arrays, nil
		}
		results, gradients, err := c.client.Grad(c.context(), loss, params.arrays...)
		c.check(err)
		values := slices.Insert(c.with(out, results), 1, c.with(params, gradients)...)
		if !withValue {
			values = values[1:]
		}
		return pushAll(c, values, nil)
	}, f))
}

// parameters gathers the first argument, by which a gradient is taken.
func (c call) parameters() forest {
	params := c.gather(c.tensorOrSelf(c.Get(1)))
	t := params.trees[0]
	for i, leaf := range t.leaves {
		if !isTensor(leaf) {
			c.fail("the first argument must be a tensor or a tree of them, but has %s at %q",
				c.describe(leaf), t.paths()[i])
		}
	}
	return params
}

// tensorOrSelf makes a 0-d tensor of a number or a boolean, on the device of the call's first tensor.
func (c call) tensorOrSelf(v lua.LValue) lua.LValue {
	if v.Type() != lua.LTNumber && v.Type() != lua.LTBool {
		return v
	}
	scalar := c.callOp("tensor", c.toGo(v))
	if !scalar.Concrete() {
		return c.toLua(scalar)
	}
	if others := c.gather(c.from(1)...).arrays; len(others) > 0 {
		first := others[0]
		if first.Concrete() && first.Attr() == nil && first.Device() != scalar.Device() {
			scalar = c.callOp("to", scalar, first.Device())
		}
	}
	return c.toLua(scalar)
}

func checkpoint(c call) int {
	f := c.arg(1, "f").callable()
	keep := or(c.arg(2, "options").option("keep"), input.callable, lua.LNil)
	return c.push(c.function(c.name, func(c call) int {
		asked := 0
		keeps := func(name string) bool {
			asked++
			if keep == lua.LNil {
				return false
			}
			answers := c.invoke(keep, lua.LString(name), lua.LNumber(asked))
			return luavm.IsTrueAnswer(c.thread, nth(answers, 0))
		}
		var out forest
		in := c.gather(c.from(1)...)
		results, err := c.client.Checkpoint(c.context(), c.lift(f, in, &out), keeps, in.arrays...)
		return c.deliver(out, results, err)
	}, f, keep))
}
