package machine

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/number"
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
		Raise(L, compareError(L, a, b))
	}
	return IsTrueAnswer(L, Call1(L, method, a, b))
}
