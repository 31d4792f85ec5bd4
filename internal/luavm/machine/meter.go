package machine

import (
	"context"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/tlua/tlua/internal/limit"
)

// pollInterval is the steps between looks at the budget and the memory.
const pollInterval = 1 << 11

// meter counts the steps of one outermost call. It poses as the context, whose Done the interpreter calls
// before every instruction.
type meter struct {
	machine  *Machine
	budget   *limit.Steps
	unpolled int64 // steps since the last poll
	nextPoll int64 // the value of unpolled at which the next is due
	heapBase int64 // the least size that the heap has had during the call
}

var _ context.Context = (*meter)(nil)

func (*meter) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*meter) Value(any) any               { return nil }
func (t *meter) Err() error                { return t.machine.haltCause() }

// Done gives nil for as long as it can, since the interpreter passes over that channel fastest.
func (t *meter) Done() <-chan struct{} {
	m := t.machine
	if m.snapshot != nil {
		m.beforeInstruction()
	}
	if !t.spend(1) || m.halt != nil {
		stopped := make(chan struct{})
		close(stopped)
		return stopped
	}
	if m.mayBeCancelled.Load() {
		return m.ctx.Done()
	}
	return nil
}

// spend counts steps and reports whether the call may go on.
func (t *meter) spend(steps int64) bool {
	t.unpolled += steps
	return t.unpolled < t.nextPoll || t.poll()
}

// poll checks every limit, and reports whether the call may go on.
func (t *meter) poll() bool {
	m := t.machine
	if m.halt == nil {
		m.halt = t.budget.Spend(t.unpolled)
	}
	if m.halt == nil && t.outgrewHeap() {
		m.halt = outOfMemory("the heap grew by more than the limit of %d bytes", m.limits.HeapBytes)
	}
	if m.halt == nil && m.account != nil {
		m.halt = m.audit()
	}
	t.unpolled = 0
	t.schedule()
	return m.haltCause() == nil
}

// schedule sets the next poll, early enough to stop at the very step that passes the budget.
func (t *meter) schedule() { t.nextPoll = min(pollInterval-1, t.budget.Left()) + 1 }

func (t *meter) outgrewHeap() bool {
	allowed := t.machine.limits.HeapBytes
	if allowed == 0 {
		return false
	}
	size := HeapBytes()
	if t.heapBase == 0 || size < t.heapBase {
		t.heapBase = size
	}
	// The slack keeps a script that lives just under the limit from collecting at every poll.
	if size-t.heapBase <= allowed+allowed/4 {
		return false
	}
	runtime.GC()
	return HeapBytes()-t.heapBase > allowed
}

// HeapBytes returns the size of the process's heap, garbage included.
func HeapBytes() int64 { return readMetric("/memory/classes/heap/objects:bytes") }

func readMetric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
