package machine

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/peek"
)

// Limits bound what a script may use. Without Steps, only the two lengths apply.
type Limits struct {
	SourceBytes int64
	StringBytes int64
	Steps       int64 // for each outermost Call
	HeapBytes   int64 // growth of the process's heap in each outermost Call
	Reserve     func(bytes int64) error
}

// Trusted returns the limits that keep a mistake from ending the process.
func Trusted() Limits { return Limits{SourceBytes: 64 << 20, StringBytes: 1 << 30} }

// Limits returns the limits in force.
func (m *Machine) Limits() Limits { return m.limits }

const (
	pollInterval = 1 << 11 // steps between looks at the context and the heap
	bytesPerStep = 256     // copied or scanned for the price of one instruction
	largeBytes   = 64 << 10
	maxArrayGap  = 1 << 22
	valueBytes   = 16
)

// meter counts steps. It poses as the context, whose Done the interpreter
// calls before every instruction.
type meter struct {
	machine  *Machine
	steps    int64
	nextPoll int64
	heapBase int64
	stopped  chan struct{}
}

var _ context.Context = (*meter)(nil)

func (*meter) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*meter) Value(any) any               { return nil }
func (t *meter) Err() error                { return t.machine.haltCause() }

func (t *meter) Done() <-chan struct{} {
	if t.spend(1) {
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
	t.steps += steps
	return t.steps < t.nextPoll || t.poll()
}

func (t *meter) poll() bool {
	m := t.machine
	next := t.steps + pollInterval
	if limit := m.limits.Steps; limit > 0 && m.halt == nil {
		next = min(next, limit)
		if t.steps > limit {
			m.halt = fmt.Errorf("script ran for more than the limit of %d steps", limit)
		} else if t.nextPoll > 0 && t.outgrewHeap() { // a short call never reads the heap
			m.halt = fmt.Errorf("not enough memory: the heap grew by more than the limit of %d bytes", m.limits.HeapBytes)
		}
	}
	if m.haltCause() != nil {
		return false
	}
	t.nextPoll = next
	return true
}

func (t *meter) outgrewHeap() bool {
	size, limit := HeapBytes(), t.machine.limits.HeapBytes
	if t.heapBase == 0 || size < t.heapBase {
		t.heapBase = size
	}
	// The slack keeps a script that lives just under the limit from collecting at every poll.
	if size-t.heapBase <= limit+limit/4 {
		return false
	}
	runtime.GC()
	return HeapBytes()-t.heapBase > limit
}

// HeapBytes returns the size of the process's heap, garbage included.
func HeapBytes() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// Spend counts work done in Go, and raises an error if the running call must end.
func (m *Machine) Spend(L *lua.LState, steps int) {
	if m.ctx != nil && !m.meter.spend(int64(steps)) {
		m.RaiseIfHalted(L)
	}
}

// spendBytes is Spend for copying or scanning so many bytes.
func (m *Machine) spendBytes(L *lua.LState, bytes int) { m.Spend(L, bytes/bytesPerStep) }

// Watched returns fn, made to look at the heap whenever it gives a sandboxed
// script a large string, which it may have copied without asking.
func (m *Machine) Watched(fn lua.LGFunction) lua.LGFunction {
	if m.limits.Steps == 0 {
		return fn
	}
	return func(L *lua.LState) int {
		results := fn(L)
		for i := 1; i <= results; i++ {
			if text, ok := L.Get(-i).(lua.LString); ok && len(text) >= largeBytes {
				m.meter.nextPoll = m.meter.steps
			}
		}
		return results
	}
}

// ReserveString raises an error unless a string of this length may be built now.
func (m *Machine) ReserveString(L *lua.LState, bytes int64) {
	if bytes > m.limits.StringBytes {
		Errorf(L, "not enough memory: string is longer than the limit of %d bytes", m.limits.StringBytes)
	}
	m.reserve(L, bytes)
}

func (m *Machine) reserve(L *lua.LState, bytes int64) {
	m.spendBytes(L, int(bytes))
	if bytes >= largeBytes && m.limits.Reserve != nil {
		if err := m.limits.Reserve(bytes); err != nil {
			Errorf(L, "%v", err)
		}
	}
}

// ReserveKey raises an error if a sandboxed script may not store at t[key]:
// gopher-lua fills the whole gap below an integer key in one step.
func (m *Machine) ReserveKey(L *lua.LState, t *lua.LTable, key lua.LValue) {
	if m.limits.Steps == 0 {
		return
	}
	gap := arrayIndex(key) - len(*peek.Array(t))
	if gap > maxArrayGap {
		Errorf(L, "not enough memory: index %v is more than the limit of %d past the end of the table", key, maxArrayGap)
	}
	if gap > 1 {
		m.reserve(L, int64(gap)*valueBytes)
	}
}
