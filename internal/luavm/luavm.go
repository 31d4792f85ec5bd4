// Package luavm is a correct and safe Lua 5.1 on gopher-lua's interpreter and
// values. It brings its own compiler, error handling and standard library.
//
// A Go function may call back into Lua with LState.Call and let errors unwind
// through it. To catch one it calls VM.Call, never LState.PCall, which detaches
// the upvalues of functions that are still running. LState.Load, DoString and
// their like use the stock compiler: use Load instead.
package luavm

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/library"
	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/peek"
	"github.com/tlua/tlua/internal/luavm/syntax"
)

// Options connect a VM to its host.
type Options struct {
	Stdin          io.Reader                   // nil is empty
	Stdout, Stderr io.Writer                   // nil discards
	Getenv         func(string) (string, bool) // backs os.getenv; nil, or a Sandbox, means no variables
	Sandbox        *Sandbox                    // nil for a trusted script
}

// Sandbox confines a script. A limit of zero takes the default beside it.
type Sandbox struct {
	Files       fs.FS // all that the script can read; nil for nothing
	Steps       int64 // instructions in one Call: 500 million
	SourceBytes int64 // length of a chunk: 8 MiB
	StringBytes int64 // length of a string: 128 MiB
	HeapBytes   int64 // growth of the whole process's heap during one Call, beyond any Account: 1 GiB
}

// VM is one Lua state. It is for one goroutine at a time, and shares nothing with other VMs.
type VM struct {
	machine *machine.Machine
	library *library.Library
}

// Check reports whether the gopher-lua in this program is one that luavm can work with.
func Check() error { return peek.Check() }

// New returns a VM with the standard library loaded. [Check] must pass.
func New(options Options) *VM {
	host := library.Host{Stdin: options.Stdin, Stdout: options.Stdout, Stderr: options.Stderr, Getenv: options.Getenv}
	limits := machine.Trusted()
	if sandbox := options.Sandbox; sandbox != nil {
		host.Sandboxed, host.Files, host.Getenv = true, sandbox.Files, nil
		limits = machine.Limits{
			Steps:       cmp.Or(max(sandbox.Steps, 0), 500_000_000),
			SourceBytes: cmp.Or(max(sandbox.SourceBytes, 0), 8<<20),
			StringBytes: cmp.Or(max(sandbox.StringBytes, 0), 128<<20),
			HeapBytes:   cmp.Or(max(sandbox.HeapBytes, 0), 1<<30),
		}
	}
	m := machine.New(limits)
	return &VM{m, library.Open(m, host)}
}

// State returns the main thread.
func (vm *VM) State() *lua.LState { return vm.machine.Main }

// Close closes the files that scripts left open. A closed VM refuses calls.
func (vm *VM) Close() {
	if !vm.State().IsClosed() {
		vm.library.Close()
		vm.State().Close()
	}
}

// SetScriptDir has require look in dir before package.path. In a sandbox, dir is a path in Files.
func (vm *VM) SetScriptDir(dir string) { vm.library.ScriptDir = dir }

// Random returns the generator of math.random.
func (vm *VM) Random() *library.Random { return &vm.library.Random }

// TakeSnapshot returns a function that takes the VM back to the state that it is in now, apart from math.random.
// Both are for between calls. See [machine.Snapshot].
func (vm *VM) TakeSnapshot() (rollBack func()) {
	snapshot, rollBackFiles := vm.machine.TakeSnapshot(), vm.library.SaveFiles()
	return func() {
		snapshot.RollBack()
		rollBackFiles()
	}
}

// Call runs fn and returns its results. An error is an *Error or an *Exit, and
// leaves the VM usable. A Go function that Lua called may use Call too.
func (vm *VM) Call(ctx context.Context, fn lua.LValue, args ...lua.LValue) ([]lua.LValue, error) {
	if vm.State().IsClosed() {
		const message = "the Lua state is closed"
		return nil, &Error{Value: lua.LString(message), Message: message}
	}
	return Call(ctx, vm.machine, fn, args...)
}

// Call is [VM.Call] for any machine.
func Call(ctx context.Context, m *Machine, fn lua.LValue, args ...lua.LValue) ([]lua.LValue, error) {
	results, err := m.Call(ctx, fn, args)
	return results, publish(err)
}

// Load compiles a chunk, to be called name in messages. L may be a host's own
// state. An error is an *Error.
func Load(L *lua.LState, name, source string) (*lua.LFunction, error) {
	if err := Check(); err != nil {
		return nil, err
	}
	fn, err := machine.Of(L).LoadFile(L, name, source)
	return fn, publish(err)
}

// Incomplete reports whether Load failed only because the chunk ended too early.
func Incomplete(err error) bool {
	fault, ok := errors.AsType[*syntax.Error](err)
	return ok && fault.Incomplete
}

// Machine is what a Go function needs of the state that runs it: its context, limits and errors.
type Machine = machine.Machine

// Account is a memory limit, for [Machine.LimitMemory].
type Account = machine.Account

// Of returns the machine of L, which may be a host's own state.
func Of(L *lua.LState) *Machine { return machine.Of(L) }

// Caller returns the position of the innermost Lua frame whose chunk name skip
// does not reject; failing that, of the innermost one rejected; failing that,
// "" and 0. It looks through coroutines to their resumers. Skip may be nil.
func Caller(L *lua.LState, skip func(source string) bool) (file string, line int) {
	return machine.Caller(L, skip)
}

// Raise raises message as a Lua error, with no position added.
func Raise(L *lua.LState, message string) { machine.Raise(L, message) }

// ToString is Lua's tostring. It may run a __tostring method, and so raise an error.
func ToString(L *lua.LState, v lua.LValue) string { return machine.ToString(L, v) }

// DefineConditions has the userdata with a metatable decide their own truth, and their equality to numbers
// and booleans. See [machine.DefineConditions].
func DefineConditions(metatable *lua.LTable, isTrue, equals *lua.LFunction) {
	machine.DefineConditions(metatable, isTrue, equals)
}

// IsTrueAnswer reports whether a callback's result means yes. It may raise an error.
func IsTrueAnswer(L *lua.LState, v lua.LValue) bool { return machine.IsTrueAnswer(L, v) }

// ResultIsCondition reports whether the result of the running Go function goes straight into a condition.
func ResultIsCondition(L *lua.LState) bool { return machine.ResultIsCondition(L) }
