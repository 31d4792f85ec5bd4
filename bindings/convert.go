package bindings

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/runtime/client"
)

// Limits on a table that is taken apart. The first also catches one that contains itself, and the
// second one that contains the same table again and again.
const (
	maxDepth   = 100
	maxEntries = 1 << 26
)

// opaque carries through Go a Lua value that has no counterpart there, such as a function.
type opaque struct{ lua.LValue }

func (o opaque) String() string { return "a " + o.Type().String() }

// toGo converts a Lua value to what [client.Client.Call] takes. An empty table is a list.
func (c call) toGo(v lua.LValue) any {
	budget := maxEntries
	return c.toGoWithin(v, 0, &budget)
}

// goArgs converts the arguments from a position on.
func (c call) goArgs(first int) []any { return list.Map(c.from(first), c.toGo) }

func (c call) toGoWithin(v lua.LValue, depth int, budget *int) any {
	switch v := v.(type) {
	case *lua.LNilType:
		return nil
	case lua.LBool:
		return bool(v)
	case lua.LNumber:
		return float64(v)
	case lua.LString:
		c.checkText(v, depth, budget)
		return string(v)
	case *lua.LUserData:
		if isTensor(v) || c.classes[reflect.TypeOf(v.Value)] != nil { // The first is only quicker.
			return v.Value
		}
	case *lua.LTable:
		return c.tableToGo(v, depth+1, budget)
	}
	return opaque{v}
}

// checkSize counts a table of some entries against the budget, which is how many more the whole value may have.
func (c call) checkSize(depth int, budget *int, entries int) {
	if depth > maxDepth {
		c.fail("a table is nested more than %d deep, or contains itself", maxDepth)
	}
	*budget -= entries + 1
	if *budget < 0 {
		c.check(limit.Errorf(limit.ErrExceeded, "a table has more than %d entries in all", maxEntries))
	}
	// A table that holds another many times takes far more room in Go than in Lua.
	const bytesPerEntry, checkEvery = 48, 1 << 14
	used := maxEntries - *budget
	if passedAMultiple := used >= checkEvery && used%checkEvery <= entries; passedAMultiple {
		c.check(c.client.Reserve(int64(used) * bytesPerEntry))
	}
	c.machine.Spend(c.LState, entries)
}

// stopIfCancelled is for each entry of a table that has been counted as a whole, since a long one takes seconds.
func (c call) stopIfCancelled() { c.machine.Spend(c.LState, 0) }

// checkText counts a long string inside a table as many entries, since whoever reads it may copy it.
func (c call) checkText(v lua.LValue, depth int, budget *int) {
	const bytesPerEntry = 32
	if text, ok := v.(lua.LString); ok && depth > 0 && len(text) > bytesPerEntry {
		c.checkSize(depth, budget, len(text)/bytesPerEntry)
	}
}

func (c call) tableToGo(table *lua.LTable, depth int, budget *int) any {
	c.readTable(table)
	length := c.listLength(table)
	c.checkSize(depth, budget, length)
	last := lua.LNil
	if length > 0 {
		last = lua.LNumber(length)
	}
	key, value := tables.Next(table, last)
	if isList := key == lua.LNil; isList {
		items := make([]any, length)
		for i := range items {
			c.stopIfCancelled()
			items[i] = c.toGoWithin(tables.At(table, i+1), depth, budget)
		}
		return items
	}
	fields := map[string]any{}
	for ; key != lua.LNil; key, value = tables.Next(table, key) {
		name, ok := key.(lua.LString)
		if !ok || length > 0 {
			c.fail("a table must be either a list or have only string keys, but has the key %s", c.describe(key))
		}
		c.checkSize(depth, budget, 0)
		c.checkText(name, depth, budget)
		fields[string(name)] = c.toGoWithin(value, depth, budget)
	}
	return fields
}

// listLength returns the last integer key of a table that is read as a list, with nil in its holes.
func (c call) listLength(table *lua.LTable) int {
	const maxHoles = 1 << 16
	length := tables.LastIndex(table)
	if length-tables.Length(table) <= maxHoles {
		return length
	}
	entries := 0
	for range tables.All(table) {
		entries++
	}
	if length-entries > maxHoles {
		c.fail("a table with the key %d and %d in all is too sparse for a list; use strings as its keys",
			length, entries)
	}
	return length
}

// toLua converts a Go value: one of a class to userdata, and slices, maps and structs to tables.
func (m *Module) toLua(value any) lua.LValue {
	switch value := value.(type) {
	case nil:
		return lua.LNil
	case *client.Array:
		return &lua.LUserData{Value: value, Metatable: m.tensors}
	case opaque:
		return value.LValue
	case lua.LValue:
		return value
	}
	v := reflect.ValueOf(value)
	switch meta := m.classes[v.Type()]; {
	case v.Kind() == reflect.Pointer && v.IsNil():
		return lua.LNil
	case meta != nil:
		const bytesPerStep = 256
		_, bytes := weigh(value)
		m.machine.Spend(m.thread, int(bytes/bytesPerStep))
		return &lua.LUserData{Value: value, Metatable: meta}
	case v.CanInt():
		return lua.LNumber(v.Int())
	case v.CanUint():
		return lua.LNumber(v.Uint())
	case v.CanFloat():
		return lua.LNumber(v.Float())
	case v.Kind() == reflect.Bool:
		return lua.LBool(v.Bool())
	case v.Kind() == reflect.String:
		m.machine.ReserveString(m.thread, int64(v.Len()))
		return lua.LString(v.String())
	default:
		return m.tableOf(v)
	}
}

func (m *Module) tableOf(v reflect.Value) *lua.LTable {
	switch v.Kind() {
	case reflect.Slice:
		m.machine.Spend(m.thread, v.Len())
		return m.listOf(v, m.toLua)
	case reflect.Map:
		return m.mapOf(v, m.toLua)
	case reflect.Struct:
		table := m.thread.CreateTable(0, v.NumField())
		for field, value := range v.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			table.RawSetString(cmp.Or(key, strings.ToLower(field.Name)), m.toLua(value.Interface()))
		}
		return table
	default:
		panic(fmt.Sprintf("a %v has no form in Lua", v.Type()))
	}
}

// listOf converts a slice or an array.
func (m *Module) listOf(v reflect.Value, convert func(any) lua.LValue) *lua.LTable {
	table := m.thread.CreateTable(v.Len(), 0)
	for i := range v.Len() {
		table.RawSetInt(i+1, convert(v.Index(i).Interface()))
	}
	return table
}

// mapOf converts a map with string keys. They go in sorted, which is the order that pairs then gives.
func (m *Module) mapOf(v reflect.Value, convert func(any) lua.LValue) *lua.LTable {
	table, keys := m.thread.CreateTable(0, v.Len()+1), v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	for _, key := range keys {
		table.RawSetString(key.String(), convert(v.MapIndex(key).Interface()))
	}
	return table
}
