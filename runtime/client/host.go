package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Put makes an array of a tensor, without a copy, on the current backend's first device.
func (c *Client) Put(x *tensor.Tensor) (*Array, error) {
	a := c.put(x, c.backend.DeviceName(0), c.backend)
	if a == nil {
		return nil, errors.New("a tensor must come from tensor.New or tensor.FromSlice")
	}
	if err := c.Reserve(0); err != nil {
		return nil, err
	}
	return a, nil
}

func (c *Client) mustPut(x *tensor.Tensor) *Array {
	a, err := c.Put(x)
	must(err)
	return a
}

func (c *Client) put(x *tensor.Tensor, name string, backend *hardware.Backend) *Array {
	if x == nil || len(tensor.Data[byte](x)) != x.Type().Bytes() {
		return nil
	}
	a := &Array{form: newForm(x.Type(), nil, name, backend), blocks: exec.Blocks{alias(x)}}
	c.record(a)
	return a
}

// alias returns another tensor on the same memory. Tensors cross to and from the host as aliases, so
// that one that only the host keeps counts against no limit.
func alias(x *tensor.Tensor) *tensor.Tensor { return x.View(x.Type(), 0) }

// Assemble makes an array on the current backend from its blocks, which it asks for one at a time,
// and once for each set of replicas. Attr may be nil, but must have no reduction pending.
func (c *Client) Assemble(t tensor.Type, attr *mesh.Attr, block func(mesh.Box) (*tensor.Tensor, error)) (a *Array, err error) {
	defer catch(&err)
	must(checkLayout(t, attr))
	must(checkMesh(attr, c.backend))
	if len(attr.Partial()) > 0 {
		fail("the dist-attr %v must have no reduction pending", attr)
	}
	a = &Array{form: newForm(t, attr, c.backend.DeviceName(0), c.backend), blocks: make(exec.Blocks, attr.Blocks())}
	first := tensor.Type{DType: t.DType, Shape: attr.Block(t.Shape, 0).Shape}
	must(c.admitLoad(a, first))
	for position := range a.blocks {
		if leader := leaderOf(attr, position); leader < position {
			a.blocks[position] = a.blocks[leader]
			continue
		}
		must(c.machine.Admit(first))
		a.blocks[position], err = block(attr.Block(t.Shape, position))
		must(err)
	}
	c.record(a)
	return a, nil
}

// leaderOf returns the first position that holds the same block as another.
func leaderOf(attr *mesh.Attr, position int) int {
	if attr == nil {
		return 0
	}
	return attr.Mesh().Move(position, attr.Replicas(), 0)
}

func checkMesh(attr *mesh.Attr, backend *hardware.Backend) error {
	if attr == nil {
		return nil
	}
	m := attr.Mesh()
	if backend.Count > 0 && m.Size() > backend.Count {
		return fmt.Errorf("mesh %v needs %d devices, but %s", m, m.Size(), backend.Inventory())
	}
	if id := m.LastID(); !backend.Has(id) {
		return fmt.Errorf("mesh %v needs device %s, but %s", m, backend.DeviceName(id), backend.Inventory())
	}
	return nil
}

// Fetch returns the whole value of a concrete array. It copies only what is sharded.
func (c *Client) Fetch(ctx context.Context, a *Array) (x *tensor.Tensor, err error) {
	defer catch(&err)
	checkGiven(a)
	if a.Concrete() && a.attr != nil {
		defer c.suspend()()
		whole, err := c.Call(ctx, "unshard", a)
		must(err)
		a = whole[0]
	}
	return alias(c.read(a)[0]), nil
}

// read returns the blocks of a concrete array, for something else to keep.
func (c *Client) read(a *Array) exec.Blocks {
	c.noteRead(a)
	return a.shared()
}

// noteRead says that a function being jitted, if there is one, depends on the values of some arrays.
func (c *Client) noteRead(arrays ...*Array) {
	if c.onRead != nil {
		for _, a := range arrays {
			c.onRead(a)
		}
	}
}

// suspend stops tracing until the function that it returns is called.
func (c *Client) suspend() (resume func()) {
	active := c.active
	c.active = nil
	return func() { c.active = active }
}

// Storage returns the elements of a concrete array as a vector, in memory order.
func (c *Client) Storage(ctx context.Context, a *Array) (*tensor.Tensor, error) {
	x, err := c.Fetch(ctx, a)
	if err != nil {
		return nil, err
	}
	if a.attr == nil {
		x = a.blocks[0]
	}
	return x.View(tensor.Type{DType: x.DType(), Shape: tensor.Shape{x.Shape().Size()}}, 0), nil
}

// Shards returns each device's block of a concrete array, in mesh order.
func (c *Client) Shards(a *Array) (shards []*Array, err error) {
	defer catch(&err)
	checkGiven(a)
	for position, block := range c.read(a) {
		name := a.device
		if a.attr != nil {
			name = a.backend.DeviceName(a.attr.Mesh().ID(position))
		}
		shards = append(shards, &Array{form: newForm(block.Type(), nil, name, a.backend), blocks: exec.Blocks{block}})
	}
	return shards, nil
}

// FromShards is the inverse of [Client.Shards]. Replicas must agree.
func (c *Client) FromShards(shards []*Array, attr *mesh.Attr) (a *Array, err error) {
	defer catch(&err)
	m := attr.Mesh()
	if len(shards) != m.Size() {
		fail("mesh %v takes %d blocks, got %d", m, m.Size(), len(shards))
	}
	blocks := list.Map(shards, func(shard *Array) *tensor.Tensor {
		if shard.attr != nil {
			fail("each block must be a plain tensor, got %v", shard)
		}
		must(checkLayout(shard.typ, attr))
		return c.read(shard)[0]
	})
	backend, _ := backendOf(shards)
	must(checkMesh(attr, backend))
	t := tensor.Type{DType: blocks[0].DType(), Shape: make(tensor.Shape, len(attr.Splits()))}
	for axis, axes := range attr.Splits() {
		for part := range m.Parts(axes) {
			t.Shape[axis] += blocks[m.Move(0, axes, part)].Shape()[axis]
		}
	}
	for position, block := range blocks {
		if want := (tensor.Type{DType: t.DType, Shape: attr.Block(t.Shape, position).Shape}); !block.Type().Equal(want) {
			fail("block %d is %v, but %v split as %s has %v there", position, block.Type(), t, attr.Spec(), want)
		}
		leader := leaderOf(attr, position)
		if !bytes.Equal(tensor.Data[byte](block), tensor.Data[byte](blocks[leader])) {
			fail("blocks %d and %d are replicas under %s, but their values differ", leader, position, attr.Spec())
		}
		blocks[position] = blocks[leader]
	}
	return &Array{form: newForm(t, attr, "", backend), blocks: blocks}, nil
}
