package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/internal/predict"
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

// put returns nil for a tensor that is not valid.
func (c *Client) put(x *tensor.Tensor, device string, backend *Backend) *Array {
	if x == nil || len(tensor.Data[byte](x)) != x.Type().Bytes() {
		return nil
	}
	a := &Array{signature: newSignature(x.Type(), nil, device, backend), blocks: exec.Blocks{alias(x)}}
	c.track(a)
	return a
}

// alias returns another tensor on the same memory. Tensors cross to and from the host as aliases, so
// that one that only the host keeps counts against no limit.
func alias(x *tensor.Tensor) *tensor.Tensor { return x.View(x.Type(), 0) }

// Fetch returns the whole value of a concrete array. It copies only what is sharded.
func (c *Client) Fetch(ctx context.Context, a *Array) (x *tensor.Tensor, err error) {
	defer catch(&err)
	checkGiven(a)
	if a.Concrete() && a.attr != nil {
		defer c.suspend()()
		a = c.mustCall(ctx, "unshard", a)
	}
	return alias(c.read(a)[0]), nil
}

// read returns the blocks of a concrete array, for something else to keep.
func (c *Client) read(a *Array) exec.Blocks {
	c.noteRead(a)
	return a.share()
}

// noteRead says that the function being jitted, if there is one, depends on the values of some arrays.
func (c *Client) noteRead(arrays ...*Array) {
	if c.onRead == nil {
		return
	}
	for _, a := range arrays {
		c.onRead(a)
	}
}

// BlockReader returns one part of a tensor.
type BlockReader = func(mesh.Box) (*tensor.Tensor, error)

// Assemble makes an array on the current backend from its blocks, which it asks for one at a time,
// and once for each set of replicas. Attr may be nil, but must have no reduction pending.
func (c *Client) Assemble(t tensor.Type, attr *mesh.Attr, readBlock BlockReader) (a *Array, err error) {
	defer catch(&err)
	must(checkLayout(t, attr))
	must(checkMesh(attr.Mesh(), c.backend))
	if len(attr.Partial()) > 0 {
		fail("the dist-attr %v must have no reduction pending", attr)
	}
	largest := tensor.Type{DType: t.DType, Shape: attr.Block(t.Shape, 0).Shape}
	must(c.Reserve(int64(t.Bytes())))
	peak := predict.HighWater{Bytes: int64(largest.Bytes()), Capacity: c.backend.Model.Spec().Memory}
	must(c.deviceMemory.Admit(c.backend, &peak))

	blocks := make(exec.Blocks, attr.Blocks())
	for position := range blocks {
		if first := firstReplica(attr, position); first < position {
			blocks[position] = blocks[first]
			continue
		}
		must(c.machine.Admit(largest))
		blocks[position], err = readBlock(attr.Block(t.Shape, position))
		must(err)
	}
	a = &Array{signature: newSignature(t, attr, c.backend.DeviceName(0), c.backend), blocks: blocks}
	c.track(a)
	return a, nil
}

// firstReplica returns the first position in a mesh that holds the same block as another.
func firstReplica(attr *mesh.Attr, position int) int {
	if attr == nil {
		return 0
	}
	return attr.Mesh().Move(position, attr.Replicas(), 0)
}

// checkMesh returns an error unless a backend has the devices of a mesh, which may be nil.
func checkMesh(m *mesh.Mesh, backend *Backend) error {
	switch {
	case m == nil:
		return nil
	case backend.Count > 0 && m.Size() > backend.Count:
		return fmt.Errorf("mesh %v needs %d devices, but %s", m, m.Size(), backend.Inventory())
	case !backend.Has(m.LastID()):
		return fmt.Errorf("mesh %v needs device %s, but %s", m, backend.DeviceName(m.LastID()), backend.Inventory())
	}
	return nil
}

// Shards returns each device's block of a concrete array, in mesh order.
func (c *Client) Shards(a *Array) (shards []*Array, err error) {
	defer catch(&err)
	checkGiven(a)
	for position, block := range c.read(a) {
		device := a.device
		if a.attr != nil {
			device = a.backend.DeviceName(a.attr.Mesh().ID(position))
		}
		plain := newSignature(block.Type(), nil, device, a.backend)
		shards = append(shards, &Array{signature: plain, blocks: exec.Blocks{block}})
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
	backend, decided := backendOf(shards)
	if !decided {
		backend = c.backend
	}
	must(checkMesh(m, backend))

	whole := tensor.Type{DType: blocks[0].DType(), Shape: make(tensor.Shape, len(attr.Splits()))}
	for axis, meshAxes := range attr.Splits() {
		for part := range m.Parts(meshAxes) {
			whole.Shape[axis] += blocks[m.Move(0, meshAxes, part)].Shape()[axis]
		}
	}
	for position, block := range blocks {
		want := tensor.Type{DType: whole.DType, Shape: attr.Block(whole.Shape, position).Shape}
		if !block.Type().Equal(want) {
			fail("block %d is %v, but %v split as %s has %v there", position, block.Type(), whole, attr.Spec(), want)
		}
		first := firstReplica(attr, position)
		if !bytes.Equal(tensor.Data[byte](block), tensor.Data[byte](blocks[first])) {
			fail("blocks %d and %d are replicas under %s, but their values differ", first, position, attr.Spec())
		}
		blocks[position] = blocks[first]
	}
	return &Array{signature: newSignature(whole, attr, "", backend), blocks: blocks}, nil
}
