package exec

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/tensor"
)

// Blocks is a value at run time: the block at each position of its mesh, or the one tensor of a
// plain value. Replicas share a tensor.
type Blocks []*tensor.Tensor

// at returns the block at a position. A plain value is the same at all of them.
func (b Blocks) at(position int) *tensor.Tensor { return b[min(position, len(b)-1)] }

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

	mutex      sync.Mutex
	references map[*byte]int
	// excess is the bytes of its large buffers, less what was set aside for it beforehand.
	excess atomic.Int64
}

// outOfMemory is a panic that the step in progress turns into its error.
type outOfMemory struct{ error }

func (r *run) New(t tensor.Type) *tensor.Tensor {
	if bytes := int64(t.Bytes()); bytes >= smallBytes {
		if err := r.reserve(r.excess.Add(bytes)); err != nil {
			panic(outOfMemory{err})
		}
	}
	x, err := r.machine.New(t)
	if err != nil {
		panic(outOfMemory{err})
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
		r.excess.Add(-int64(x.Type().Bytes()))
		r.machine.Recycle(x)
	}
}

// reserve holds to the memory limit what the graph did not show, such as the parts of a composite.
func (r *run) reserve(excess int64) error {
	if r.machine.Reserve == nil || excess <= 0 {
		return nil
	}
	return r.machine.Reserve(excess)
}

// Reserve implements [limit.Memory], for the working memory of kernels.
func (r *run) Reserve(bytes int) error {
	err := r.reserve(r.excess.Add(int64(bytes)))
	if err == nil {
		err = r.machine.Admit(bytesType(bytes))
	}
	if err != nil {
		r.Release(bytes)
	}
	return err
}

// Release implements [limit.Memory].
func (r *run) Release(bytes int) { r.excess.Add(-int64(bytes)) }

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
			if err := task(i); err != nil {
				return err
			}
		}
		return nil
	}
	faults := make([]error, n)
	r.For(n, func(i int) { faults[i] = task(i) })
	return cmp.Or(cmp.Or(faults...), r.ctx.Err())
}

// hold adds a reference to each block. It and release are called between steps only.
func (r *run) hold(values ...Blocks) { r.count(values, 1) }

// release drops a reference to each block.
func (r *run) release(values ...Blocks) { r.count(values, -1) }

func (r *run) count(values []Blocks, change int) {
	r.account.count(values, change)
	if r.references == nil {
		return
	}
	for _, blocks := range values {
		for _, x := range blocks {
			at := address(x)
			if count, ours := r.references[at]; ours {
				if r.references[at] = count + change; count+change == 0 {
					r.Free(x)
				}
			}
		}
	}
}

// exclusive reports whether a value is the only one on its large buffers, and this run made them.
func (r *run) exclusive(blocks Blocks) bool {
	own := map[*byte]int{}
	for _, x := range blocks {
		if at := address(x); at != nil {
			own[at]++
		}
	}
	for at, count := range own {
		if r.references[at] != count {
			return false
		}
	}
	return true
}

// guard runs a step, and blames an origin if the machine's memory runs out.
func (r *run) guard(s *step, args []Blocks) (results []Blocks, err error) {
	defer s.blame(&err)
	return s.run(r, args)
}

func (s *step) blame(err *error) {
	switch failure := recover().(type) {
	case nil:
	case outOfMemory:
		*err = &graph.Error{Origin: s.origin, Err: failure.error}
	default:
		panic(failure)
	}
}

// borrowed reports, for each argument, whether a result lies on one of its large buffers.
func (r *run) borrowed(args, results []Blocks) []bool {
	var foreign map[*byte]bool
	for _, blocks := range results {
		for _, x := range blocks {
			if at := address(x); at != nil && r.references[at] == 0 {
				if foreign == nil {
					foreign = map[*byte]bool{}
				}
				foreign[at] = true
			}
		}
	}
	if foreign == nil {
		return nil
	}
	return list.Map(args, func(blocks Blocks) bool {
		return slices.ContainsFunc(blocks, func(x *tensor.Tensor) bool { return foreign[address(x)] })
	})
}

// Discard takes back the buffers of an exclusive result that nothing will read again.
func (m *Machine) Discard(blocks Blocks) {
	seen := map[*byte]bool{}
	for _, x := range blocks {
		if at := address(x); !seen[at] {
			seen[at] = true
			m.Recycle(x)
		}
	}
}
