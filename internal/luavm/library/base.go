package library

import (
	"errors"
	"io"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/number"
)

func (l *Library) openBase() {
	L := l.machine.Main
	globals := l.publish("_G", L.Env)
	globals.RawSetString("_VERSION", lua.LString(lua.LuaVersion))
	pairsStep, ipairsStep := L.NewFunction(next), L.NewFunction(nextIndex)
	globals.RawSetString("next", pairsStep)
	l.add(globals, functions{
		"assert":         assert,
		"collectgarbage": l.collectGarbage,
		"dofile":         l.doFile,
		"error":          raise,
		"gcinfo":         func(L *lua.LState) int { return give(L, lua.LNumber(machine.HeapBytes()>>10)) },
		"getfenv":        getEnvironment,
		"getmetatable":   func(L *lua.LState) int { return give(L, L.GetMetatable(checkAny(L, 1))) },
		"ipairs":         iterate(ipairsStep, lua.LNumber(0)),
		"load":           l.load,
		"loadfile":       l.loadFile,
		"loadstring":     l.loadString,
		"newproxy":       l.newProxy,
		"pairs":          iterate(pairsStep, lua.LNil),
		"pcall":          l.pcall,
		"print":          l.print,
		"rawequal":       func(L *lua.LState) int { return give(L, lua.LBool(checkAny(L, 1) == checkAny(L, 2))) },
		"rawget":         rawGet,
		"rawset":         l.rawSet,
		"select":         selectArguments,
		"setfenv":        l.setEnvironment,
		"setmetatable":   l.setMetatable,
		"tonumber":       l.toNumber,
		"tostring":       func(L *lua.LState) int { return give(L, machine.ToStringValue(L, checkAny(L, 1))) },
		"type":           func(L *lua.LState) int { return give(L, lua.LString(checkAny(L, 1).Type().String())) },
		"unpack":         l.unpack,
		"xpcall":         l.xpcall,
	})
}

func assert(L *lua.LState) int {
	if machine.IsTrue(L, checkAny(L, 1)) {
		return L.GetTop()
	}
	if message := L.Get(2); message != lua.LNil && !lua.LVCanConvToString(message) {
		L.Error(message, 0)
	}
	machine.Errorf(L, "%s", optional(L, 2, checkString, "assertion failed!"))
	return 0
}

// raise is the function error.
func raise(L *lua.LState) int {
	level := optional(L, 2, checkInt, 1)
	if message, ok := machine.AsString(L.Get(1)); ok && level > 0 {
		machine.Raise(L, machine.Where(L, level)+message)
	}
	L.Error(L.Get(1), 0)
	return 0
}

func (l *Library) pcall(L *lua.LState) int {
	checkAny(L, 1)
	return l.protect(L, nil)
}

func (l *Library) xpcall(L *lua.LState) int {
	handler := checkAny(L, 2)
	L.SetTop(1)
	return l.protect(L, handler)
}

func (l *Library) protect(L *lua.LState, handler lua.LValue) int {
	if thrown := l.machine.PCall(L, L.GetTop()-1, handler); thrown != nil {
		return give(L, lua.LFalse, thrown)
	}
	L.Insert(lua.LTrue, 1)
	return L.GetTop()
}

func (l *Library) print(L *lua.LState) int {
	toString, line := L.GetField(L.Env, "tostring"), l.newBuilder(L)
	for i := 1; i <= L.GetTop(); i++ {
		text, ok := machine.AsString(machine.Call1(L, toString, L.Get(i)))
		if !ok {
			machine.Errorf(L, "'tostring' must return a string to 'print'")
		}
		if i > 1 {
			line.add("\t")
		}
		line.add(text)
	}
	line.add("\n")
	if _, err := io.WriteString(l.host.Stdout, string(line.value())); err != nil {
		machine.Errorf(L, "print: %s", reason(err))
	}
	return 0
}

// selectArguments is select. Its results are on top of the stack already, so it only counts them.
func selectArguments(L *lua.LState) int {
	count := L.GetTop() - 1
	if text, ok := L.Get(1).(lua.LString); ok && strings.HasPrefix(string(text), "#") {
		return give(L, lua.LNumber(count))
	}
	first := checkInt(L, 1)
	if first < 0 {
		first += count + 1
	}
	if first < 1 {
		badArgument(L, 1, "index out of range")
	}
	return max(count-first+1, 0)
}

func (l *Library) toNumber(L *lua.LState) int {
	base := optional(L, 2, checkInt, 10)
	if text, ok := L.Get(1).(lua.LString); ok {
		const digitsPerStep = 8
		l.machine.Spend(L, len(text)/digitsPerStep)
	}
	if base == 10 {
		if x, ok := machine.AsNumber(checkAny(L, 1)); ok {
			return give(L, lua.LNumber(x))
		}
		return give(L, lua.LNil)
	}
	digits, negative := number.CutSign(strings.Trim(checkString(L, 1), number.Space))
	if base < 2 || base > 36 {
		badArgument(L, 2, "base out of range")
	}
	if base == 16 {
		digits, _ = number.CutHexPrefix(digits)
	}
	n, err := strconv.ParseUint(digits, base, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return give(L, lua.LNil)
	}
	if negative && err == nil {
		n = -n // wraps around, as C's strtoul does
	}
	return give(L, lua.LNumber(n))
}

func (l *Library) collectGarbage(L *lua.LState) int {
	options := []string{"collect", "count", "step", "setpause", "setstepmul", "stop", "restart"}
	switch options[checkOption(L, 1, "collect", options...)] {
	case "collect":
		l.machine.CollectGarbage(L)
		l.closeDroppedFiles()
	case "count":
		return give(L, lua.LNumber(machine.HeapBytes())/1024)
	case "step":
		l.machine.CollectWeakIfDue()
		return give(L, lua.LTrue)
	case "setpause", "setstepmul":
		return give(L, lua.LNumber(200)) // PUC's default for both
	}
	return give(L, lua.LNumber(0))
}
