package exec

import (
	"slices"
	"sync"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/tensor"
)

// Host stands for the host of an accelerator among the ids of devices.
const Host = -1

// Count is what one device has counted, in bytes.
type Count struct {
	Peak, Received int64

	held int64
}

// account charges each device for the blocks that a run holds on it. Replicas each pay for the tensor
// that they share here. The methods that ordinary runs reach do nothing on a nil account.
type account struct {
	// backend is nil if all the values are on one device.
	backend *hardware.Backend
	// mutex guards counts during a collective. All else happens between steps.
	mutex  sync.Mutex
	counts map[int]*Count
	// buffers knows a value by the slice of its blocks. The rows of a stack are not in it.
	buffers map[**tensor.Tensor]*buffer
	// While a pipeline runs, the devices of its first stage stand in for those of this one.
	pipeline *pipeline.Op
	stage    int
}

// buffer is a value's memory: a block on each of some devices.
type buffer struct {
	references int
	owners     []*Count
}

func newAccount(backend *hardware.Backend) *account {
	return &account{backend: backend, counts: map[int]*Count{}, buffers: map[**tensor.Tensor]*buffer{}}
}

// enter says which stage of a pipeline runs from now on, if any.
func (a *account) enter(o *pipeline.Op, stage int) {
	if a != nil {
		a.pipeline, a.stage = o, stage
	}
}

func (a *account) device(id int) *Count {
	if a.pipeline != nil {
		m := a.pipeline.Source.Mesh
		position, _ := m.Position(id)
		id = m.ID(m.Move(position, []int{a.pipeline.Source.Axis}, a.stage))
	}
	if a.counts[id] == nil {
		a.counts[id] = &Count{}
	}
	return a.counts[id]
}

// owners returns the device of each block of v.
func (a *account) owners(v *graph.Value) []*Count {
	ids := []int{0}
	switch {
	case v.Attr != nil:
		ids = v.Attr.Mesh().IDs()
	case a.pipeline != nil:
		ids = []int{a.pipeline.Source.Mesh.ID(0)}
	case a.backend != nil && v.Device != "":
		id, isAccelerator := a.backend.ID(v.Device)
		if !isAccelerator {
			id = Host
		}
		ids = []int{id}
	}
	return list.Map(ids, a.device)
}

func (c *Count) charge(bytes int64) {
	c.held += bytes
	c.Peak = max(c.Peak, c.held)
}

// open charges for the blocks of a value that has one reference, unless that has been done.
func (a *account) open(blocks Blocks, v *graph.Value) {
	if a == nil || a.bufferOf(blocks) != nil {
		return
	}
	b := &buffer{references: 1, owners: a.owners(v)}
	for position, owner := range b.owners {
		owner.charge(int64(blocks.at(position).Type().Bytes()))
	}
	a.buffers[&blocks[0]] = b
}

// close gives a value's memory back.
func (a *account) close(blocks Blocks) {
	if a == nil || a.bufferOf(blocks) == nil {
		return
	}
	for position, owner := range a.bufferOf(blocks).owners {
		owner.charge(-int64(blocks.at(position).Type().Bytes()))
	}
	delete(a.buffers, &blocks[0])
}

// copy charges for a second value on the same tensors, which is yet to be held.
func (a *account) copy(blocks Blocks, v *graph.Value) Blocks {
	blocks = slices.Clone(blocks)
	a.open(blocks, v)
	a.bufferOf(blocks).references = 0
	return blocks
}

// addReferences changes the references to some values, and closes those that are left with none.
func (a *account) addReferences(values []Blocks, change int) {
	if a == nil {
		return
	}
	for _, blocks := range values {
		b := a.bufferOf(blocks)
		if b == nil {
			continue
		}
		b.references += change
		if b.references == 0 {
			a.close(blocks)
		}
	}
}

// bufferOf returns nil for a value that is on no account.
func (a *account) bufferOf(blocks Blocks) *buffer {
	if blocks == nil {
		return nil
	}
	return a.buffers[&blocks[0]]
}

// sole reports whether a value has one reference.
func (a *account) sole(blocks Blocks) bool {
	b := a.bufferOf(blocks)
	return b != nil && b.references == 1
}

// receive notes bytes that have reached a device from another.
func (a *account) receive(id, bytes int) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.device(id).Received += int64(bytes)
}
