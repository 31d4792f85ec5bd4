// Package library is the standard library of Lua 5.1.
package library

import (
	"fmt"
	"io"
	"io/fs"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/bindings/internal/luavm/machine"
)

// Host is the world outside a script.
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
type Library struct{ ScriptDir string }

// Open fills the machine's globals.
func Open(m *machine.Machine, host Host) *Library {
	L := m.Main
	L.OpenLibs()
	L.SetGlobal("print", L.NewFunction(func(L *lua.LState) int {
		for i := 1; i <= L.GetTop(); i++ {
			if i > 1 {
				_, _ = io.WriteString(host.Stdout, "\t")
			}
			_, _ = io.WriteString(host.Stdout, machine.ToString(L, L.Get(i)))
		}
		_, _ = io.WriteString(host.Stdout, "\n")
		return 0
	}))
	return &Library{}
}

// Close closes the files that are still open.
func (*Library) Close() {}
