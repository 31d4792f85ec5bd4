package client

import (
	"context"
	"io"

	inner "github.com/tlua/tlua/internal/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// Computation is a finished program, from [Client.Trace], [Builder.Build] or [Client.ReadStableHLO].
type Computation inner.Computation

func (comp *Computation) inner() *inner.Computation { return (*inner.Computation)(comp) }

// ReadStableHLO makes a computation of the text of a StableHLO module with Shardy shardings: of its
// function main, or of its only public one. Errors and reports call the text name.
func (c *Client) ReadStableHLO(ctx context.Context, name string, source io.Reader) (*Computation, error) {
	comp, _, err := c.inner().ReadStableHLO(ctx, name, source, inner.ReadOptions{})
	return (*Computation)(comp), err
}

// StableHLO returns the computation as the text of a StableHLO module with Shardy shardings. Captured
// arrays become constants. If it draws, the random stream is a last argument and result.
func (comp *Computation) StableHLO(ctx context.Context) (string, error) {
	return comp.inner().StableHLO(ctx, inner.Names{})
}

// Parameters returns an abstract array like each parameter.
func (comp *Computation) Parameters() []*Array { return outerArrays(comp.inner().Parameters()) }

// Call runs the computation or, under tracing, makes it part of the trace. It compiles only once for
// like arguments. An argument is sharded as its parameter declares, but a plain one is never moved to
// another device.
func (comp *Computation) Call(ctx context.Context, args ...*Array) ([]*Array, error) {
	return outerResults(comp.inner().Call(ctx, comp.inner().Backend(), innerArrays(args)...))
}

// Compile prepares the computation to run on many goroutines. It may run on past the end of the context
// once it has begun.
func (comp *Computation) Compile(ctx context.Context) (*Executable, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	e, err := comp.inner().Compile(comp.inner().Backend())
	if err != nil {
		return nil, err
	}
	return (*Executable)(e), nil
}

// String lists the program for people.
func (comp *Computation) String() string { return comp.inner().String() }

// Executable is a compiled computation. It is safe for concurrent use, and never calls a script.
type Executable inner.Executable

// Call computes the results of a program with no sharded parameter or result. Each argument is taken to
// be on the device of its parameter. Nothing is copied. Calls that draw random values take turns.
func (e *Executable) Call(ctx context.Context, args ...*tensor.Tensor) ([]*tensor.Tensor, error) {
	return (*inner.Executable)(e).Call(ctx, args...)
}
