package machine

import (
	"context"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/tlua/tlua/internal/limit"
)

// pollInterval is the steps between looks at the context, the budget and the memory.
const pollInterval = 1 << 11

// meter counts the steps of one outermost call. It poses as the context, whose
// Done the interpreter calls before every instruction.
type meter struct {
	machine            *Machine
	budget             *limit.Steps
	unpolled, nextPoll int64
	heapBase           int64
	stopped            chan struct{}
}

var _ context.Context = (*meter)(nil)

func (*meter) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*meter) Value(any) any               { return nil }
func (t *meter) Err() error                { return t.machine.haltCause() }

func (t *meter) Done() <-chan struct{} {
	if t.spend(1) && t.machine.halt == nil {
		return t.machine.ctx.Done()
	}
	if t.stopped == nil {
		t.stopped = make(chan struct{})
		close(t.stopped)
	}
	return t.stopped
}

// spend counts steps and reports whether the call may go on.
func (t *meter) spend(steps int64) bool {
	t.unpolled += steps
	return t.unpolled < t.nextPoll || t.poll()
}

func (t *meter) poll() bool {
	m := t.machine
	if m.halt == nil {
		m.halt = t.budget.Spend(t.unpolled)
	}
	if m.halt == nil && t.outgrewHeap() {
		m.halt = limit.Errorf(limit.ErrMemory, "not enough memory: the heap grew by more than the limit of %d bytes", m.limits.HeapBytes)
	}
	if m.halt == nil && m.account != nil {
		m.halt = m.audit()
	}
	t.unpolled = 0
	t.schedule()
	return m.haltCause() == nil
}

func (t *meter) schedule() { t.nextPoll = min(pollInterval-1, t.budget.Left()) + 1 }

func (t *meter) outgrewHeap() bool {
	most := t.machine.limits.HeapBytes
	if most == 0 {
		return false
	}
	size := HeapBytes()
	if t.heapBase == 0 || size < t.heapBase {
		t.heapBase = size
	}
	// The slack keeps a script that lives just under the limit from collecting at every poll.
	if size-t.heapBase <= most+most/4 {
		return false
	}
	runtime.GC()
	return HeapBytes()-t.heapBase > most
}

// HeapBytes returns the size of the process's heap, garbage included.
func HeapBytes() int64 { return readMetric("/memory/classes/heap/objects:bytes") }

func readMetric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
