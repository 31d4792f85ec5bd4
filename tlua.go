// Package tlua embeds a Lua runtime for tensor programs.
//
// [New] makes a [Runtime], [Runtime.Set] hands it Go values and functions, [Runtime.Run] runs a
// script, and [Runtime.Call] calls a function that the script defined. Tensors cross in both directions
// without a copy. For calls in parallel there are [NewPool] and [Runtime.Compile].
//
// Package bindings adds the same tl module to a host's own gopher-lua state, and package
// runtime/client builds and runs programs with no Lua at all.
package tlua

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/bindings"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/client"
)

// Error is a script that did not compile, or a Lua error that it did not catch. It has the fields
// Message, File, Line, Traceback and Value, and errors.Is and errors.As reach the Go error behind it.
type Error = bindings.Error

// ExitError is the error of a script that called os.exit. Its field Code is the status.
type ExitError = bindings.ExitError

var (
	// ErrOutOfMemory is the kind of error that comes from a limit on memory, a full device or a full machine.
	ErrOutOfMemory = limit.ErrMemory
	// ErrLimit is the kind of error that comes from the limits on steps, source size and ops.
	ErrLimit = limit.ErrExceeded
	// ErrClosed is the error of a runtime or a pool that has been closed.
	ErrClosed = errors.New("the runtime is closed")
)

// Runtime is one Lua state with the tl module. It shares no mutable state with any other.
//
// It is safe for concurrent use and runs one call at a time: the others wait, for as long as their
// contexts allow. A Go function that the script calls may use the runtime again. An error or a
// cancellation ends one call, and leaves the runtime usable.
type Runtime struct {
	lock *lock
	// keepsState is [WithKeptState].
	keepsState bool
	// These belong to whoever holds the lock. vm is nil once the runtime is closed.
	vm     *luavm.VM
	module *bindings.Module
}

// New returns a runtime. Unless it is given [WithSandbox], scripts can do all that the process can.
func New(options ...Option) (*Runtime, error) {
	c, err := configure(options)
	if err != nil {
		return nil, err
	}
	if err := luavm.Check(); err != nil {
		return nil, err
	}
	vm := luavm.New(luavm.Options{Stdout: c.stdout, Stderr: c.module.Stderr, Getenv: os.LookupEnv, Sandbox: c.sandbox})
	rt := &Runtime{lock: newLock(), keepsState: c.keepsState, vm: vm}
	luavm.Of(vm.State()).Lend = rt.lock.lend
	rt.module, err = bindings.Open(vm.State(), c.module)
	if err != nil {
		vm.Close()
		return nil, err
	}
	for _, define := range c.ops {
		if err := guarded(func() error { return define(rt.module.Client()) }); err != nil {
			return nil, errors.Join(err, rt.Close())
		}
	}
	return rt, nil
}

// guarded runs a host's callback, and turns a panic in it into an error.
func guarded(f func() error) (err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("panic: %v", failure)
		}
	}()
	return f()
}

// use runs f under the lock.
func (rt *Runtime) use(ctx context.Context, f func() error) error {
	if ctx == nil {
		return errNoContext
	}
	held, err := rt.lock.acquire(ctx)
	if err != nil {
		return err
	}
	defer held.release()
	if rt.vm == nil {
		return ErrClosed
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // A tensor may lie in a file that has lost its pages.
	return f()
}

var errNoContext = errors.New("the context is nil")

// Set makes a global of a Go value: nil, a bool, a number, a string or []byte, a *tensor.Tensor, a tensor.DType,
// an image.Image, a gonum matrix, a slice, array or map of such, a function, or anything that [Runtime.Run] has
// returned. A tensor's memory is shared, and never written to; all else is copied.
//
// A function takes and returns those same types. It may take a context.Context first and return an
// error last. That error, or a panic, becomes a Lua error.
func (rt *Runtime) Set(name string, value any) error {
	return rt.use(context.Background(), func() error { return rt.module.Set(name, value) })
}

// Run runs a script, which errors will call name, and returns what it returns: nil, bool, float64,
// string, *tensor.Tensor, *mesh.Mesh, *mesh.Attr, *report.Report, and []any or map[string]any for a table.
// Anything else is a handle that only this runtime takes back. The script gets args as "...".
func (rt *Runtime) Run(ctx context.Context, name, source string, args ...any) (results []any, err error) {
	err = rt.use(ctx, func() error {
		chunk, err := bindings.Load(rt.vm.State(), name, source)
		if err == nil {
			results, err = rt.module.Run(ctx, chunk, args...)
		}
		return err
	})
	return results, err
}

// Call calls a global function. Arguments are as for [Runtime.Set], and results as for [Runtime.Run].
func (rt *Runtime) Call(ctx context.Context, name string, args ...any) (results []any, err error) {
	err = rt.use(ctx, func() error {
		f, err := rt.globalFunction(name)
		if err == nil {
			results, err = rt.module.Run(ctx, f, args...)
		}
		return err
	})
	return results, err
}

// Compile traces a global function on arguments like the examples. [client.Executable.Call] then runs
// it with no Lua, on any number of goroutines, and even after the runtime is closed.
//
// The executable takes the tensors of the arguments and returns those of the results, with a table's
// in the order list part, then sorted keys. All else about the arguments, and every tensor that the
// function reaches by itself, is fixed as it is now. A function that calls math.random, or that uses and changes
// a variable, is an error, since one trace cannot stand for all its runs.
func (rt *Runtime) Compile(ctx context.Context, name string, examples ...any) (e *client.Executable, err error) {
	err = rt.use(ctx, func() error {
		f, err := rt.globalFunction(name)
		if err == nil {
			e, err = rt.module.Compile(ctx, f, examples...)
		}
		return err
	})
	return e, err
}

func (rt *Runtime) globalFunction(name string) (lua.LValue, error) {
	L := rt.vm.State()
	callable := func(v lua.LValue) bool {
		return v.Type() == lua.LTFunction || L.GetMetaField(v, "__call") != lua.LNil
	}
	switch f := L.G.Global.RawGetString(name); {
	case callable(f):
		return f, nil
	case f != lua.LNil:
		return nil, fmt.Errorf("the global %q is a %s, not a function", name, f.Type())
	}
	var known []string
	for key, value := range tables.All(L.G.Global) {
		if key.Type() == lua.LTString && callable(value) {
			known = append(known, key.String())
		}
	}
	return nil, spell.Unknown("global function", name, known)
}

// Close waits for the call in progress, and then stops the runtime's threads and closes the files
// that scripts left open. Tensors that it has returned stay valid. Closing again does nothing.
func (rt *Runtime) Close() error {
	if rt.lock.isLent(context.Background(), goroutine) {
		return errCloseFromInside
	}
	err := rt.use(context.Background(), func() error {
		vm, module := rt.vm, rt.module
		rt.vm, rt.module = nil, nil
		vm.Close()
		return module.Close()
	})
	if errors.Is(err, ErrClosed) {
		return nil
	}
	return err
}

var errCloseFromInside = errors.New("a runtime cannot be closed by a function that it is running")
