package library

import (
	"errors"
	"io"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/number"
	"github.com/tlua/tlua/internal/luavm/tables"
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
		"ipairs":         func(L *lua.LState) int { return give(L, ipairsStep, check[*lua.LTable](L, 1), lua.LNumber(0)) },
		"load":           l.load,
		"loadfile":       l.loadFile,
		"loadstring":     l.loadString,
		"newproxy":       l.newProxy,
		"pairs":          func(L *lua.LState) int { return give(L, pairsStep, check[*lua.LTable](L, 1), lua.LNil) },
		"pcall":          l.pcall,
		"print":          l.print,
		"rawequal":       func(L *lua.LState) int { return give(L, lua.LBool(checkAny(L, 1) == checkAny(L, 2))) },
		"rawget":         func(L *lua.LState) int { return give(L, tables.Get(check[*lua.LTable](L, 1), checkAny(L, 2))) },
		"rawset":         l.rawSet,
		"select":         selectArguments,
		"setfenv":        setEnvironment,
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

func next(L *lua.LState) int {
	key, value := tables.Next(check[*lua.LTable](L, 1), L.Get(2))
	if key == lua.LNil {
		return give(L, lua.LNil)
	}
	return give(L, key, value)
}

func nextIndex(L *lua.LState) int {
	i := checkInt(L, 2) + 1
	if value := tables.At(check[*lua.LTable](L, 1), i); value != lua.LNil {
		return give(L, lua.LNumber(i), value)
	}
	return 0
}

func (l *Library) rawSet(L *lua.LState) int {
	t, key, value := check[*lua.LTable](L, 1), checkAny(L, 2), checkAny(L, 3)
	if x, ok := key.(lua.LNumber); ok && math.IsNaN(float64(x)) {
		machine.Raise(L, "table index is NaN")
	} else if key == lua.LNil {
		machine.Raise(L, "table index is nil")
	}
	l.machine.Set(t, key, value)
	return give(L, t)
}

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

func (l *Library) unpack(L *lua.LState) int {
	t := check[*lua.LTable](L, 1)
	first, last := optional(L, 2, checkInt, 1), optional(L, 3, checkInt, tables.Length(t))
	count := max(last-first+1, 0)
	if count > maxResults {
		machine.Errorf(L, "too many results to unpack")
	}
	l.machine.Spend(L, count)
	for i := range count {
		L.Push(tables.At(t, first+i))
	}
	return count
}

// maxResults leaves room on the stack to pass the results on.
const maxResults = machine.MaxValues / 4

func (l *Library) setMetatable(L *lua.LState) int {
	t, metatable := check[*lua.LTable](L, 1), checkMetatable(L, 2)
	if L.GetMetaField(t, "__metatable") != lua.LNil {
		machine.Errorf(L, "cannot change a protected metatable")
	}
	// The interpreter refuses other metamethods that are callable tables, but would pass over this one.
	if events, ok := metatable.(*lua.LTable); ok && events.RawGetString("__eq").Type() == lua.LTTable {
		badArgument(L, 2, "__eq must be a function")
	}
	l.machine.SetMetatable(t, metatable)
	return give(L, t)
}

func (l *Library) toNumber(L *lua.LState) int {
	base := optional(L, 2, checkInt, 10)
	if text, ok := L.Get(1).(lua.LString); ok {
		l.machine.Spend(L, len(text)/8)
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
	case "count":
		return give(L, lua.LNumber(machine.HeapBytes())/1024)
	case "step":
		l.machine.CollectWeakIfDue()
		return give(L, lua.LTrue)
	case "setpause", "setstepmul":
		return give(L, lua.LNumber(200))
	}
	return give(L, lua.LNumber(0))
}

func (l *Library) newProxy(L *lua.LState) int {
	type proxy struct{}
	made := L.NewUserData()
	made.Value = proxy{}
	if model, ok := L.Get(1).(*lua.LUserData); ok && model.Value == made.Value && model.Metatable != lua.LNil {
		made.Metatable = model.Metatable
	} else if L.Get(1) == lua.LTrue {
		made.Metatable = l.newProxyMetatable(L)
	} else if lua.LVAsBool(L.Get(1)) {
		badArgument(L, 1, "boolean or proxy expected")
	}
	return give(L, made)
}

// newProxyMetatable returns an empty metatable that refuses a __gc, on which a script may depend to save its work.
func (l *Library) newProxyMetatable(L *lua.LState) *lua.LTable {
	guard := L.CreateTable(0, 1)
	guard.RawSetString("__newindex", L.NewFunction(func(L *lua.LState) int {
		if L.Get(2) == lua.LString("__gc") {
			machine.Errorf(L, "__gc is not supported, and would never be called; release the resource explicitly")
		}
		return l.rawSet(L)
	}))
	metatable := L.CreateTable(0, 1)
	metatable.Metatable = guard
	return metatable
}

// functionOrLevel returns the function that the first argument of getfenv or setfenv means.
func functionOrLevel(L *lua.LState) *lua.LFunction {
	if fn, ok := L.Get(1).(*lua.LFunction); ok {
		return fn
	}
	level := optional(L, 1, checkInt, 1)
	if level < 0 {
		badArgument(L, 1, "level must be non-negative")
	}
	frame, ok := machine.Level(L, level)
	if !ok {
		badArgument(L, 1, "invalid level")
	}
	if frame == nil {
		machine.Errorf(L, "no function environment for tail call at level %d", level)
		return nil
	}
	return frame.Fn
}

func getEnvironment(L *lua.LState) int {
	if fn := functionOrLevel(L); !fn.IsG {
		return give(L, fn.Env)
	}
	return give(L, L.Env)
}

func setEnvironment(L *lua.LState) int {
	environment := check[*lua.LTable](L, 2)
	if L.Get(1) == lua.LNumber(0) {
		L.Env = environment
		return 0
	}
	fn := functionOrLevel(L)
	if fn.IsG {
		machine.Errorf(L, "'setfenv' cannot change environment of given object")
	}
	fn.Env = environment
	return give(L, fn)
}
