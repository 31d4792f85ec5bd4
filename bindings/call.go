package bindings

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/internal/spell"
)

// call is one call from Lua. Its methods raise a Lua error where they cannot do as asked.
type call struct {
	*Module
	*lua.LState
	name string
}

// current returns a call on the thread that is running now, for a callback that runs long after the call that set it.
func (m *Module) current(name string) call { return call{m, m.thread, name} }

func (c call) context() context.Context { return c.machine.Context(c.LState) }

// from returns the arguments from a position on.
func (c call) from(first int) []lua.LValue { return stackFrom(c.LState, first) }

func stackFrom(L *lua.LState, first int) []lua.LValue {
	count := max(L.GetTop()+1-first, 0)
	values := make([]lua.LValue, count, count+1) // A jitted call appends its function.
	for i := range values {
		values[i] = L.Get(first + i)
	}
	return values
}

// push converts Go values, pushes them, and returns their count.
func (c call) push(values ...any) int {
	for _, value := range values {
		c.Push(c.toLua(value))
	}
	return len(values)
}

// result pushes one value, after raising any error.
func (c call) result(value any, err error) int {
	c.check(err)
	return c.push(value)
}

// pushAll pushes each item of a list, after raising any error.
func pushAll[T any](c call, items []T, err error) int {
	c.check(err)
	for _, item := range items {
		c.Push(c.toLua(item))
	}
	return len(items)
}

// done ends a call that has no results, after raising any error.
func (c call) done(err error) int {
	c.check(err)
	return 0
}

// check raises an error, if there is one.
func (c call) check(err error) {
	if err != nil {
		c.machine.Fail(c.LState, c.locate(err))
	}
}

// fail raises an error. It has a result only so that a builtin can end with it.
func (c call) fail(format string, args ...any) int { return c.done(fmt.Errorf(format, args...)) }

// unknown fails for a key that none of some tables has.
func (c call) unknown(what string, key lua.LValue, among ...*lua.LTable) int {
	known := slices.Concat(list.Map(among, stringKeys)...)
	return c.done(spell.Unknown(what, luavm.ToString(c.LState, key), known))
}

// locate starts an error with the script's position and the name of the function, unless it has them.
func (c call) locate(err error) error {
	located, ok := err.(*graph.Error)
	if !ok {
		located = &graph.Error{Err: err}
	}
	if file := located.Origin.File; file != "" && !inLibrary(file) {
		return located
	}
	origin := graph.Origin{Op: cmp.Or(located.Origin.Op, c.name)}
	origin.File, origin.Line = luavm.Caller(c.thread, inLibrary)
	return &graph.Error{Origin: origin, Err: located.Err}
}

// describe names a value in an error: `the string "x"`, `a table`, `a mesh`, `3` or `nil`.
func (c call) describe(v lua.LValue) string {
	switch v := v.(type) {
	case lua.LString:
		return fmt.Sprintf("the string %.40q", string(v))
	case *lua.LTable, *lua.LFunction, *lua.LState:
		return "a " + v.Type().String()
	case *lua.LUserData:
		if class := c.GetMetaField(v, "__name"); class != lua.LNil {
			return "a " + class.String()
		}
		return "a userdata"
	default:
		return luavm.ToString(c.LState, v)
	}
}

func (c call) isCallable(v lua.LValue) bool {
	return v.Type() == lua.LTFunction || c.GetMetaField(v, "__call") != lua.LNil
}

// invoke calls back into Lua. An error there unwinds through the Go code in between.
func (m *Module) invoke(f lua.LValue, args ...lua.LValue) []lua.LValue {
	m.recorder.Call(f, args)
	L := m.thread
	base := L.GetTop()
	L.Push(f)
	for _, arg := range args {
		L.Push(arg)
	}
	L.Call(len(args), lua.MultRet)
	defer L.SetTop(base)
	return stackFrom(L, base+1)
}

// invokeKept is invoke for a function that only Go refers to, such as a part of a custom op.
func (m *Module) invokeKept(f lua.LValue, args ...lua.LValue) []lua.LValue {
	m.recorder.Hold(f)
	return m.invoke(f, args...)
}

// nth returns one of a function's results, counted from 0. As in Lua, those past the last are nil.
func nth(values []lua.LValue, i int) lua.LValue {
	if i >= len(values) {
		return lua.LNil
	}
	return values[i]
}

// readTable comes before Go looks into a table of the script's, so that a jitted function sees it change.
func (m *Module) readTable(table *lua.LTable) {
	if !m.recorder.Recording() {
		return
	}
	m.recorder.ReadTable(table)
	if isTag(table.Metatable) {
		m.recorder.ReadTable(table.Metatable.(*lua.LTable))
	}
}

func stringKeys(table *lua.LTable) (keys []string) {
	for key := range tables.All(table) {
		if name, ok := key.(lua.LString); ok {
			keys = append(keys, string(name))
		}
	}
	return keys
}
