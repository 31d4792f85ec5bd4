package library

import (
	"os"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
)

func (l *Library) openOS() {
	started := time.Now()
	module := l.module("os", functions{
		"clock":     func(L *lua.LState) int { return give(L, lua.LNumber(time.Since(started).Seconds())) },
		"date":      l.date,
		"difftime":  secondsBetween,
		"getenv":    l.getenv,
		"setlocale": setLocale,
		"time":      epochSeconds,
	})
	if l.host.Sandboxed {
		return
	}
	l.add(module, functions{
		"execute": l.execute,
		"exit":    l.exit,
		"remove":  removeFile,
		"rename":  rename,
		"tmpname": temporaryName,
	})
}

func (l *Library) getenv(L *lua.LState) int {
	if value, ok := l.host.Getenv(checkString(L, 1)); ok {
		return give(L, lua.LString(value))
	}
	return give(L, lua.LNil)
}

// exit also takes true and false, as later Luas do.
func (l *Library) exit(L *lua.LState) int {
	var code int
	if L.Get(1) == lua.LFalse {
		code = 1
	} else if L.Get(1) != lua.LTrue {
		code = optional(L, 1, checkInt, 0)
	}
	l.machine.Halt(L, ExitCode(code))
	return 0
}

func secondsBetween(L *lua.LState) int {
	later, earlier := checkInt(L, 1), optional(L, 2, checkInt, 0)
	return give(L, lua.LNumber(later-earlier))
}

func removeFile(L *lua.LState) int {
	name := checkString(L, 1)
	return giveStatus(L, name, os.Remove(name))
}

func rename(L *lua.LState) int {
	name := checkString(L, 1)
	return giveStatus(L, name, os.Rename(name, checkString(L, 2)))
}

func temporaryName(L *lua.LState) int {
	stream, err := os.CreateTemp("", "lua_")
	if err != nil || stream.Close() != nil {
		machine.Errorf(L, "unable to generate a unique filename")
	}
	return give(L, lua.LString(stream.Name()))
}

func setLocale(L *lua.LState) int {
	switch optional(L, 1, checkString, "") {
	case "", "C", "POSIX":
		return give(L, lua.LString("C"))
	}
	return give(L, lua.LNil)
}
