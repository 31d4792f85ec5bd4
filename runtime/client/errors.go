package client

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
)

// ErrOutOfMemory is the kind of error that comes from a full device, a full machine or [Options.MemoryLimit].
var ErrOutOfMemory = limit.ErrMemory

// Inside this package, as in the graph builder, a failure is a panic with a *graph.Error, so that formulas can nest.
// Each exported function defers one of catch, catchAll and finish, which turn it into an error.

// must fails with the error of a callback or a pass, if there is one.
func must(err error) {
	if err == nil {
		return
	}
	if located, ok := err.(*graph.Error); ok {
		panic(located)
	}
	panic(&graph.Error{Err: err})
}

func fail(format string, args ...any) { must(fmt.Errorf(format, args...)) }

// catch is deferred by a function that has no op to blame.
func catch(err *error) { store(recover(), err) }

// catchAll is deferred by a function that calls no script, so that any panic is a device's.
func catchAll(err *error) {
	switch failure := recover().(type) {
	case nil, *graph.Error, runtime.Error:
		store(failure, err)
	default:
		*err = fmt.Errorf("the device panicked: %v", failure)
	}
}

// finish is catch, and blames the current call for an error that names no line of a script.
func (c *Client) finish(name string, err *error) {
	store(recover(), err)
	switch located, isLocated := (*err).(*graph.Error); {
	case *err == nil:
	case !isLocated:
		*err = &graph.Error{Origin: c.origin(name), Err: *err}
	case located.Origin.File == "":
		*err = &graph.Error{Origin: c.origin(cmp.Or(located.Origin.Op, name)), Err: located.Err}
	}
}

// A memoryFault is what a goroutine panics with, after debug.SetPanicOnFault, if the system cannot supply a page.
type memoryFault interface {
	runtime.Error
	Addr() uintptr
}

// store makes an error of what was recovered. A panic that is not ours, such as an error in a traced Lua function,
// goes on.
func store(recovered any, err *error) {
	switch failure := recovered.(type) {
	case nil:
	case *graph.Error:
		*err = failure
	case memoryFault:
		*err = fmt.Errorf("a tensor's mapped file was cut short, or cannot be read: %w", failure)
	case runtime.Error:
		*err = fmt.Errorf("internal error: %w", failure)
	default:
		panic(failure)
	}
}

// origin says where the current call comes from.
func (c *Client) origin(name string) graph.Origin {
	origin := graph.Origin{Scope: c.scope, Op: name, Call: c.calls.Add(1)}
	if c.frontend.Where != nil {
		origin.File, origin.Line = c.frontend.Where()
	}
	return origin
}
