package library

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
)

func (l *Library) openTable() {
	l.module("table", functions{
		"concat":   l.concat,
		"foreach":  l.forEach,
		"foreachi": l.forEachIndex,
		"getn":     func(L *lua.LState) int { return give(L, lua.LNumber(machine.Length(check[*lua.LTable](L, 1)))) },
		"insert":   l.insert,
		"maxn":     l.largestIndex,
		"remove":   l.remove,
		"setn":     func(L *lua.LState) int { machine.Errorf(L, "'setn' is obsolete"); return 0 },
		"sort":     l.sort,
	})
}

// element is t[i] for any i; RawGetInt sees only the array.
func element(t *lua.LTable, i int) lua.LValue {
	if i < 1 || i >= lua.MaxArrayIndex {
		return t.RawGetH(lua.LNumber(i))
	}
	return t.RawGetInt(i)
}

func (l *Library) concat(L *lua.LState) int {
	separator, t := optional(L, 2, checkString, ""), check[*lua.LTable](L, 1)
	first, last := optional(L, 3, checkInt, 1), optional(L, 4, checkInt, machine.Length(t))
	out := l.newBuilder(L)
	for i := first; i <= last; i++ {
		l.machine.Spend(L, 1)
		text, ok := machine.AsString(element(t, i))
		if !ok {
			machine.Errorf(L, "invalid value (%s) at index %d in table for 'concat'", element(t, i).Type(), i)
		}
		if out.add(text); i < last {
			out.add(separator)
		}
	}
	return give(L, out.value())
}

func (l *Library) insert(L *lua.LState) int {
	t := check[*lua.LTable](L, 1)
	end := machine.Length(t) + 1
	position := end
	if L.GetTop() == 3 {
		// Every key above the position is shifted, present or not.
		const lowest = -1_000_000
		if position = checkInt(L, 2); position < lowest {
			badArgument(L, 2, "position out of bounds")
		}
		l.machine.ReserveKey(L, t, lua.LNumber(position))
	} else if L.GetTop() != 2 {
		machine.Errorf(L, "wrong number of arguments to 'insert'")
	}
	for i := end; i > position; i-- {
		l.machine.Spend(L, 1)
		t.RawSetInt(i, element(t, i-1))
	}
	t.RawSetInt(position, L.Get(-1))
	return 0
}

func (l *Library) remove(L *lua.LState) int {
	t := check[*lua.LTable](L, 1)
	last := machine.Length(t)
	position := optional(L, 2, checkInt, last)
	if position < 1 || position > last {
		return 0
	}
	l.machine.Spend(L, last-position)
	removed := element(t, position)
	for i := position; i < last; i++ {
		t.RawSetInt(i, element(t, i+1))
	}
	t.RawSetInt(last, lua.LNil)
	return give(L, removed)
}

func (l *Library) largestIndex(L *lua.LState) int {
	t, largest := check[*lua.LTable](L, 1), lua.LNumber(0)
	for key, _ := t.Next(lua.LNil); key != lua.LNil; key, _ = t.Next(key) {
		l.machine.Spend(L, 1)
		if x, ok := key.(lua.LNumber); ok {
			largest = max(largest, x)
		}
	}
	return give(L, largest)
}

func (l *Library) forEach(L *lua.LState) int {
	t, visit := check[*lua.LTable](L, 1), check[*lua.LFunction](L, 2)
	for key, value := t.Next(lua.LNil); key != lua.LNil; key, value = t.Next(key) {
		l.machine.Spend(L, 1)
		if result := machine.Call1(L, visit, key, value); result != lua.LNil {
			return give(L, result)
		}
	}
	return 0
}

func (l *Library) forEachIndex(L *lua.LState) int {
	t, visit := check[*lua.LTable](L, 1), check[*lua.LFunction](L, 2)
	for i := range machine.Length(t) {
		l.machine.Spend(L, 1)
		if result := machine.Call1(L, visit, lua.LNumber(i+1), element(t, i+1)); result != lua.LNil {
			return give(L, result)
		}
	}
	return 0
}
