package machine

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/codegen"
	"github.com/tlua/tlua/internal/luavm/number"
	"github.com/tlua/tlua/internal/luavm/peek"
	"github.com/tlua/tlua/internal/luavm/tables"
)

// helper makes a function that stands in for an instruction. Having no
// environment marks it, so that stack levels and tracebacks leave it out.
func helper(run lua.LGFunction) *lua.LFunction { return &lua.LFunction{IsG: true, GFunction: run} }

func isHelper(frame *peek.Frame) bool { return frame.Fn.Env == nil }

func (m *Machine) newHelpers() *codegen.Helpers {
	helpers := &codegen.Helpers{
		Concat:    standsFor("__concat", helper(m.concat)),
		Length:    standsFor("__len", helper(length)),
		Mod:       standsFor("__mod", arithmetic('%', "__mod")),
		Pow:       standsFor("__pow", arithmetic('^', "__pow")),
		SignZero:  helper(signZero),
		ForBounds: helper(forBounds),
		Spread:    helper(m.spread),
		NewProbe:  newProbe,
	}
	if !m.hostsOwn {
		helpers.Shortcut = &shortcut{m}
	}
	return helpers
}

// AddStringArithmetic gives the metatable of strings their arithmetic. Without
// it the interpreter reads "010" as octal and "1_0" as ten.
func AddStringArithmetic(metatable *lua.LTable) {
	for i, event := range []string{"__add", "__sub", "__mul", "__div", "__mod", "__pow"} {
		metatable.RawSetString(event, arithmetic("+-*/%^"[i], event))
	}
	metatable.RawSetString("__unm", helper(func(L *lua.LState) int {
		x, ok := AsNumber(L.Get(1))
		if !ok {
			raiseOperandError(L, arithmeticVerb, 1)
		}
		L.Push(lua.LNumber(-x))
		return 1
	}))
}

func arithmetic(operator byte, event string) *lua.LFunction {
	return helper(func(L *lua.LState) int {
		a, b := L.Get(1), L.Get(2)
		x, leftIsNumber := AsNumber(a)
		y, rightIsNumber := AsNumber(b)
		if leftIsNumber && rightIsNumber {
			L.Push(lua.LNumber(number.Apply(operator, x, y)))
			return 1
		}
		method := metamethod(L, event, a, b)
		switch {
		case method != nil:
			L.Push(Call1(L, method, a, b))
		case leftIsNumber:
			raiseOperandError(L, arithmeticVerb, 2)
		default:
			raiseOperandError(L, arithmeticVerb, 1)
		}
		return 1
	})
}

// metamethod returns the first operand's handler for event, other than a helper, or nil.
func metamethod(L *lua.LState, event string, operands ...lua.LValue) lua.LValue {
	for _, operand := range operands {
		method := L.GetMetaField(operand, event)
		fn, isFunction := method.(*lua.LFunction)
		isOurs := isFunction && fn.Env == nil
		if method != lua.LNil && !isOurs {
			return method
		}
	}
	return nil
}

// signZero computes a result of zero again, to get its sign. See [codegen.Helpers] for this and those below.
func signZero(L *lua.LState) int {
	a, leftIsNumber := L.Get(2).(lua.LNumber)
	b, rightIsNumber := L.Get(3).(lua.LNumber)
	if leftIsNumber && rightIsNumber { // or else a metamethod gave the result, sign and all
		L.Push(lua.LNumber(number.Apply(byte(L.Get(1).(lua.LNumber)), float64(a), float64(b))))
	}
	return 1
}

func length(L *lua.LState) int {
	switch v := L.Get(1).(type) {
	case *lua.LTable:
		L.Push(lua.LNumber(tables.Length(v)))
	case lua.LString:
		L.Push(lua.LNumber(len(v)))
	default:
		method := metamethod(L, "__len", v)
		if method == nil {
			raiseOperandError(L, "get length of", 1)
		}
		L.Push(Call1(L, method, v, lua.LNil))
	}
	return 1
}

// concat works from the right, joining each run of strings and numbers at once.
func (m *Machine) concat(L *lua.LState) int {
	for last := L.GetTop(); last > 1; last = L.GetTop() {
		first := last + 1
		for first > 1 && lua.LVCanConvToString(L.Get(first-1)) {
			first--
		}
		if first < last {
			L.Replace(first, m.join(L, first, last))
			L.SetTop(first)
			continue
		}
		a, b := L.Get(last-1), L.Get(last)
		method := metamethod(L, "__concat", a, b)
		if method == nil && lua.LVCanConvToString(a) {
			raiseOperandError(L, "concatenate", last)
		} else if method == nil {
			raiseOperandError(L, "concatenate", last-1)
		}
		L.Replace(last-1, Call1(L, method, a, b))
		L.SetTop(last - 1)
	}
	return 1
}

func (m *Machine) join(L *lua.LState, first, last int) lua.LString {
	parts := make([]string, 0, 8)
	var size int64
	for i := first; i <= last; i++ {
		part, _ := AsString(L.Get(i))
		parts = append(parts, part)
		size += int64(len(part))
	}
	m.ReserveString(L, size)
	return lua.LString(strings.Join(parts, ""))
}

func forBounds(L *lua.LState) int {
	for i := 1; i <= 3; i++ {
		if text, ok := L.Get(i).(lua.LString); ok {
			if x, ok := number.Parse(string(text)); ok {
				L.Replace(i, lua.LNumber(x))
			}
		}
	}
	return 3
}

func (m *Machine) spread(L *lua.LState) int {
	t, count := L.Get(1).(*lua.LTable), int(L.Get(2).(lua.LNumber))
	stack := peek.ValuesOf(L)
	values := stack.Array[peek.Top(L).LocalBase+2 : stack.Top]
	m.spendBytes(L, len(values)*valueBytes)
	tables.SetList(t, count, values)
	return 0
}
