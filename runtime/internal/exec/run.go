package exec

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/internal/profile"
	"github.com/tlua/tlua/runtime/tensor"
)

// Machine is the memory and threads that programs run on. It is safe for concurrent use.
type Machine struct {
	Heap
	Threads workers.Threads
	// Reserve, unless nil, reports whether a memory limit leaves room for some more bytes.
	Reserve func(bytes int64) error
}

// run is one execution, and the [device.Env] of its programs. It counts the references to each large
// buffer that it has made, so that a buffer is recycled as soon as the last value on it dies.
type run struct {
	ctx     context.Context
	machine *Machine
	// account is nil unless the run is measured.
	account *account
	Observers
	// stopwatch, unless nil, is that of the profiled step which this whole run is a part of.
	stopwatch *profile.Stopwatch

	// mutex guards references while devices compute side by side.
	mutex      sync.Mutex
	references map[*byte]int
	// taken is the bytes of its large buffers. Only what passes setAside is asked of the memory limit.
	taken    atomic.Int64
	setAside int64

	// donated marks the buffers of arguments that it may update in place, and overwritten lists those that it has.
	// Undo puts them back.
	donated     map[*byte]bool
	overwritten []*byte
	undo        []func()

	// These spare a program of one kernel, such as an eager op, two allocations.
	fewArgs   [2]*tensor.Tensor
	oneResult [1]Blocks
}

func (r *run) New(t tensor.Type) *tensor.Tensor { return r.newFor(r.stopwatch, t) }

// newFor is New for the kernel that a stopwatch is timing, which may be nil.
func (r *run) newFor(stopwatch *profile.Stopwatch, t tensor.Type) *tensor.Tensor {
	if bytes := int64(t.Bytes()); bytes >= smallBytes {
		if err := r.checkExcess(r.taken.Add(bytes)); err != nil {
			panic(outOfMemory{err})
		}
	}
	x, err := r.machine.New(t)
	if err != nil {
		panic(outOfMemory{err})
	}
	if r.Profile != nil {
		r.Profile.Allocated(stopwatch, address(x), int64(t.Bytes()))
	}
	if at := address(x); at != nil {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if r.references == nil {
			r.references = map[*byte]int{}
		}
		r.references[at] = 0
	}
	return x
}

func (r *run) Free(x *tensor.Tensor) {
	if at := address(x); at != nil {
		r.mutex.Lock()
		delete(r.references, at)
		r.mutex.Unlock()
		r.taken.Add(-int64(x.Type().Bytes()))
		if r.Profile != nil {
			r.Profile.Freed(at)
		}
		r.machine.Recycle(x)
	}
}

// checkExcess holds to the memory limit what the graph did not show, such as the parts of a composite.
func (r *run) checkExcess(taken int64) error {
	excess := taken - r.setAside
	if r.machine.Reserve == nil || excess <= 0 {
		return nil
	}
	return r.machine.Reserve(excess)
}

// Reserve implements [limit.Memory], for the working memory of kernels.
func (r *run) Reserve(bytes int) error {
	err := r.checkExcess(r.taken.Add(int64(bytes)))
	if err == nil {
		err = r.machine.Admit(bytesType(bytes))
	}
	if err != nil {
		r.Release(bytes)
	}
	return err
}

// Release implements [limit.Memory].
func (r *run) Release(bytes int) { r.taken.Add(-int64(bytes)) }

func (r *run) Count() int { return r.machine.Threads.Count() }

func (r *run) For(n int, task func(i int)) {
	r.machine.Threads.For(n, func(i int) {
		if r.ctx.Err() == nil {
			task(i)
		}
	})
}

// eachDevice runs a task for each of n devices: side by side if that occupies every thread, and
// otherwise in turn, so that each can use them all.
func (r *run) eachDevice(n int, task func(i int) error) error {
	if n < r.Count() || n == 1 {
		for i := range n {
			if err := cmp.Or(task(i), r.ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	}
	faults := make([]error, n)
	r.For(n, func(i int) { faults[i] = task(i) })
	return cmp.Or(cmp.Or(faults...), r.ctx.Err())
}

// allocate returns blocks for a value, with arbitrary contents and one reference.
func (r *run) allocate(v *graph.Value) Blocks {
	sets := placementOf(v).replicaSets()
	blocks := sets.blocks(func(set int) *tensor.Tensor { return r.New(v.Block(sets.leaders[set])) })
	r.hold(blocks)
	r.account.open(blocks, v)
	return blocks
}

// copyBlocks fails only if the run is cancelled.
func (r *run) copyBlocks(to, from Blocks) error {
	return limit.Run(r.ctx, nil, func(guard *limit.Guard) error {
		for position, block := range to {
			if position == 0 || block != to[position-1] {
				strided.CopyAll(guard, block, from[position])
			}
		}
		return nil
	})
}
