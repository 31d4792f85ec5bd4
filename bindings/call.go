package bindings

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/tensor"
)

// call is one call from Lua. Its methods raise a Lua error where they cannot do as asked.
type call struct {
	*Module
	*lua.LState
	name string
}

func (c call) context() context.Context { return c.machine.Context(c.LState) }

// check raises an error that starts with the script's position and the name of the function.
func (c call) check(err error) {
	if err != nil {
		c.machine.Fail(c.LState, c.locate(err))
	}
}

// locate starts an error with the script's position and the name of the function, unless it has them.
func (c call) locate(err error) error {
	located, ok := err.(*graph.Error)
	if !ok {
		located = &graph.Error{Err: err}
	}
	if file := located.Origin.File; file == "" || inLibrary(file) {
		located = &graph.Error{Origin: graph.Origin{Op: cmp.Or(located.Origin.Op, c.name)}, Err: located.Err}
		located.Origin.File, located.Origin.Line = luavm.Caller(c.thread, inLibrary)
	}
	return located
}

func (c call) fail(format string, args ...any) int {
	c.check(fmt.Errorf(format, args...))
	return 0
}

// unknown fails for a key that none of some tables has.
func (c call) unknown(what string, key lua.LValue, among ...*lua.LTable) int {
	var known []string
	for _, table := range among {
		known = append(known, stringKeys(table)...)
	}
	c.check(spell.Unknown(what, luavm.ToString(c.LState, key), known))
	return 0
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

// push converts Go values, pushes them, and returns their count.
func (c call) push(values ...any) int {
	for _, value := range values {
		c.Push(c.toLua(value))
	}
	return len(values)
}

// pushAll pushes each item of a list, after raising any error.
func pushAll[T any](c call, items []T, err error) int {
	c.check(err)
	for _, item := range items {
		c.Push(c.toLua(item))
	}
	return len(items)
}

// result pushes one value, after raising any error.
func (c call) result(value any, err error) int {
	c.check(err)
	return c.push(value)
}

// from returns the arguments from a position on.
func (c call) from(first int) []lua.LValue { return list.Map(list.Range(first, c.GetTop()+1), c.Get) }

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
	return list.Map(list.Range(base+1, L.GetTop()+1), L.Get)
}

// invokeKept is invoke for a function that only Go refers to, such as a part of a custom op.
func (m *Module) invokeKept(f lua.LValue, args ...lua.LValue) []lua.LValue {
	m.recorder.Hold(f)
	return m.invoke(f, args...)
}

// input is an argument or an option, with the name that an error gives it.
type input struct {
	c     call
	name  string
	value lua.LValue
}

func (c call) arg(position int, name string) input { return input{c, name, c.Get(position)} }

func (in input) given() bool { return in.value != lua.LNil }

func (in input) wrong(want string) {
	in.c.fail("%s must be %s, got %s", in.name, want, in.c.describe(in.value))
}

func (c call) describe(v lua.LValue) string {
	switch v := v.(type) {
	case lua.LString:
		return fmt.Sprintf("the string %.40q", string(v))
	case *lua.LTable, *lua.LFunction, *lua.LState:
		return "a " + v.Type().String()
	case *lua.LUserData:
		if meta, ok := v.Metatable.(*lua.LTable); ok && meta.RawGetString("__name") != lua.LNil {
			return "a " + meta.RawGetString("__name").String()
		}
		return "a userdata"
	default:
		return luavm.ToString(c.LState, v)
	}
}

func (in input) number() float64 {
	n, ok := in.value.(lua.LNumber)
	if !ok {
		in.wrong("a number")
	}
	return float64(n)
}

func (in input) int() int {
	n, ok := in.value.(lua.LNumber)
	if !ok || math.Trunc(float64(n)) != float64(n) || math.Abs(float64(n)) > 1<<53 {
		in.wrong("a whole number")
	}
	return int(n)
}

func (in input) text() string {
	text, ok := in.value.(lua.LString)
	if !ok {
		in.wrong("a string")
	}
	return string(text)
}

// flag is false unless given.
func (in input) flag() bool {
	if _, ok := in.value.(lua.LBool); !ok && in.given() {
		in.wrong("true or false")
	}
	return in.value == lua.LTrue
}

func (c call) isCallable(v lua.LValue) bool {
	return v.Type() == lua.LTFunction || c.GetMetaField(v, "__call") != lua.LNil
}

func (in input) callable() lua.LValue {
	if !in.c.isCallable(in.value) {
		in.wrong("a function")
	}
	return in.value
}

func (in input) dtype() tensor.DType {
	d, err := tensor.ParseDType(in.text())
	in.c.check(err)
	return d
}

// items converts each entry of a list. It returns nil, and not an empty slice, only for nil.
func items[T any](in input, convert func(input) T) []T {
	table, ok := in.value.(*lua.LTable)
	if !in.given() {
		return nil
	}
	if !ok || len(stringKeys(table)) > 0 {
		in.wrong("a list")
	}
	in.c.readTable(table)
	return list.Map(list.Range(1, in.c.listLength(table)+1), func(i int) T { return convert(input{in.c, "each entry of " + in.name, tables.At(table, i)}) })
}

// ints takes a list, or one number for a list of one. It returns nil only for nil.
func (in input) ints() []int {
	if in.value.Type() == lua.LTNumber {
		return []int{in.int()}
	}
	return items(in, input.int)
}

func (in input) shape() tensor.Shape {
	if !in.given() {
		in.wrong("a list of sizes")
	}
	return in.ints()
}

// or converts an input that may be left out.
func or[T any](in input, convert func(input) T, otherwise T) T {
	if in.given() {
		return convert(in)
	}
	return otherwise
}

// options checks the keys of a table that may be left out, and returns a function that reads one.
func (in input) options(known ...string) func(key string) input {
	table, ok := in.value.(*lua.LTable)
	if !in.given() {
		table = in.c.CreateTable(0, 0)
	} else if !ok || tables.LastIndex(table) > 0 {
		in.wrong("a table with the keys " + strings.Join(known, ", "))
	}
	in.c.readTable(table)
	for _, key := range stringKeys(table) {
		if !slices.Contains(known, key) {
			in.c.check(spell.Unknown("option", key, known))
		}
	}
	return func(key string) input { return input{in.c, key, table.RawGetString(key)} }
}
