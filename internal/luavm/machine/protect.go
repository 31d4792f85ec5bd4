package machine

import (
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/peek"
)

// Raise raises a message as it is.
func Raise(L *lua.LState, message string) { L.Error(lua.LString(message), 0) }

// Errorf raises a message that starts with the position of the running Go function's caller.
func Errorf(L *lua.LState, format string, args ...any) {
	Raise(L, callerPosition(L)+fmt.Sprintf(format, args...))
}

func callerPosition(L *lua.LState) string {
	level := 1
	if top := peek.Top(L); top != nil && isHelper(top) {
		level = 0
	}
	return Where(L, level)
}

// try returns the error value that run raised, or nil. It leaves the Lua frames
// as they were at the error, for a handler or a traceback to see.
func try(L *lua.LState, run func()) (thrown lua.LValue) {
	defer func() {
		if caught := recover(); caught != nil {
			thrown = errorValue(L, caught)
		}
	}()
	peek.KeepUpvalues(L)
	run()
	return nil
}

const stackOverflow = "stack overflow"

// errorValue returns what Lua sees of a Go panic.
func errorValue(L *lua.LState, caught any) lua.LValue {
	top := peek.Top(L)
	if raised, ok := caught.(*lua.ApiError); ok {
		if message, ok := raised.Object.(lua.LString); ok && top != nil {
			return lua.LString(reword(L, top, string(message)))
		}
		return raised.Object
	}
	// A frame with no instruction yet is a tail call that found no room.
	tailCallOverflowed := top != nil && !top.Fn.IsG && top.Pc == 0
	if caught == "lua callstack overflow" || tailCallOverflowed {
		return lua.LString(innermostPosition(L) + stackOverflow)
	}
	return lua.LString(fmt.Sprintf("%sinternal error: %v", innermostPosition(L), caught))
}

// PCall calls the value below the top nargs values of L and leaves its results
// in their place. If it fails, PCall removes them and returns the error value,
// as changed by handler unless that is nil.
func (m *Machine) PCall(L *lua.LState, nargs int, handler lua.LValue) lua.LValue {
	frame, keep := peek.Top(L), L.GetTop()-nargs-1
	thrown := try(L, func() { call(L, nargs, lua.MultRet) })
	if thrown == nil {
		return nil
	}
	if m.haltCause() != nil {
		L.Error(thrown, 0) // with the frames intact, for Call's traceback
	}
	if handler != nil {
		thrown = m.handle(L, handler, thrown, func() { peek.Unwind(L, frame, keep) })
	}
	peek.Unwind(L, frame, keep)
	return thrown
}

// handle runs an xpcall handler, and runs it again on each error of its own.
func (m *Machine) handle(L *lua.LState, handler, thrown lua.LValue, unwind func()) lua.LValue {
	const attempts = 20
	for range attempts {
		if message, ok := thrown.(lua.LString); ok && strings.HasSuffix(string(message), stackOverflow) {
			unwind() // the handler needs room
		}
		var handled lua.LValue
		thrown = try(L, func() { handled = Call1(L, handler, thrown) })
		if thrown == nil {
			return handled
		}
		m.RaiseIfHalted(L)
	}
	return lua.LString("error in error handling")
}

// call is LState.Call with PUC's error for a value that cannot be called.
func call(L *lua.LState, nargs, results int) {
	fn := L.Get(-nargs - 1)
	isCallable := fn.Type() == lua.LTFunction || L.GetMetaField(fn, "__call").Type() == lua.LTFunction
	if !isCallable {
		Raise(L, typeError("call", fn.Type().String(), nil, unnamed))
	}
	L.Call(nargs, results)
}

// Call1 calls fn, unprotected, and returns its first result.
func Call1(L *lua.LState, fn lua.LValue, args ...lua.LValue) lua.LValue {
	L.Push(fn)
	for _, arg := range args {
		L.Push(arg)
	}
	call(L, len(args), 1)
	result := L.Get(-1)
	L.Pop(1)
	return result
}
