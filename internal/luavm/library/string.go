package library

import (
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
)

// scannedPerStep is how many bytes of a string are searched or edited for the price of one instruction.
const scannedPerStep = 16

func (l *Library) openString() {
	module := l.module("string", functions{
		"byte":    l.byteCodes,
		"char":    fromCodes,
		"dump":    refuse("unable to dump given function"),
		"find":    l.find,
		"format":  l.format,
		"gfind":   l.gmatch,
		"gmatch":  l.gmatch,
		"gsub":    l.gsub,
		"len":     func(L *lua.LState) int { return give(L, lua.LNumber(len(checkString(L, 1)))) },
		"lower":   l.editBytes(func(text []byte) { switchCase(text, 'A', 'Z') }),
		"match":   l.match,
		"rep":     l.repeat,
		"reverse": l.editBytes(slices.Reverse),
		"sub":     l.substring,
		"upper":   l.editBytes(func(text []byte) { switchCase(text, 'a', 'z') }),
	})
	metatable := l.machine.Main.CreateTable(0, 8)
	metatable.RawSetString("__index", module)
	machine.AddStringArithmetic(metatable)
	l.machine.Main.SetMetatable(lua.LString(""), metatable)
}

// fromEnd resolves a position that counts from the end when it is negative.
func fromEnd(position int, text string) int {
	if position < 0 {
		return max(position+len(text)+1, 0)
	}
	return position
}

// between returns the bytes from first to last, counted from 1 and clipped to text.
func between(text string, first, last int) string {
	first, last = max(fromEnd(first, text), 1), min(fromEnd(last, text), len(text))
	if first > last {
		return ""
	}
	return text[first-1 : last]
}

func (l *Library) substring(L *lua.LState) int {
	text, first, last := checkString(L, 1), checkInt(L, 2), optional(L, 3, checkInt, -1)
	return give(L, l.part(L, between(text, first, last)))
}

// part copies a piece of a string, which would otherwise keep all of it in memory.
func (l *Library) part(L *lua.LState, piece string) lua.LString {
	l.machine.ReserveString(L, int64(len(piece)))
	return lua.LString(strings.Clone(piece))
}

func (l *Library) byteCodes(L *lua.LState) int {
	text, first := checkString(L, 1), optional(L, 2, checkInt, 1)
	text = between(text, first, optional(L, 3, checkInt, first))
	if len(text) > maxResults {
		machine.Errorf(L, "stack overflow (string slice too long)")
	}
	l.machine.Spend(L, len(text))
	for i := range len(text) {
		L.Push(lua.LNumber(text[i]))
	}
	return len(text)
}

func fromCodes(L *lua.LState) int {
	text := make([]byte, L.GetTop())
	for i := range text {
		code := checkInt(L, i+1)
		if code < 0 || code > math.MaxUint8 {
			badArgument(L, i+1, "invalid value")
		}
		text[i] = byte(code)
	}
	return give(L, lua.LString(text))
}

func (l *Library) editBytes(edit func([]byte)) lua.LGFunction {
	return func(L *lua.LState) int {
		text := checkString(L, 1)
		l.machine.ReserveString(L, int64(len(text)))
		l.machine.Spend(L, len(text)/scannedPerStep)
		edited := []byte(text)
		edit(edited)
		return give(L, lua.LString(edited))
	}
}

// switchCase changes the case of the ASCII letters from first to last.
func switchCase(text []byte, first, last byte) {
	for i, c := range text {
		if first <= c && c <= last {
			text[i] ^= 'a' - 'A'
		}
	}
}

func (l *Library) repeat(L *lua.LState) int {
	text, count := checkString(L, 1), max(checkInt(L, 2), 0)
	length := min(float64(len(text))*float64(count), 1<<62) // The product of two ints might overflow.
	l.machine.ReserveString(L, int64(length))
	return give(L, lua.LString(strings.Repeat(text, count)))
}
