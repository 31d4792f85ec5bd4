package machine

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/tables"
)

// Set is rawset(t, key, value), for a key that is neither nil nor NaN.
func (m *Machine) Set(t *lua.LTable, key, value lua.LValue) {
	if m.hostsOwn { // Its library and its host read tables as gopher-lua lays them out.
		m.reserve(m.Main.G.CurrentThread, tables.GapBytes(t, key))
		t.RawSet(key, value)
		return
	}
	m.BeforeStore(t)
	tables.Set(t, key, value)
}

// Index is object[key].
func Index(L *lua.LState, object, key lua.LValue) lua.LValue {
	if value := lookUpField(L, object, key); value != nil {
		return value
	}
	return L.GetTable(object, key)
}

// lookUpField returns object[key] if tables alone decide it, and otherwise Go's nil.
func lookUpField(L *lua.LState, object, key lua.LValue) lua.LValue {
	for range lua.MaxTableGetLoop {
		t, isTable := object.(*lua.LTable)
		if isTable {
			if value := tables.Get(t, key); !isNil(value) || isNil(t.Metatable) {
				return value
			}
		}
		object = L.GetMetaField(object, "__index")
		if isTable && isNil(object) {
			return lua.LNil
		}
		if !isIndexable(object) {
			break
		}
	}
	return nil
}

// store does `object[key] = value` if tables alone decide it, and reports whether they did.
func (m *Machine) store(L *lua.LState, object, key, value lua.LValue) bool {
	if !isValidKey(key) {
		return false
	}
	for range lua.MaxTableGetLoop {
		t, isTable := object.(*lua.LTable)
		handler := lua.LNil
		if !isTable || !isNil(t.Metatable) && isNil(tables.Get(t, key)) {
			handler = L.GetMetaField(object, "__newindex")
		}
		if isTable && isNil(handler) {
			m.BeforeStore(t)
			tables.Set(t, key, value)
			return true
		}
		if !isIndexable(handler) {
			break
		}
		object = handler
	}
	return false
}

// isIndexable reports whether an __index or __newindex is indexed in its turn, and not called.
func isIndexable(handler lua.LValue) bool {
	return !isNil(handler) && handler.Type() != lua.LTFunction
}

// isNil is faster than == on two interfaces.
func isNil(v lua.LValue) bool {
	_, ok := v.(*lua.LNilType)
	return ok
}

// isValidKey reports whether key is neither nil nor NaN.
func isValidKey(key lua.LValue) bool {
	if x, ok := key.(lua.LNumber); ok {
		return !math.IsNaN(float64(x))
	}
	return !isNil(key)
}
