package library

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/tables"
)

// These functions of the base library reach into tables and metatables, and call no metamethod.

// iterate makes pairs or ipairs.
func iterate(step *lua.LFunction, start lua.LValue) lua.LGFunction {
	return func(L *lua.LState) int { return give(L, step, check[*lua.LTable](L, 1), start) }
}

func next(L *lua.LState) int {
	key, value := tables.Next(check[*lua.LTable](L, 1), L.Get(2))
	if key == lua.LNil {
		return give(L, lua.LNil)
	}
	return give(L, key, value)
}

// nextIndex is the step of ipairs.
func nextIndex(L *lua.LState) int {
	i := checkInt(L, 2) + 1
	if value := tables.At(check[*lua.LTable](L, 1), i); value != lua.LNil {
		return give(L, lua.LNumber(i), value)
	}
	return 0
}

func rawGet(L *lua.LState) int { return give(L, tables.Get(check[*lua.LTable](L, 1), checkAny(L, 2))) }

func (l *Library) rawSet(L *lua.LState) int {
	t, key, value := check[*lua.LTable](L, 1), checkAny(L, 2), checkAny(L, 3)
	if x, ok := key.(lua.LNumber); ok && math.IsNaN(float64(x)) {
		machine.Raise(L, "table index is NaN")
	} else if key == lua.LNil {
		machine.Raise(L, "table index is nil")
	}
	l.machine.Set(t, key, value)
	return give(L, t)
}

// maxResults leaves room on the stack to pass the results on.
const maxResults = machine.MaxValues / 4

func (l *Library) unpack(L *lua.LState) int {
	t := check[*lua.LTable](L, 1)
	first, last := optional(L, 2, checkInt, 1), optional(L, 3, checkInt, tables.Length(t))
	count := max(last-first+1, 0)
	if count > maxResults {
		machine.Errorf(L, "too many results to unpack")
	}
	l.machine.Spend(L, count)
	for i := range count {
		L.Push(tables.At(t, first+i))
	}
	return count
}

func (l *Library) setMetatable(L *lua.LState) int {
	t, metatable := check[*lua.LTable](L, 1), checkMetatable(L, 2)
	if L.GetMetaField(t, "__metatable") != lua.LNil {
		machine.Errorf(L, "cannot change a protected metatable")
	}
	// The interpreter refuses other metamethods that are callable tables, but would pass over this one.
	if events, ok := metatable.(*lua.LTable); ok && events.RawGetString("__eq").Type() == lua.LTTable {
		badArgument(L, 2, "__eq must be a function")
	}
	l.machine.SetMetatable(t, metatable)
	return give(L, t)
}

func (l *Library) newProxy(L *lua.LState) int {
	type proxy struct{}
	made := L.NewUserData()
	made.Value = proxy{}
	model, isUserData := L.Get(1).(*lua.LUserData)
	switch {
	case isUserData && model.Value == made.Value && model.Metatable != lua.LNil:
		made.Metatable = model.Metatable
	case L.Get(1) == lua.LTrue:
		made.Metatable = l.newProxyMetatable(L)
	case lua.LVAsBool(L.Get(1)):
		badArgument(L, 1, "boolean or proxy expected")
	}
	return give(L, made)
}

// newProxyMetatable returns an empty metatable that refuses a __gc, on which a script may depend to save its work.
func (l *Library) newProxyMetatable(L *lua.LState) *lua.LTable {
	guard := L.CreateTable(0, 1)
	guard.RawSetString("__newindex", L.NewFunction(func(L *lua.LState) int {
		if L.Get(2) == lua.LString("__gc") {
			machine.Errorf(L, "__gc is not supported, and would never be called; release the resource explicitly")
		}
		return l.rawSet(L)
	}))
	metatable := L.CreateTable(0, 1)
	metatable.Metatable = guard
	return metatable
}
