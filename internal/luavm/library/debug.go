package library

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/peek"
)

func (l *Library) openDebug() {
	module := l.module("debug", functions{"getinfo": l.getInfo, "traceback": traceback})
	if l.host.Sandboxed {
		return
	}
	l.add(module, functions{
		"getfenv":      func(L *lua.LState) int { return give(L, anyEnvironment(L)) },
		"getlocal":     getLocal,
		"getmetatable": func(L *lua.LState) int { return give(L, rawMetatable(L)) },
		"getregistry":  func(L *lua.LState) int { return give(L, L.G.Registry) },
		"getupvalue":   getUpvalue,
		"setfenv":      l.setAnyEnvironment,
		"setlocal":     l.setLocal,
		"setmetatable": l.setAnyMetatable,
		"setupvalue":   l.setUpvalue,
	})
}

func (l *Library) setAnyMetatable(L *lua.LState) int {
	metatable := checkMetatable(L, 2)
	if t, ok := L.Get(1).(*lua.LTable); ok {
		l.machine.SetMetatable(t, metatable)
	} else {
		l.machine.BeforeChange(L.Get(1))
		l.machine.BeforeChange(l.machine.Main) // It has the metatables of types.
		L.SetMetatable(L.Get(1), metatable)
	}
	return give(L, lua.LTrue)
}

// optionalThread returns the thread to inspect and the position of the argument after it.
func optionalThread(L *lua.LState) (thread *lua.LState, next int) {
	if thread, ok := L.Get(1).(*lua.LState); ok {
		return thread, 2
	}
	return L, 1
}

func traceback(L *lua.LState) int {
	thread, n := optionalThread(L)
	message, ok := machine.AsString(L.Get(n))
	if ok {
		message += "\n"
	} else if n <= L.GetTop() {
		return give(L, L.Get(n))
	}
	level := 0
	if thread == L {
		level = 1
	}
	return give(L, lua.LString(message+machine.Traceback(thread, optional(L, n+1, checkInt, level))))
}

// getInfo fills in every field, whichever were asked for.
func (l *Library) getInfo(L *lua.LState) int {
	thread, n := optionalThread(L)
	fn, isFunction := L.Get(n).(*lua.LFunction)
	info := L.CreateTable(0, 10)
	line, kind, name := -1, "", ""
	if !isFunction {
		if _, ok := machine.AsNumber(L.Get(n)); !ok {
			badArgument(L, n, "function or level expected")
		}
		frame, ok := machine.Level(thread, checkInt(L, n))
		if !ok {
			return give(L, lua.LNil)
		}
		if frame != nil {
			fn = frame.Fn
			kind, name = machine.CalledAs(frame)
			if !fn.IsG {
				line = machine.Line(frame)
			}
		}
	}
	describeFunction(info, fn)
	info.RawSetString("currentline", lua.LNumber(line))
	info.RawSetString("namewhat", lua.LString(kind))
	if name != "" {
		info.RawSetString("name", lua.LString(name))
	}
	if fn != nil && !l.host.Sandboxed {
		info.RawSetString("func", fn)
	}
	return give(L, info)
}

// describeFunction takes nil for a call that a tail call replaced.
func describeFunction(info *lua.LTable, fn *lua.LFunction) {
	what, name, mark := "tail", "(tail call)", "=" // The mark of a source is @ for a file.
	first, last, upvalues := -1, -1, 0
	if fn != nil && fn.IsG {
		what, name = "C", "[C]"
	} else if fn != nil {
		what, name, mark = "Lua", fn.Proto.SourceName, "@"
		first, last, upvalues = fn.Proto.LineDefined, fn.Proto.LastLineDefined, len(fn.Upvalues)
	}
	if first == 0 {
		what = "main"
	}
	if strings.HasPrefix(name, `[string "`) {
		mark = "="
	}
	info.RawSetString("what", lua.LString(what))
	info.RawSetString("source", lua.LString(mark+name))
	info.RawSetString("short_src", lua.LString(name))
	info.RawSetString("linedefined", lua.LNumber(first))
	info.RawSetString("lastlinedefined", lua.LNumber(last))
	info.RawSetString("nups", lua.LNumber(upvalues))
}

// findLocal returns gopher-lua's handle on the frame that has the local asked for, or nil.
func findLocal(L, thread *lua.LState, n int) *lua.Debug {
	frame, ok := machine.Level(thread, checkInt(L, n))
	if !ok {
		badArgument(L, n, "level out of range")
	}
	runsLua := frame != nil && !frame.Fn.IsG
	if !runsLua || bytecode.LocalName(frame.Fn.Proto, frame.Pc-1, checkInt(L, n+1)-1) == "" {
		return nil
	}
	level := 0 // as gopher-lua counts, which includes the frames that [machine.Level] skips
	for inner := peek.Top(thread); inner != frame; inner = inner.Parent {
		level += 1 + inner.TailCall
	}
	handle, _ := thread.GetStack(level)
	return handle
}

func getLocal(L *lua.LState) int {
	thread, n := optionalThread(L)
	if frame := findLocal(L, thread, n); frame != nil {
		name, value := thread.GetLocal(frame, checkInt(L, n+1))
		return give(L, lua.LString(name), value)
	}
	return give(L, lua.LNil)
}

func (l *Library) setLocal(L *lua.LState) int {
	thread, n := optionalThread(L)
	if thread != l.machine.Main {
		l.machine.RefuseLasting(L, thread, "coroutine")
	}
	if frame := findLocal(L, thread, n); frame != nil {
		return give(L, lua.LString(thread.SetLocal(frame, checkInt(L, n+1), checkAny(L, n+2))))
	}
	return give(L, lua.LNil)
}

func getUpvalue(L *lua.LState) int {
	if name, value := L.GetUpvalue(check[*lua.LFunction](L, 1), checkInt(L, 2)); name != "" {
		return give(L, lua.LString(name), value)
	}
	return 0
}

func (l *Library) setUpvalue(L *lua.LState) int {
	fn := check[*lua.LFunction](L, 1)
	for _, variable := range fn.Upvalues {
		l.machine.BeforeChange(variable)
	}
	if name := L.SetUpvalue(fn, checkInt(L, 2), checkAny(L, 3)); name != "" {
		return give(L, lua.LString(name))
	}
	return 0
}

func anyEnvironment(L *lua.LState) lua.LValue {
	if environment, ok := L.GetFEnv(checkAny(L, 1)).(*lua.LTable); ok && environment != nil {
		return environment
	}
	return lua.LNil
}

func (l *Library) setAnyEnvironment(L *lua.LState) int {
	l.machine.BeforeChange(L.Get(1))
	L.SetFEnv(L.Get(1), check[*lua.LTable](L, 2))
	return give(L, L.Get(1))
}

// rawMetatable does not heed __metatable.
func rawMetatable(L *lua.LState) lua.LValue {
	switch v := checkAny(L, 1).(type) {
	case *lua.LTable:
		return v.Metatable
	case *lua.LUserData:
		return v.Metatable
	}
	return L.GetMetatable(L.Get(1))
}
