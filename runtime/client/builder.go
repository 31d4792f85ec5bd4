package client

import (
	"context"

	innermesh "github.com/tlua/tlua/internal/mesh"
	inner "github.com/tlua/tlua/internal/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Builder builds a computation explicitly. Its arrays are traced, and [Client.Call] on any of them adds
// to it. A concrete array used beside them becomes a constant.
type Builder inner.Builder

func (b *Builder) inner() *inner.Builder { return (*inner.Builder)(b) }

// NewBuilder starts a computation for the client's backend.
func (c *Client) NewBuilder(name string) *Builder {
	return (*Builder)(c.inner().NewBuilder(name, c.inner().Backend()))
}

// Parameter declares a parameter. They may be declared in any order. Name may be empty, and attr nil.
func (b *Builder) Parameter(number int, t tensor.Type, name string, attr *mesh.Attr) (*Array, error) {
	a, err := b.inner().Parameter(number, t, name, (*innermesh.Attr)(attr))
	return (*Array)(a), err
}

// Call is [Client.Call] within the builder, for an op that may have no argument from it.
func (b *Builder) Call(name string, args ...any) ([]*Array, error) {
	return outerResults(b.inner().Call(name, innerArgs(args)...))
}

// IsConstant reports whether an array depends on no parameter and no random value. It computes nothing.
func (b *Builder) IsConstant(a *Array) (bool, error) { return b.inner().IsConstant(a.inner()) }

// ComputeConstant computes a constant array on the host, and leaves the builder usable.
func (b *Builder) ComputeConstant(ctx context.Context, a *Array) (*Array, error) {
	result, err := b.inner().ComputeConstant(ctx, a.inner(), nil)
	return (*Array)(result), err
}

// Build returns the computation of some results, and leaves the builder usable. The parameters must be
// numbered from 0 with no gap.
func (b *Builder) Build(results ...*Array) (*Computation, error) {
	comp, err := b.inner().Build(innerArrays(results)...)
	return (*Computation)(comp), err
}
