// Package library is the standard library of Lua 5.1. It follows the reference implementation, PUC Lua, down to its
// messages. A function whose work grows with its arguments pays for it with Spend, against a sandbox's step limit.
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
	input, output *lua.LUserData // the defaults of io.read and io.write
	// openFiles has the function that closes each. It is weak, so that a file which the script drops is closed.
	openFiles      map[weak.Pointer[file]]func() error
	collectFilesAt int // how many open files make it worth looking for dropped ones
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
	l := &Library{
		machine:        m,
		host:           host,
		loaded:         m.Main.NewTable(),
		openFiles:      map[weak.Pointer[file]]func() error{},
		collectFilesAt: maxSandboxFiles,
	}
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
	for _, close := range l.openFiles {
		_ = close() // Writes are unbuffered, so their errors were reported.
	}
	clear(l.openFiles)
}

// add stores functions in sorted order, which is the order that pairs then gives.
func (l *Library) add(table *lua.LTable, fns functions) *lua.LTable {
	for _, name := range slices.Sorted(maps.Keys(fns)) {
		table.RawSetString(name, l.machine.Main.NewFunction(l.machine.Watched(fns[name])))
	}
	return table
}

// publish makes a module a global, and known to require.
func (l *Library) publish(name string, module *lua.LTable) *lua.LTable {
	l.machine.Main.Env.RawSetString(name, module)
	l.loaded.RawSetString(name, module)
	return module
}

func (l *Library) module(name string, fns functions) *lua.LTable {
	return l.publish(name, l.add(l.machine.Main.CreateTable(0, len(fns)), fns))
}

// give pushes the results of a Go function and counts them, for "return give(L, x, y)".
func give(L *lua.LState, values ...lua.LValue) int {
	for _, v := range values {
		L.Push(v)
	}
	return len(values)
}

// refuse makes a function that only raises an error.
func refuse(message string) lua.LGFunction {
	return func(L *lua.LState) int {
		machine.Errorf(L, "%s", message)
		return 0
	}
}
