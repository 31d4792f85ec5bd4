package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/tensor"
)

// An array may store its axes in any order, as XLA's do. That shows only in [Client.Storage]. An order lists the axes
// from minor to major, so a matrix is row-major in {1, 0} and column-major in {0, 1}.

// Layout lists the axes from minor to major, as they are stored.
func (a *Array) Layout() []int {
	if a.isReordered() {
		return slices.Clone(a.extra.minorToMajor)
	}
	return reversed(list.Range(0, a.typ.Rank()))
}

// StoredAs returns a copy of a concrete array that is not sharded, with its axes stored from minor to major as listed.
func (a *Array) StoredAs(layout []int) (stored *Array, err error) {
	defer catch(&err)
	if !slices.Equal(slices.Sorted(slices.Values(layout)), list.Range(0, a.typ.Rank())) {
		fail("layout %v must list each axis of %v once", tensor.Shape(layout), a.typ)
	}
	if a.attr != nil {
		fail("%v is sharded, and its blocks are row-major", a)
	}
	block := transposed(a.share()[0], reversed(layout))
	order := &extra{minorToMajor: slices.Clone(layout)}
	return &Array{signature: a.signature, blocks: exec.Blocks{block}, extra: order}, nil
}

// Storage returns the elements of a concrete array as a vector, in memory order.
func (c *Client) Storage(ctx context.Context, a *Array) (*tensor.Tensor, error) {
	x, err := c.Fetch(ctx, a)
	if err != nil {
		return nil, err
	}
	if a.isReordered() {
		x = a.blocks[0]
	}
	return x.View(tensor.Type{DType: x.DType(), Shape: tensor.Shape{x.Shape().Size()}}, 0), nil
}

func (a *Array) isReordered() bool { return a.extra != nil && a.extra.minorToMajor != nil }

// rowMajor returns the blocks as programs take them.
func (a *Array) rowMajor() exec.Blocks {
	if !a.isReordered() {
		return a.blocks
	}
	return exec.Blocks{transposed(a.blocks[0], list.Invert(reversed(a.extra.minorToMajor)))}
}

func transposed(x *tensor.Tensor, perm []int) *tensor.Tensor {
	y := tensor.New(tensor.Type{DType: x.DType(), Shape: list.Pick(x.Shape(), perm)})
	strided.Copy(nil, y, strided.RowMajor(y.Shape()), x, strided.RowMajor(x.Shape()).Permute(perm), y.Shape())
	return y
}

func reversed(axes []int) []int {
	axes = slices.Clone(axes)
	slices.Reverse(axes)
	return axes
}
