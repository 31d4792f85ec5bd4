package bindings

import (
	"cmp"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
)

func (m *Module) openControl() {
	m.define(functions{"cond": cond, "while_loop": whileLoop, "scan": scan})
}

func cond(c call) int {
	predicate := input{c, "the condition", c.tensorOrSelf(c.Get(1))}.array()
	in := c.gather(c.from(4)...)
	var first *forest // What the branch that is traced first returns.
	branch := func(f input) client.Func {
		f.callable()
		return func(arrays []*client.Array) ([]*client.Array, error) {
			out := c.state(c.invokeBranch(f.value, c.with(in, arrays)...)...)
			first = cmp.Or(first, &out)
			c.checkAlike(out, *first, "the second branch must return what the first does")
			return out.arrays, nil
		}
	}
	then, otherwise := branch(c.arg(2, "f")), branch(c.arg(3, "g"))
	results, err := c.client.Cond(c.context(), predicate, then, otherwise, in.arrays...)
	c.check(err)
	return c.deliver(*first, results, nil)
}

func whileLoop(c call) int {
	test, body := c.arg(1, "cond").callable(), c.arg(2, "body").callable()
	state := c.initialState(c.Get(3))
	goesOn := func(arrays []*client.Array) ([]*client.Array, error) {
		answer := nth(c.invokeForAll("iterations", test, c.with(state, arrays)...), 0)
		return []*client.Array{input{c, "the result of cond (such as i:lt(10))", answer}.array()}, nil
	}
	step := func(arrays []*client.Array) ([]*client.Array, error) {
		next := c.state(nth(c.invokeForAll("iterations", body, c.with(state, arrays)...), 0))
		c.checkAlike(next, state, "the body must return a state like the one it is given")
		return next.arrays, nil
	}
	results, err := c.client.While(c.context(), goesOn, step, state.arrays...)
	return c.deliver(state, results, err)
}

func scan(c call) int {
	f, carry, xs := c.arg(1, "f").callable(), c.initialState(c.Get(2)), c.gather(c.Get(3))
	if len(xs.otherLeaves()) > 0 {
		c.fail("xs must be nil, a tensor or a tree of tensors; tl.tensor makes one of a list of numbers")
	}
	options := c.scanOptions(xs.arrays)
	var out forest
	step := func(arrays []*client.Array) ([]*client.Array, error) {
		carryAndX := c.with(forest{trees: slices.Concat(carry.trees, xs.trees)}, arrays)
		results := c.invokeForAll("iterations", f, carryAndX...)
		out = c.state(nth(results, 0), nth(results, 1))
		c.checkAlike(forest{trees: out.trees[:1]}, carry, "the function must return a carry like the one it is given")
		return out.arrays, nil
	}
	results, err := c.client.Scan(c.context(), step, carry.arrays, xs.arrays, options)
	return c.deliver(out, results, err)
}

func (c call) scanOptions(xs []*client.Array) client.ScanOptions {
	option := c.arg(4, "options").options("length", "reverse")
	length := option("length")
	o := client.ScanOptions{Length: or(length, input.int, 0), Reverse: option("reverse").flag()}
	hasRows := len(xs) > 0 && xs[0].Type().Rank() > 0 && xs[0].Type().Shape[0] > 0
	switch {
	case o.Length < 0:
		length.wrong("at least 0")
	case !length.given() && len(xs) == 0:
		c.fail("give xs with a first axis, or the option length; got []")
	case length.given() && o.Length == 0 && hasRows: // The client would take it as left out.
		c.fail("the length is 0, but xs has %v", xs[0].Type())
	}
	return o
}

// state gathers values that control flow passes on. Their numbers and booleans become tensors,
// since they may differ from one iteration or branch to another.
func (c call) state(values ...lua.LValue) forest {
	return c.gather(list.Map(values, func(v lua.LValue) lua.LValue { return c.mapLeaves(v, c.tensorOrSelf) })...)
}

// initialState is state for the start of a loop, which counts exactly from any number in it.
func (c call) initialState(value lua.LValue) forest {
	return c.gather(c.mapLeaves(value, func(leaf lua.LValue) lua.LValue {
		converted := c.tensorOrSelf(leaf)
		if start, isNumber := leaf.(lua.LNumber); isNumber {
			scalar, _ := is[*client.Array](converted)
			return c.toLua(scalar.AsCounter(float64(start)))
		}
		return converted
	}))
}

func (c call) mapLeaves(v lua.LValue, f func(leaf lua.LValue) lua.LValue) lua.LValue {
	return c.flatten(v).rebuild(c.LState, func(_ int, leaf lua.LValue) lua.LValue { return f(leaf) })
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
