package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
)

func (m *Module) openControl() {
	m.define(functions{"cond": cond, "while_loop": whileLoop, "scan": scan})
}

// state gathers values that control flow passes on. Their numbers and booleans become tensors,
// since they may differ from one turn or branch to another.
func (c call) state(values ...lua.LValue) forest {
	return c.gather(list.Map(values, func(v lua.LValue) lua.LValue {
		return c.flatten(v).rebuild(c.LState, func(_ int, leaf lua.LValue) lua.LValue { return c.tensorOrSelf(leaf) })
	})...)
}

// counters returns the numbers in a state, by their places among its tensors.
func (c call) counters(state lua.LValue) client.Counters {
	counters, place := client.Counters{}, 0
	for _, leaf := range c.flatten(state).leaves {
		if n, ok := leaf.(lua.LNumber); ok {
			counters[place] = float64(n)
		}
		_, isTensor := is[*client.Array](leaf)
		if isTensor || leaf.Type() == lua.LTNumber || leaf.Type() == lua.LTBool {
			place++
		}
	}
	return counters
}

// checkAlike fails unless two forests differ only in their tensors.
func (c call) checkAlike(got, like forest, problem string) {
	if len(got.trees) != len(like.trees) {
		c.fail("%s: %d values against %d", problem, len(got.trees), len(like.trees))
	}
	for i, t := range got.trees {
		if difference := t.difference(like.trees[i]); difference != "" {
			c.fail("%s: %s", problem, difference)
		}
		for k, leaf := range t.leaves {
			if other := like.trees[i].leaves[k]; !sameLeaf(leaf, other) {
				c.fail("%s: %s against %s", problem, c.describe(leaf), c.describe(other))
			}
		}
	}
}

// firstTwo pads results with nil.
func firstTwo(values []lua.LValue) (first, second lua.LValue) {
	values = append(values, lua.LNil, lua.LNil)
	return values[0], values[1]
}

func cond(c call) int {
	predicate := as[*client.Array](input{c, "the condition", c.tensorOrSelf(c.Get(1))})
	in := c.gather(c.from(4)...)
	var out *forest
	branch := func(f lua.LValue) client.Func {
		return func(arrays []*client.Array) ([]*client.Array, error) {
			own := c.state(c.invoke(f, c.with(in, arrays)...)...)
			if out == nil {
				out = &own
			}
			c.checkAlike(own, *out, "the second branch must return what the first does")
			return own.arrays, nil
		}
	}
	results, err := c.client.Cond(c.context(), predicate, branch(c.arg(2, "f").callable()), branch(c.arg(3, "g").callable()), in.arrays...)
	c.check(err)
	return c.deliver(*out, results, nil)
}

func whileLoop(c call) int {
	test, body, state := c.arg(1, "cond").callable(), c.arg(2, "body").callable(), c.state(c.Get(3))
	results, err := c.client.While(c.context(), func(arrays []*client.Array) ([]*client.Array, error) {
		going, _ := firstTwo(c.invokeForAll("iterations", test, c.with(state, arrays)...))
		return []*client.Array{as[*client.Array](input{c, "the result of cond (such as i:lt(10))", going})}, nil
	}, func(arrays []*client.Array) ([]*client.Array, error) {
		value, _ := firstTwo(c.invokeForAll("iterations", body, c.with(state, arrays)...))
		next := c.state(value)
		c.checkAlike(next, state, "the body must return a state like the one it is given")
		return next.arrays, nil
	}, state.arrays, c.counters(c.Get(3)))
	return c.deliver(state, results, err)
}

func scan(c call) int {
	f, carry, xs := c.arg(1, "f").callable(), c.state(c.Get(2)), c.gather(c.Get(3))
	option := c.arg(4, "options").options("length", "reverse")
	o := client.ScanOptions{Length: or(option("length"), input.int, -1), Reverse: option("reverse").flag()}
	o.Counters = c.counters(c.Get(2))
	if option("length").given() && o.Length < 0 {
		option("length").wrong("at least 0")
	}
	if t := xs.trees[0]; c.Get(3) != lua.LNil && len(t.leaves) != len(xs.arrays) {
		c.fail("xs must be nil, a tensor or a tree of tensors; tl.tensor makes one of a list of numbers")
	}
	both := forest{trees: slices.Concat(carry.trees, xs.trees)}
	var out forest
	results, err := c.client.Scan(c.context(), func(arrays []*client.Array) ([]*client.Array, error) {
		out = c.state(firstTwo(c.invokeForAll("iterations", f, c.with(both, arrays)...)))
		c.checkAlike(forest{trees: out.trees[:1]}, carry, "the function must return a carry like the one it is given")
		return out.arrays, nil
	}, carry.arrays, xs.arrays, o)
	return c.deliver(out, results, err)
}
