package library

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
)

func (l *Library) openCoroutine() {
	l.module("coroutine", functions{
		"create":  func(L *lua.LState) int { return give(L, l.newCoroutine(L)) },
		"resume":  l.resume,
		"running": runningCoroutine,
		"status":  func(L *lua.LState) int { return give(L, lua.LString(machine.Status(L, checkCoroutine(L)))) },
		"wrap":    l.wrap,
		"yield":   machine.Yield,
	})
}

func (l *Library) newCoroutine(L *lua.LState) *lua.LState {
	body, ok := L.Get(1).(*lua.LFunction)
	if !ok {
		badArgument(L, 1, "Lua function expected")
	}
	return l.machine.NewCoroutine(L, body)
}

func checkCoroutine(L *lua.LState) *lua.LState {
	thread, ok := L.Get(1).(*lua.LState)
	if !ok {
		badArgument(L, 1, "coroutine expected")
	}
	return thread
}

func (l *Library) resume(L *lua.LState) int {
	l.machine.Resume(L, checkCoroutine(L), L.GetTop()-1)
	return L.GetTop() - 1
}

func runningCoroutine(L *lua.LState) int {
	if L == L.G.MainThread {
		return give(L, lua.LNil)
	}
	return give(L, L)
}

func (l *Library) wrap(L *lua.LState) int {
	thread := l.newCoroutine(L)
	return give(L, L.NewClosure(func(L *lua.LState) int {
		l.machine.Resume(L, thread, L.GetTop())
		if L.Get(1) == lua.LFalse {
			if message, ok := machine.AsString(L.Get(2)); ok {
				machine.Errorf(L, "%s", message)
			}
			L.Error(L.Get(2), 0)
		}
		return L.GetTop() - 1
	}, thread)) // The memory limit sees the coroutine as an upvalue, and not in a Go closure.
}
