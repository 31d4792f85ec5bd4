package bindings

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/reference"
	"github.com/tlua/tlua/runtime/client"
)

// methods maps names to functions that are handed their receiver. Names that start with "__" are metamethods.
type methods[T any] map[string]func(c call, self T) int

// defineClass makes values of the Go type T cross into Lua as userdata, and returns their table of
// methods. A name that is no method is an error, unless the class has an __index of its own.
func defineClass[T any](m *Module, name string, all methods[T]) *lua.LTable {
	meta, table := m.thread.CreateTable(0, 8), m.thread.CreateTable(0, len(all))
	m.classes[reflect.TypeFor[T]()] = meta
	m.refuseUnknownNames(table, "a "+name)
	meta.RawSetString("__name", lua.LString(name))
	meta.RawSetString("__metatable", lua.LString(name))
	meta.RawSetString("__methods", table)
	meta.RawSetString("__index", table)
	meta.RawSetString("__newindex", m.function("", refusal("a "+name+" cannot be changed")))
	meta.RawSetString("__tostring", m.function(name, func(c call) int {
		if stringer, ok := any(as[T](c.arg(1, "self"))).(fmt.Stringer); ok {
			return c.push(stringer.String())
		}
		return c.push(name)
	}))
	declaredAs := reference.ClassName(name)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		f := withDeclaredArity(declaredAs+":"+key, withReceiver(name, key, all[key]))
		if isMetamethod := strings.HasPrefix(key, "__"); isMetamethod {
			meta.RawSetString(key, m.function(name, f))
		} else {
			table.RawSetString(key, m.function(key, f))
		}
	}
	return table
}

func withReceiver[T any](class, key string, method func(c call, self T) int) builtin {
	return func(c call) int {
		self, ok := is[T](c.Get(1))
		if !ok {
			c.fail("call it on a %s with a colon, as in x:%s(); got %s", class, key, c.describe(c.Get(1)))
		}
		c.refuseLasting(c.Get(1))
		return method(c, self)
	}
}

// is returns the Go value inside a userdata, if it is a T.
func is[T any](v lua.LValue) (value T, ok bool) {
	if userdata, isUserData := v.(*lua.LUserData); isUserData {
		value, ok = userdata.Value.(T)
	}
	return value, ok
}

func isTensor(v lua.LValue) bool {
	_, ok := is[*client.Array](v)
	return ok
}

// as converts an input that must be of a class.
func as[T any](in input) T {
	value, ok := is[T](in.value)
	if !ok {
		in.wrong("a " + in.c.classes[reflect.TypeFor[T]()].RawGetString("__name").String())
	}
	return value
}
