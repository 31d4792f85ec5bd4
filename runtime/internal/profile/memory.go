package profile

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/report"
)

// memory follows the buffers of one run, to find who holds what at its peak. It is safe for concurrent use.
type memory struct {
	recorder *Recorder

	mutex           sync.Mutex
	arguments, held int64
	live            map[*byte]buffer
	// made counts the buffers so far.
	made int

	// At the peak, madeAtPeak buffers had been made. Those that were live are still so, or else in freedSincePeak.
	peak           int64
	madeAtPeak     int
	freedSincePeak []buffer
}

type buffer struct {
	owner *kernel
	bytes int64
	// number is how many were made before it.
	number int
}

func (m *memory) start(r *Recorder, argumentBytes int64) {
	m.recorder, m.arguments, m.peak = r, argumentBytes, argumentBytes
	m.change(argumentBytes)
}

func (m *memory) change(bytes int64) {
	m.held += bytes
	for _, t := range m.recorder.tallies {
		t.drawLevel(m.recorder.clock, m.held)
	}
}

// Allocated notes a new buffer of the kernel that a stopwatch is timing or, if that is nil, of the step in progress.
// A small one has no address, since only the collector learns when it dies.
func (r *Run) Allocated(w *Stopwatch, address *byte, bytes int64) {
	m := &r.memory
	m.mutex.Lock()
	defer m.mutex.Unlock()
	owner := r.step.whole
	if w != nil {
		owner = w.running
	}
	owner.allocated += bytes
	if address == nil {
		return
	}
	if m.live == nil {
		m.live = map[*byte]buffer{}
	}
	m.live[address] = buffer{owner, bytes, m.made}
	m.made++
	m.change(bytes)
	if m.held > m.peak {
		m.peak, m.madeAtPeak, m.freedSincePeak = m.held, m.made, nil
	}
}

// Freed notes the end of a buffer.
func (r *Run) Freed(address *byte) {
	m := &r.memory
	m.mutex.Lock()
	defer m.mutex.Unlock()
	b, isKnown := m.live[address]
	if !isKnown {
		return
	}
	delete(m.live, address)
	m.change(-b.bytes)
	if b.number < m.madeAtPeak {
		m.freedSincePeak = append(m.freedSincePeak, b)
	}
}

func (m *memory) end(caller graph.Origin) {
	m.change(-m.held)
	for _, t := range m.recorder.tallies {
		if m.peak > t.peakBytes {
			t.peakBytes, t.largest = m.peak, m.ownersAtPeak(caller)
		}
	}
}

// maxOwners is how many lines a profile names at its peak.
const maxOwners = 12

// ownersAtPeak adds up the buffers of that moment by the line that made them, the largest first.
func (m *memory) ownersAtPeak(caller graph.Origin) (owners []report.Value) {
	bytes := map[report.Value]int64{}
	if m.arguments > 0 {
		owner := report.Value{What: "the arguments of " + caller.Op, Scope: caller.Scope, Where: caller.Where()}
		bytes[owner] = m.arguments
	}
	for _, b := range slices.AppendSeq(slices.Clone(m.freedSincePeak), maps.Values(m.live)) {
		if b.number < m.madeAtPeak {
			line := b.owner.line(caller)
			bytes[report.Value{What: line.What, Scope: line.Scope, Where: line.Where}] += b.bytes
		}
	}
	for owner, total := range bytes {
		owner.Bytes = total
		owners = append(owners, owner)
	}
	slices.SortFunc(owners, func(a, b report.Value) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Where, b.Where), cmp.Compare(a.What, b.What))
	})
	return owners[:min(len(owners), maxOwners)]
}
