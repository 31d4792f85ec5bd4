package library

import (
	"cmp"
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/peek"
)

// badArgument raises an error about the n-th argument of the running function.
func badArgument(L *lua.LState, n int, reason string) {
	kind, name := machine.CalledAs(peek.Top(L))
	if kind == "method" {
		n-- // The script does not count self.
		if n == 0 {
			machine.Errorf(L, "calling '%s' on bad self (%s)", name, reason)
		}
	}
	machine.Errorf(L, "bad argument #%d to '%s' (%s)", n, cmp.Or(name, "?"), reason)
}

func wrongType(L *lua.LState, n int, want string) {
	got := "no value"
	if n <= L.GetTop() {
		got = L.Get(n).Type().String()
	}
	badArgument(L, n, want+" expected, got "+got)
}

func checkAny(L *lua.LState, n int) lua.LValue {
	if n > L.GetTop() {
		badArgument(L, n, "value expected")
	}
	return L.Get(n)
}

// check returns an argument that is a table or a function.
func check[T *lua.LTable | *lua.LFunction](L *lua.LState, n int) T {
	v, ok := L.Get(n).(T)
	if !ok {
		wrongType(L, n, lua.LValue(v).Type().String()) // Even a nil T knows its type.
	}
	return v
}

func checkString(L *lua.LState, n int) string {
	text, ok := machine.AsString(L.Get(n))
	if !ok {
		wrongType(L, n, "string")
	}
	return text
}

func checkNumber(L *lua.LState, n int) float64 {
	x, ok := machine.AsNumber(L.Get(n))
	if !ok {
		wrongType(L, n, "number")
	}
	return x
}

// checkInt truncates, and clamps so that sums of two results cannot overflow.
func checkInt(L *lua.LState, n int) int {
	const largest = min(1<<53, math.MaxInt/2)
	x := checkNumber(L, n)
	if math.IsNaN(x) {
		return -largest
	}
	return int(max(-largest, min(x, largest)))
}

// optional returns fallback for a missing or nil argument, and checks any other.
func optional[T any](L *lua.LState, n int, check func(*lua.LState, int) T, fallback T) T {
	if L.Get(n) == lua.LNil {
		return fallback
	}
	return check(L, n)
}

// checkOption returns the index of an argument among choices.
func checkOption(L *lua.LState, n int, fallback string, choices ...string) int {
	choice := optional(L, n, checkString, fallback)
	index := slices.Index(choices, choice)
	if index < 0 {
		badArgument(L, n, "invalid option '"+choice+"'")
	}
	return index
}

func checkMetatable(L *lua.LState, n int) lua.LValue {
	isNil := n <= L.GetTop() && L.Get(n) == lua.LNil
	if !isNil && L.Get(n).Type() != lua.LTTable {
		badArgument(L, n, "nil or table expected")
	}
	return L.Get(n)
}
