package library

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
)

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

func (l *Library) setEnvironment(L *lua.LState) int {
	environment := check[*lua.LTable](L, 2)
	if L.Get(1) == lua.LNumber(0) {
		l.machine.BeforeChange(L)
		L.Env = environment
		return 0
	}
	fn := functionOrLevel(L)
	if fn.IsG {
		machine.Errorf(L, "'setfenv' cannot change environment of given object")
	}
	l.machine.BeforeChange(fn)
	fn.Env = environment
	return give(L, fn)
}
