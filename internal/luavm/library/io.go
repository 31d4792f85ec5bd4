package library

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
)

const overwrite = os.O_WRONLY | os.O_CREATE | os.O_TRUNC

func (l *Library) openIO() {
	l.fileMetatable = l.add(l.machine.Main.CreateTable(0, 9), functions{
		"__tostring": describeFile,
		"close":      func(L *lua.LState) int { return giveStatus(L, "", l.closeFile(checkFile(L))) },
		"flush":      nothingBuffered,
		"lines":      func(L *lua.LState) int { return l.lineIterator(L, checkFile(L), false) },
		"read":       func(L *lua.LState) int { return l.read(L, checkFile(L), 2) },
		"seek":       seek,
		"setvbuf":    nothingBuffered,
		"write":      func(L *lua.LState) int { return l.write(L, checkFile(L), 2) },
	})
	l.fileMetatable.RawSetString("__index", l.fileMetatable)
	module := l.module("io", functions{
		"close":  l.closeOutput,
		"flush":  func(L *lua.LState) int { return give(L, lua.LTrue) },
		"input":  func(L *lua.LState) int { return l.redirect(L, &l.input, readOnly) },
		"lines":  l.lines,
		"open":   l.open,
		"output": func(L *lua.LState) int { return l.redirect(L, &l.output, overwrite) },
		"read":   func(L *lua.LState) int { return l.read(L, standard(L, l.input, "input"), 1) },
		"type":   fileType,
		"write":  func(L *lua.LState) int { return l.write(L, standard(L, l.output, "output"), 1) },
	})
	if !l.host.Sandboxed {
		l.add(module, functions{"popen": l.openProcess, "tmpfile": l.temporaryFile})
	}
	l.stdin = newFile(l.host.Stdin, nil, nil)
	l.input, l.output = l.newHandle(l.stdin), l.newHandle(newFile(nil, l.host.Stdout, nil))
	module.RawSetString("stdin", l.input)
	module.RawSetString("stdout", l.output)
	module.RawSetString("stderr", l.newHandle(newFile(nil, l.host.Stderr, nil)))
}

// nothingBuffered is flush and setvbuf.
func nothingBuffered(L *lua.LState) int {
	checkFile(L)
	return give(L, lua.LTrue)
}

// standard returns the default input or output, which must be open.
func standard(L *lua.LState, handle *lua.LUserData, role string) *file {
	f := asFile(handle)
	if f.closed {
		machine.Errorf(L, "standard %s file is closed", role)
	}
	return f
}

func (l *Library) open(L *lua.LState) int {
	name, mode := checkString(L, 1), optional(L, 2, checkString, "r")
	var flags int
	switch mode[:min(len(mode), 1)] {
	case "r":
		flags = readOnly
	case "w":
		flags = overwrite
	case "a":
		flags = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	default:
		return giveStatus(L, name, syscall.EINVAL)
	}
	if strings.Contains(mode, "+") {
		flags = flags&^os.O_WRONLY | os.O_RDWR
	}
	f, err := l.openFile(L, name, flags)
	if err != nil {
		return giveStatus(L, name, err)
	}
	return give(L, l.newHandle(f))
}

// mustOpen opens the file that the first argument names.
func (l *Library) mustOpen(L *lua.LState, flags int) *lua.LUserData {
	name := checkString(L, 1)
	f, err := l.openFile(L, name, flags)
	if err != nil {
		badArgument(L, 1, name+": "+reason(err))
	}
	return l.newHandle(f)
}

// redirect is io.input and io.output.
func (l *Library) redirect(L *lua.LState, current **lua.LUserData, flags int) int {
	if target := L.Get(1); lua.LVCanConvToString(target) {
		*current = l.mustOpen(L, flags)
	} else if target != lua.LNil {
		checkFile(L)
		*current = target.(*lua.LUserData)
	}
	return give(L, *current)
}

// closeOutput is io.close, which closes the default output if it is given no file.
func (l *Library) closeOutput(L *lua.LState) int {
	if L.GetTop() == 0 {
		L.Push(l.output)
	}
	return giveStatus(L, "", l.closeFile(checkFile(L)))
}

func (l *Library) lines(L *lua.LState) int {
	if L.Get(1) == lua.LNil {
		return l.lineIterator(L, standard(L, l.input, "input"), false)
	}
	return l.lineIterator(L, asFile(l.mustOpen(L, readOnly)), true)
}

func (l *Library) write(L *lua.LState, f *file, first int) int {
	text := l.newBuilder(L)
	for n := first; n <= L.GetTop(); n++ {
		text.add(checkString(L, n))
	}
	return giveStatus(L, "", f.write(string(text.value())))
}

func seek(L *lua.LState) int {
	f, whence := checkFile(L), checkOption(L, 2, "cur", "set", "cur", "end")
	position, err := f.seek(int64(optional(L, 3, checkInt, 0)), whence)
	if err != nil {
		return giveStatus(L, "", err)
	}
	return give(L, lua.LNumber(position))
}

func (l *Library) temporaryFile(L *lua.LState) int {
	l.makeRoomForFile(L)
	stream, err := os.CreateTemp("", "lua_")
	if err != nil {
		return giveStatus(L, "", err)
	}
	return give(L, l.newHandle(newFile(stream, stream, func() error {
		return errors.Join(stream.Close(), os.Remove(stream.Name()))
	})))
}

func fileType(L *lua.LState) int {
	switch f := asFile(checkAny(L, 1)); {
	case f == nil:
		return give(L, lua.LNil)
	case f.closed:
		return give(L, lua.LString("closed file"))
	}
	return give(L, lua.LString("file"))
}

func describeFile(L *lua.LState) int {
	if f := asFile(L.Get(1)); f != nil && f.closed {
		return give(L, lua.LString("file (closed)"))
	}
	return give(L, lua.LString(fmt.Sprintf("file (%p)", checkFile(L))))
}
