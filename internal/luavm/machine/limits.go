package machine

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/limit"
)

// Limits bound what a script may use. Steps and HeapBytes may be zero, for no limit.
type Limits struct {
	SourceBytes int64
	StringBytes int64
	Steps       int64 // for each outermost Call
	HeapBytes   int64 // growth of the process's heap in each outermost Call
}

// Trusted returns the limits that keep a mistake from ending the process.
func Trusted() Limits { return Limits{SourceBytes: 64 << 20, StringBytes: 1 << 30} }

// Limits returns the limits in force.
func (m *Machine) Limits() Limits { return m.limits }

const (
	// bytesPerStep is how many are copied or scanned for the price of one instruction.
	bytesPerStep = 256
	// An allocation of largeBytes is counted at once. A smaller one waits for the next walk of the script's heap.
	largeBytes = 64 << 10
)

// metered reports whether steps are counted. A memory limit needs that too, as it is checked every so many steps.
func (m *Machine) metered() bool { return m.limits.Steps > 0 || m.account != nil }

// Spend counts work done in Go, and raises an error if the running call must end.
func (m *Machine) Spend(L *lua.LState, steps int) {
	if m.ctx != nil {
		m.meter.spend(int64(steps))
		m.RaiseIfHalted(L)
	}
}

// spendBytes is Spend for copying or scanning so many bytes.
func (m *Machine) spendBytes(L *lua.LState, bytes int) { m.Spend(L, bytes/bytesPerStep) }

// Watched wraps a library function for a sandbox. It may have made a large string without
// [Machine.ReserveString], so whenever it returns one, memory is checked at the next step.
func (m *Machine) Watched(fn lua.LGFunction) lua.LGFunction {
	if m.limits.Steps == 0 {
		return fn
	}
	return func(L *lua.LState) int {
		results := fn(L)
		for i := 1; i <= results; i++ {
			if text, ok := L.Get(-i).(lua.LString); ok && len(text) >= largeBytes {
				m.meter.nextPoll = 0
			}
		}
		return results
	}
}

// ReserveString raises an error unless a string of this length may be built now.
func (m *Machine) ReserveString(L *lua.LState, bytes int64) {
	if bytes > m.limits.StringBytes {
		m.failHere(L, outOfMemory("string is longer than the limit of %d bytes", m.limits.StringBytes))
	}
	m.reserve(L, bytes)
}

func outOfMemory(format string, args ...any) error {
	return limit.Errorf(limit.ErrMemory, "not enough memory: "+format, args...)
}

// reserve pays for an allocation in steps and, if it is large, counts it against the memory limit.
func (m *Machine) reserve(L *lua.LState, bytes int64) {
	m.spendBytes(L, int(bytes))
	if bytes >= largeBytes && m.account != nil {
		if err := m.account.Reserve(bytes); err != nil {
			m.failHere(L, err)
		}
		m.account.size.Add(bytes)
	}
}
