package bindings

import (
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// openConditions decides what a tensor means to `if`, `not`, `and`, `or`, assert, == and ~=.
func (m *Module) openConditions() {
	luavm.DefineConditions(m.tensors, m.function("", isTrue), m.function("", equals))
	m.machine.AdaptHostLibrary(m.thread)
}

// isTrue gives the value of a 0-d bool tensor. Any other tensor is true, as a number or a table is, so that
// `if mask then` asks whether a mask was given.
func isTrue(c call) int {
	a, strict := as[*client.Array](c.arg(1, "condition")), c.arg(2, "strict").flag()
	switch t := a.Type(); {
	case t.DType != tensor.Bool:
		return c.push(nil)
	case t.Rank() > 0 && strict:
		return c.refuseElementwise(a)
	case t.Rank() > 0:
		return c.push(nil)
	case !a.Concrete():
		return c.fail("%v has no value yet, so Lua cannot branch on it; use tl.cond, tl.where, tl.while_loop "+
			"or tl.logical_and and its like, or `x ~= nil` to ask whether it was given", a)
	}
	return c.push(c.fetch(a).Ints()[0] != 0)
}

// predicates are the ops that ask a question of each element. Other ways to get a bool tensor, such as
// loading or reshaping a mask, may be tested for having given one.
var predicates = []string{
	"eq", "ne", "lt", "le", "gt", "ge", "isnan", "isfinite", "all", "any",
	"logical_and", "logical_or", "logical_xor", "logical_not",
}

// checkCondition refuses `if x:gt(0) then` where x has axes. Only here, as the op returns, can its result be
// told from a mask.
func (c call) checkCondition(opName string, result *client.Array) {
	t := result.Type()
	hasManyAnswers := t.DType == tensor.Bool && t.Rank() > 0
	if hasManyAnswers && slices.Contains(predicates, opName) && luavm.ResultIsCondition(c.LState) {
		c.refuseElementwise(result)
	}
}

func (c call) refuseElementwise(a *client.Array) int {
	return c.fail("%v holds an answer for each element, and a condition needs one; add :all() or :any(), "+
		"or stay with elements by tl.where, tl.logical_and, tl.logical_or and tl.logical_not", a.Type())
}

// equals is == between a tensor and a number, a boolean or another tensor.
func equals(c call) int {
	a, other := as[*client.Array](c.arg(1, "self")), c.Get(2)
	t := a.Type()
	switch {
	case other.Type() == lua.LTUserData:
		return c.fail("== cannot compare tensors; use x:eq(y) for each element, or tl.allclose(x, y)")
	case other.Type() == lua.LTBool && t.DType != tensor.Bool:
		return c.push(false) // As for a Lua number, so `bias == false` asks whether a bias was turned off.
	case t.Shape.Size() != 1:
		return c.fail("== and ~= cannot compare %v with %v; use x:eq(%[2]v) or x:ne(%[2]v) for each element, "+
			"and then :all() or :any() for a condition", t, other)
	case !a.Concrete():
		return c.fail("%v has no value yet, so == and ~= cannot compare it with %v; "+
			"use x:eq(%[2]v) or x:ne(%[2]v), with tl.cond or tl.where", a, other)
	}
	number, _ := other.(lua.LNumber)
	if other == lua.LTrue {
		number = 1
	}
	return c.push(holds(c.fetch(a), float64(number)))
}

// holds reports whether the one element of x is a number. As in x:eq(number), a float dtype rounds the number
// first: f32 0.1 holds 0.1. But f16 infinity does not hold 70000, nor does i64 2^53 + 1 hold 2^53.
func holds(x *tensor.Tensor, number float64) bool {
	value, rounded := x.Floats()[0], tensor.New(x.Type())
	rounded.SetFloats([]float64{number})
	if x.DType().IsFloat() {
		overflowed := math.IsInf(value, 0) && value != number
		return value == rounded.Floats()[0] && !overflowed
	}
	return value == number && x.Ints()[0] == rounded.Ints()[0]
}
