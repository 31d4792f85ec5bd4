// Package session is the Lua state of one run of the command, which its scripts and its REPL share.
package session

import (
	"bufio"
	"context"
	"errors"
	"io/fs"
	"os"

	lua "github.com/yuin/gopher-lua"
	"golang.org/x/term"

	"github.com/tlua/tlua/bindings"
	"github.com/tlua/tlua/bindings/plot"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/runtime/client"
)

// Options configure [Open].
type Options struct {
	// Sandbox lets scripts read only Files, which may be nil.
	Sandbox bool
	Files   fs.FS
	// DumpIR names the compiler passes after which each program is written to standard error.
	DumpIR []string
}

// Session is a Lua state with tl, on the standard streams.
type Session struct {
	VM     *luavm.VM
	Module *bindings.Module
	// Stdin is the one buffer on standard input, so that io.read and the REPL take lines in turn.
	Stdin *bufio.Reader
	// Help is tl.help, which is also a global.
	Help lua.LValue

	options Options
	input   *input
	// halt ends the call in progress, whatever pcall does.
	halt context.CancelCauseFunc
	// sources holds the text of the chunks that have been run, by name.
	sources map[string][]string
}

// Open fails only for an unknown pass.
func Open(options Options) (s *Session, err error) {
	s = &Session{options: options, input: &input{source: os.Stdin}, sources: map[string][]string{}}
	s.Stdin = bufio.NewReader(s.input)
	language := luavm.Options{Stdin: s.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.LookupEnv}
	tensors := bindings.Options{
		Stderr:   os.Stderr,
		Terminal: term.IsTerminal(int(os.Stderr.Fd())),
		Plotter:  plot.New(),
		Debug:    client.Debug{Dump: options.DumpIR, Output: os.Stderr},
	}
	if options.Sandbox {
		language.Sandbox = &luavm.Sandbox{Files: options.Files}
		tensors.Confined, tensors.Files = true, options.Files
	}
	s.VM = luavm.New(language)
	L := s.VM.State()
	s.Module, err = bindings.Open(L, tensors)
	if err != nil {
		s.VM.Close()
		return nil, err
	}
	s.Help = L.GetField(L.GetGlobal("tl"), "help")
	L.SetGlobal("help", s.Help)
	if options.Sandbox {
		L.SetField(L.GetGlobal("os"), "exit", L.NewFunction(s.exit))
	}
	return s, nil
}

// Close closes the files that scripts left open.
func (s *Session) Close() {
	_ = s.Module.Close() // It cannot fail.
	s.VM.Close()
}

// exit is the os.exit of a sandbox. A host's sandbox has none, but here the script is the whole program.
func (s *Session) exit(L *lua.LState) int {
	status := &luavm.Exit{}
	if L.Get(1) == lua.LFalse {
		status.Code = 1
	} else if L.Get(1) != lua.LTrue {
		status.Code = L.OptInt(1, 0)
	}
	s.halt(status)
	luavm.Raise(L, status.Error())
	return 0
}

// Run compiles a chunk and calls it.
func (s *Session) Run(ctx context.Context, name, source string, args ...lua.LValue) error {
	s.sources[name] = splitLines(source)
	chunk, err := luavm.Load(s.VM.State(), name, source)
	if err != nil {
		return s.Locate(err)
	}
	_, err = s.Call(ctx, chunk, args...)
	return err
}

// Call is [luavm.VM.Call], except that the end of ctx also stops a read of standard input, and that
// a Lua error is a [*Failure].
func (s *Session) Call(ctx context.Context, f lua.LValue, args ...lua.LValue) ([]lua.LValue, error) {
	ctx, s.halt = context.WithCancelCause(ctx)
	defer s.halt(nil)
	var results []lua.LValue
	err := s.Reading(ctx, func() (err error) {
		results, err = s.VM.Call(ctx, f, args...)
		return err
	})
	if exit, ok := errors.AsType[*luavm.Exit](context.Cause(ctx)); ok {
		return nil, exit
	}
	return results, s.Locate(err)
}

// Reading runs f, in which a read of Stdin fails as soon as ctx ends.
func (s *Session) Reading(ctx context.Context, f func() error) error {
	s.input.interrupt.Store(new(ctx.Done()))
	defer s.input.interrupt.Store(nil)
	if err := f(); err != nil {
		return err
	}
	return ctx.Err() // A script may have ignored the failed read.
}
