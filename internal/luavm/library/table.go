package library

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/tables"
)

func (l *Library) openTable() {
	l.module("table", functions{
		"concat":   l.concat,
		"foreach":  l.forEach,
		"foreachi": l.forEachIndex,
		"getn":     length,
		"insert":   l.insert,
		"maxn":     l.largestIndex,
		"remove":   l.remove,
		"setn":     refuse("'setn' is obsolete"),
		"sort":     l.sort,
	})
}

func length(L *lua.LState) int { return give(L, lua.LNumber(tables.Length(check[*lua.LTable](L, 1)))) }

func (l *Library) concat(L *lua.LState) int {
	separator, t := optional(L, 2, checkString, ""), check[*lua.LTable](L, 1)
	first, last := optional(L, 3, checkInt, 1), optional(L, 4, checkInt, tables.Length(t))
	out := l.newBuilder(L)
	for i := first; i <= last; i++ {
		l.machine.Spend(L, 1)
		text, ok := machine.AsString(tables.At(t, i))
		if !ok {
			machine.Errorf(L, "invalid value (%s) at index %d in table for 'concat'", tables.At(t, i).Type(), i)
		}
		out.add(text)
		if i < last {
			out.add(separator)
		}
	}
	return give(L, out.value())
}

func (l *Library) insert(L *lua.LState) int {
	t := check[*lua.LTable](L, 1)
	end := tables.Length(t) + 1
	position := end
	if L.GetTop() == 3 {
		// Every key above the position is shifted, present or not, so a very low one would take too long.
		const lowest = -1_000_000
		position = checkInt(L, 2)
		if position < lowest {
			badArgument(L, 2, "position out of bounds")
		}
	} else if L.GetTop() != 2 {
		machine.Errorf(L, "wrong number of arguments to 'insert'")
	}
	l.machine.Spend(L, max(end-position, 0))
	l.machine.BeforeStore(t)
	for i := end; i > position; i-- {
		tables.SetAt(t, i, tables.At(t, i-1))
	}
	tables.SetAt(t, position, L.Get(-1))
	return 0
}

func (l *Library) remove(L *lua.LState) int {
	t := check[*lua.LTable](L, 1)
	last := tables.Length(t)
	position := optional(L, 2, checkInt, last)
	if position < 1 || position > last {
		return 0
	}
	l.machine.Spend(L, last-position)
	l.machine.BeforeChange(t)
	removed := tables.At(t, position)
	for i := position; i < last; i++ {
		tables.SetAt(t, i, tables.At(t, i+1))
	}
	tables.SetAt(t, last, lua.LNil)
	return give(L, removed)
}

func (l *Library) largestIndex(L *lua.LState) int {
	t, largest := check[*lua.LTable](L, 1), lua.LNumber(0)
	for key := range tables.All(t) {
		l.machine.Spend(L, 1)
		if x, ok := key.(lua.LNumber); ok {
			largest = max(largest, x)
		}
	}
	return give(L, largest)
}

func (l *Library) forEach(L *lua.LState) int {
	t, visit := check[*lua.LTable](L, 1), check[*lua.LFunction](L, 2)
	for key, value := range tables.All(t) {
		l.machine.Spend(L, 1)
		if result := machine.Call1(L, visit, key, value); result != lua.LNil {
			return give(L, result)
		}
	}
	return 0
}

func (l *Library) forEachIndex(L *lua.LState) int {
	t, visit := check[*lua.LTable](L, 1), check[*lua.LFunction](L, 2)
	for i := range tables.Length(t) {
		l.machine.Spend(L, 1)
		if result := machine.Call1(L, visit, lua.LNumber(i+1), tables.At(t, i+1)); result != lua.LNil {
			return give(L, result)
		}
	}
	return 0
}
