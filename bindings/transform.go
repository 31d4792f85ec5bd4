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
		"checkpoint":     checkpoint,
		"trace": func(c call) int {
			traced, in := &computation{}, c.gather(c.from(2)...)
			comp, err := c.client.Trace(c.rehearse(c.arg(1, "f").callable(), in, &traced.results), in.arrays...)
			traced.fixed, traced.results = in.otherLeaves(), traced.results.withoutValues()
			traced.Computation, traced.names = comp, client.Names{Parameters: in.arrayPaths(), Results: traced.results.arrayPaths()}
			return c.result(traced, err)
		},
		"simulate": simulate,
		"measure":  measure,
	})
}

func checkpoint(c call) int {
	f, keep := c.arg(1, "f").callable(), or(c.arg(2, "options").options("keep")("keep"), input.callable, nil)
	return c.push(c.function(c.name, func(c call) int {
		var out forest
		in, count := c.gather(c.from(1)...), 0
		results, err := c.client.Checkpoint(c.context(), c.lift(f, in, &out), func(name string) bool {
			count++
			isYes := func(answer lua.LValue) bool { return luavm.IsTrueAnswer(c.thread, answer) }
			return keep != nil && slices.ContainsFunc(c.invoke(keep, lua.LString(name), lua.LNumber(count)), isYes)
		}, in.arrays...)
		return c.deliver(out, results, err)
	}, f, c.Get(2)))
}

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
		params, rest := c.gather(c.tensorOrSelf(c.Get(1))), c.from(2)
		if t := params.trees[0]; len(t.leaves) != len(params.arrays) {
			i := slices.IndexFunc(t.leaves, func(v lua.LValue) bool { _, ok := is[*client.Array](v); return !ok })
			c.fail("the first argument must be a tensor or a tree of them, but has %s at %q", c.describe(t.leaves[i]), t.paths()[i])
		}
		var out forest
		results, gradients, err := c.client.Grad(c.context(), func(arrays []*client.Array) ([]*client.Array, error) {
			values := c.invoke(f, append(c.with(params, arrays), rest...)...)
			as[*client.Array](input{c, "the function's first result", append(values, lua.LNil)[0]})
			out = c.gather(values...)
			return out.arrays, nil
		}, params.arrays...)
		c.check(err)
		values := slices.Insert(c.with(out, results), 1, c.with(params, gradients)...)
		if !withValue {
			values = values[1:]
		}
		return pushAll(c, values, nil)
	}, f))
}

// tensorOrSelf makes a 0-d tensor of a number or a boolean, on the device of the call's first tensor.
func (c call) tensorOrSelf(v lua.LValue) lua.LValue {
	if v.Type() != lua.LTNumber && v.Type() != lua.LTBool {
		return v
	}
	made, err := c.client.Call(c.context(), "tensor", c.toGo(v))
	if c.check(err); !made[0].Concrete() {
		return c.toLua(made[0])
	}
	if others := c.gather(c.from(1)...).arrays; len(others) > 0 && others[0].Concrete() && others[0].Attr() == nil && others[0].Device() != made[0].Device() {
		made, err = c.client.Call(c.context(), "to", made[0], others[0].Device())
		c.check(err)
	}
	return c.toLua(made[0])
}
