package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
)

// As with grad, a derivative here is that of a function's first result, a tree. Its further results are passed on.

func jvp(c call) int {
	f := c.arg(1, "f").callable()
	primals, tangents := c.state(c.arg(2, "primals").arguments()...), c.state(c.arg(3, "tangents").arguments()...)
	c.checkAlike(tangents, primals, "the tangents must be like the primals")
	var out forest
	lifted := c.liftDifferentiable(f, primals, &out)
	results, dy, err := c.client.JVP(c.context(), lifted, primals.arrays, tangents.arrays)
	c.check(err)
	return pushAll(c, slices.Insert(c.with(out, results), 1, c.with(out, dy)[0]), nil)
}

// arguments takes a list of a function's arguments.
func (in input) arguments() []lua.LValue {
	if !in.given() {
		in.wrong("a list of arguments")
	}
	return items(in, input.anything)
}

// liftDifferentiable is lift for a function whose first result must hold tensors.
func (c call) liftDifferentiable(f lua.LValue, in forest, out *forest) client.Func {
	return func(arrays []*client.Array) ([]*client.Array, error) {
		*out = c.withTensorsFirst(c.invoke(f, c.with(in, arrays)...))
		return out.arrays, nil
	}
}

// withTensorsFirst gathers the results of a function that is being differentiated.
func (c call) withTensorsFirst(results []lua.LValue) forest {
	first := c.gather(nth(results, 0))
	if len(first.arrays) == 0 || len(first.otherLeaves()) > 0 {
		input{c, "the function's first result", nth(results, 0)}.wrong("a tensor or a tree of them")
	}
	return c.gather(results...)
}

func vjp(c call) int {
	f, primals := c.arg(1, "f").callable(), c.state(c.from(2)...)
	var out forest
	results, pull, err := c.client.VJP(c.context(), c.liftDifferentiable(f, primals, &out), primals.arrays...)
	c.check(err)
	inputs, output := primals.withoutValues(), forest{trees: out.withoutValues().trees[:1]}
	pullback := c.function(c.name, func(c call) int {
		dy := c.state(c.from(1)...)
		c.checkAlike(dy, output, "the cotangent must be like the function's first result")
		dx, err := pull(c.context(), dy.arrays...)
		return c.deliver(inputs, dx, err)
	}, inputs.objects()...)
	return pushAll(c, slices.Insert(c.with(out, results), 1, lua.LValue(pullback)), nil)
}

func jacobian(c call) int { return c.push(c.jacobianOf(c.arg(1, "f").callable())) }

func hessian(c call) int { return c.push(c.jacobianOf(c.jacobianOf(c.arg(1, "f").callable()))) }

// jacobianOf returns a function whose result is like f's first, with a tree like the first argument for each tensor.
func (c call) jacobianOf(f lua.LValue) lua.LValue {
	return c.function(c.name, func(c call) int {
		params, rest := c.parameters(), c.from(2)
		var out forest
		traced := func(arrays []*client.Array) (outputs, further []*client.Array, err error) {
			out = c.withTensorsFirst(c.invoke(f, append(c.with(params, arrays), rest...)...))
			outputs = out.arraysByTree()[0]
			return outputs, out.arrays[len(outputs):], nil
		}
		blocks, further, err := c.client.Jacobian(c.context(), traced, params.arrays...)
		c.check(err)
		rows := list.Map(blocks, func(row []*client.Array) lua.LValue { return c.with(params, row)[0] })
		whole := out.trees[0].rebuild(c.LState, func(i int, _ lua.LValue) lua.LValue { return rows[i] })
		return pushAll(c, slices.Insert(c.with(forest{trees: out.trees[1:]}, further), 0, whole), nil)
	}, f)
}
