// Package library is the standard library of Lua 5.1.
package library

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"weak"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
)

// Host is the world outside a script. Any part may be nil.
type Host struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(string) (string, bool)
	Sandboxed      bool  // leaves out processes, the file system and most of debug
	Files          fs.FS // what a sandboxed script may read
}

// ExitCode is the cause of a halt by os.exit.
type ExitCode int

func (c ExitCode) Error() string { return fmt.Sprintf("os.exit(%d)", int(c)) }

// Library is the state behind one machine's standard functions.
type Library struct {
	ScriptDir string // where require looks first
	Random    Random

	machine       *machine.Machine
	host          Host
	loaded        *lua.LTable
	fileMetatable *lua.LTable
	stdin         *file
	input, output *lua.LUserData              // the defaults of io.read and io.write
	openFiles     map[weak.Pointer[file]]bool // weak, so that a dropped file gives back its descriptor
}

type functions map[string]lua.LGFunction

// Open fills the machine's globals.
func Open(m *machine.Machine, host Host) *Library {
	if host.Stdin == nil {
		host.Stdin = strings.NewReader("")
	}
	if host.Stdout == nil {
		host.Stdout = io.Discard
	}
	if host.Stderr == nil {
		host.Stderr = io.Discard
	}
	if host.Getenv == nil {
		host.Getenv = func(string) (string, bool) { return "", false }
	}
	l := &Library{machine: m, host: host, loaded: m.Main.NewTable(), openFiles: map[weak.Pointer[file]]bool{}}
	m.Main.G.Registry.RawSetString("_LOADED", l.loaded)
	l.openBase()
	l.openPackage()
	l.openCoroutine()
	l.openString()
	l.openTable()
	l.openMath()
	l.openIO()
	l.openOS()
	l.openDebug()
	return l
}

// Close closes the files that are still open.
func (l *Library) Close() {
	for pointer := range l.openFiles {
		if f := pointer.Value(); f != nil {
			_ = l.closeFile(f) // writes are unbuffered, so their errors were reported
		}
	}
}

// add stores functions in sorted order, which is the order that pairs then gives.
func (l *Library) add(table *lua.LTable, fns functions) *lua.LTable {
	for _, name := range slices.Sorted(maps.Keys(fns)) {
		table.RawSetString(name, l.machine.Main.NewFunction(l.machine.Watched(fns[name])))
	}
	return table
}

func (l *Library) publish(name string, module *lua.LTable) *lua.LTable {
	l.machine.Main.Env.RawSetString(name, module)
	l.loaded.RawSetString(name, module)
	return module
}

func (l *Library) module(name string, fns functions) *lua.LTable {
	return l.publish(name, l.add(l.machine.Main.CreateTable(0, len(fns)), fns))
}

// give returns values from a Go function.
func give(L *lua.LState, values ...lua.LValue) int {
	for _, v := range values {
		L.Push(v)
	}
	return len(values)
}

// builder makes a string whose length is not known beforehand, within the machine's limits.
type builder struct {
	machine  *machine.Machine
	state    *lua.LState
	text     strings.Builder
	reserved int64
}

func (l *Library) newBuilder(L *lua.LState) *builder { return &builder{machine: l.machine, state: L} }

func (b *builder) add(part string) {
	if size := int64(b.text.Len()) + int64(len(part)); size > b.reserved {
		b.reserved = max(size, min(2*b.reserved+64, b.machine.Limits().StringBytes))
		b.machine.ReserveString(b.state, b.reserved)
		b.text.Grow(int(b.reserved) - b.text.Len())
	}
	b.text.WriteString(part)
}

func (b *builder) value() lua.LString { return lua.LString(b.text.String()) }
