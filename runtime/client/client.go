// Package client builds, differentiates, runs and simulates tensor programs with no Lua.
//
// A [Client] with its arrays, builders and computations is for one goroutine at a time. An [Executable]
// may run on many. Values of those types must come from this package or from a runtime. Bad arguments
// are an error, but a panic in a function of the caller's own reaches the caller.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tlua/tlua/internal/devices"
	"github.com/tlua/tlua/internal/limit"
	innerreport "github.com/tlua/tlua/internal/report"
	inner "github.com/tlua/tlua/internal/runtime/client"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// ErrOutOfMemory is the kind of error that comes from a full device, a full machine or [Options.MemoryLimit].
var ErrOutOfMemory = limit.ErrMemory

// Options configure a [Client]. The zero value is ready for use.
type Options struct {
	// Backend names where arrays go, such as "h100_8" or one of Devices. Empty is "cpu".
	Backend string
	// Devices adds backends of the host's own.
	Devices []device.Backend
	// Threads is how many compute at once. Zero is GOMAXPROCS. Results do not depend on it.
	Threads int
	// MemoryLimit, unless zero, bounds the bytes of the client's programs, and of its tensors on all devices together.
	MemoryLimit int64
}

// Client owns threads, compiled programs, a random stream and custom ops. It shares none with another.
type Client inner.Client

func (c *Client) inner() *inner.Client { return (*inner.Client)(c) }

// New returns a client whose random stream starts from seed 0. Close it when done.
func New(options Options) (*Client, error) {
	if options.Threads < 0 || options.MemoryLimit < 0 {
		return nil, fmt.Errorf("the threads and the memory limit cannot be negative, got %d and %d", options.Threads, options.MemoryLimit)
	}
	catalog := devices.NewCatalog(nil)
	if err := catalog.Register(options.Devices...); err != nil {
		return nil, err
	}
	backend, err := catalog.Open(cmp.Or(options.Backend, "cpu"))
	if err != nil {
		return nil, err
	}
	return (*Client)(inner.New(backend, inner.Options{Threads: options.Threads, MemoryLimit: options.MemoryLimit})), nil
}

// Close stops the client's threads. Its tensors stay valid, and its executables then run on one thread.
// The client of a runtime or a module is closed by that.
func (c *Client) Close() { c.inner().Close() }

// Seed restarts the random stream. It is an error under tracing.
func (c *Client) Seed(seed int64) error { return c.inner().Seed(seed) }

// Put makes an array of a tensor, without a copy, on the backend's first device.
func (c *Client) Put(x *tensor.Tensor) (*Array, error) {
	a := c.inner().Put(x)
	if a == nil {
		return nil, errors.New("a tensor must come from tensor.New or tensor.FromSlice")
	}
	if err := c.inner().Reserve(0); err != nil {
		return nil, err
	}
	return (*Array)(a), nil
}

// Fetch returns the whole value of a concrete array. It copies only what is sharded.
func (c *Client) Fetch(ctx context.Context, a *Array) (*tensor.Tensor, error) {
	return c.inner().Fetch(ctx, a.inner())
}

// Call applies a custom op, or one of docs/ops.md by its name in tl, such as "sum" or "random.normal".
// The arguments are those of Lua: an [*Array] for a tensor, a *mesh.Attr, a number, a string, a bool, nil,
// an []int or []any for a list, and a map[string]any for the options. Under tracing the op is staged.
// Otherwise Call returns once the results are computed.
func (c *Client) Call(ctx context.Context, name string, args ...any) ([]*Array, error) {
	return outerResults(c.inner().Call(ctx, name, innerArgs(args)...))
}

// Func is a function that can be traced. It is called on the caller's goroutine, with traced arrays.
type Func func(args []*Array) ([]*Array, error)

func (f Func) inner() inner.Func {
	return func(args []*inner.Array) ([]*inner.Array, error) { return innerResults(f(outerArrays(args))) }
}

// Grad returns the results of f, and the gradient of the first, a 0-d float, by each of params.
// A gradient has its parameter's dtype and layout.
func (c *Client) Grad(ctx context.Context, f Func, params ...*Array) (results, gradients []*Array, err error) {
	values, slopes, err := c.inner().Grad(ctx, f.inner(), innerArrays(params)...)
	return outerArrays(values), outerArrays(slopes), err
}

// Trace records f on arguments like the given ones, which may be abstract. It computes nothing.
func (c *Client) Trace(f Func, args ...*Array) (*Computation, error) {
	comp, err := c.inner().Trace(f.inner(), innerArrays(args)...)
	return (*Computation)(comp), err
}

// Simulate predicts the cost of f on arguments like the given ones, which may be abstract. It computes
// nothing and draws nothing. It may run on past the end of the context once it has begun.
func (c *Client) Simulate(ctx context.Context, f Func, args ...*Array) (*report.Report, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r, err := c.inner().Simulate(f.inner(), innerArrays(args)...)
	if err != nil {
		return nil, err
	}
	return (*report.Report)(innerreport.Seal(r)), nil
}
