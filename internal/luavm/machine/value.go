package machine

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/number"
	"github.com/tlua/tlua/internal/luavm/peek"
)

// AsString returns a string, or the text of a number.
func AsString(v lua.LValue) (string, bool) {
	switch v := v.(type) {
	case lua.LString:
		return string(v), true
	case lua.LNumber:
		return number.Format(float64(v)), true
	}
	return "", false
}

// AsNumber returns a number, or the value of a string that reads as one.
func AsNumber(v lua.LValue) (float64, bool) {
	switch v := v.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		return number.Parse(string(v))
	}
	return 0, false
}

// ToStringValue is Lua's tostring, which passes on whatever __tostring returns.
func ToStringValue(L *lua.LState, v lua.LValue) lua.LValue {
	if method := L.GetMetaField(v, "__tostring"); method != lua.LNil {
		return Call1(L, method, v)
	}
	if text, ok := AsString(v); ok {
		return lua.LString(text)
	}
	return lua.LString(v.String())
}

// ToString is ToStringValue for a caller that needs text.
func ToString(L *lua.LState, v lua.LValue) string {
	text, ok := AsString(ToStringValue(L, v))
	if !ok {
		Errorf(L, "'__tostring' must return a string")
	}
	return text
}

// Less is a < b.
func Less(L *lua.LState, a, b lua.LValue) bool {
	if x, ok := a.(lua.LNumber); ok {
		if y, ok := b.(lua.LNumber); ok {
			return x < y
		}
	}
	if x, ok := a.(lua.LString); ok {
		if y, ok := b.(lua.LString); ok {
			return x < y
		}
	}
	method := L.GetMetaField(a, "__lt")
	if a.Type() != b.Type() || method == lua.LNil || method != L.GetMetaField(b, "__lt") {
		Raise(L, compareError(a, b))
	}
	return lua.LVAsBool(Call1(L, method, a, b))
}

// arrayIndex returns key if gopher-lua keeps it in a table's array, or else 0.
func arrayIndex(key lua.LValue) int {
	if x, ok := key.(lua.LNumber); ok && x >= 1 && x < lua.LNumber(lua.MaxArrayIndex) && x == lua.LNumber(int(x)) {
		return int(x)
	}
	return 0
}

// Length is #t. Unlike LTable.Len it takes logarithmic time after elements
// were removed, and among the borders of a table with holes it nearly always
// picks the one that PUC does.
func Length(t *lua.LTable) int {
	array := *peek.Array(t)
	filled := func(i int) bool { return 0 < i && i <= len(array) && array[i-1] != lua.LNil }
	n := len(array)
	constructed := n == cap(array) // a constructor sizes the array exactly
	if filled(n) && (constructed || filled(1) && filled(n-1)) {
		return n
	}
	low, high := 0, n
	if !constructed {
		for high = 1; filled(high); high *= 2 {
			low = high
		}
	}
	for high-low > 1 {
		if middle := (low + high) / 2; filled(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}
