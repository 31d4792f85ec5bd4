package client

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// trackedBytes is the size from which an array counts against its device's memory.
const trackedBytes = 64 << 10

// ledger knows which arrays are alive. Lua frees nothing itself, so an array holds its memory until
// the collector finds it dead; a request that does not fit asks for a collection first.
type ledger struct {
	mutex   sync.Mutex
	entries []entry
	// bound is at least what any one device holds.
	bound   atomic.Int64
	sweepAt int
}

type entry struct {
	alive weak.Pointer[tensor.Tensor]
	*form
}

// blockBytes is the size of the block at a position.
func (f *form) blockBytes(position int) int64 {
	return int64(f.attr.Block(f.typ.Shape, position).Shape.Size() * f.typ.DType.Size())
}

func (c *Client) record(a *Array) {
	if c.limited() {
		c.budget.charge(a.blocks...)
	}
	if a.backend.Kind == "cpu" || a.typ.Bytes() < trackedBytes {
		return
	}
	l := &c.ledger
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.entries) >= l.sweepAt {
		l.sweep()
	}
	l.add(entry{weak.Make(a.blocks[0]), a.form})
}

func (l *ledger) add(e entry) {
	l.entries = append(l.entries, e)
	l.bound.Add(e.blockBytes(0))
}

// sweep forgets the dead, and counts once the arrays that are the same buffer.
func (l *ledger) sweep() {
	entries, seen := l.entries, map[weak.Pointer[tensor.Tensor]]bool{}
	l.entries = nil
	l.bound.Store(0)
	for _, e := range entries {
		if e.alive.Value() != nil && !seen[e.alive] {
			seen[e.alive] = true
			l.add(e)
		}
	}
	l.sweepAt = 2*len(l.entries) + 64
}

// fullest returns the device of a backend that holds most, and what it holds, largest first.
func (l *ledger) fullest(backend *hardware.Backend) (name string, bytes int64, values []report.Value) {
	totals, held := map[string]int64{}, map[string][]report.Value{}
	name = backend.DeviceName(0)
	for _, e := range l.entries {
		for position := range e.attr.Blocks() {
			at := e.device
			if e.attr != nil {
				at = backend.DeviceName(e.attr.Mesh().ID(position))
			}
			if e.backend != backend || at == hardware.HostName && backend.Kind != "cpu" {
				break
			}
			totals[at] += e.blockBytes(position)
			held[at] = append(held[at], report.Value{What: "a live tensor, " + e.typ.String(), Bytes: e.blockBytes(position)})
			if totals[at] > totals[name] {
				name = at
			}
		}
	}
	return name, totals[name], held[name]
}

// admit reports whether a run, of which peak is the fullest moment, fits its devices beside the live arrays.
func (l *ledger) admit(backend *hardware.Backend, peak *predict.HighWater) error {
	extra := peak.Bytes - peak.Given
	if max(l.bound.Load(), peak.Given)+extra <= peak.Capacity {
		return nil
	}
	runtime.GC()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.sweep()
	name, resident, values := l.fullest(backend)
	if needed := max(resident, peak.Given) + extra; needed > peak.Capacity {
		return outOfMemory(fmt.Sprintf("%s needs %s and has %s", name, size(needed), size(peak.Capacity)), append(values, peak.Owners(false)...))
	}
	return nil
}

// admitLoad reports whether an array that is about to be filled fits.
func (c *Client) admitLoad(a *Array, block tensor.Type) error {
	bytes := int64(block.Bytes())
	peak := predict.HighWater{Bytes: bytes, Capacity: a.backend.Model.Memory()}
	return cmp.Or(c.Reserve(int64(a.typ.Bytes())), c.ledger.admit(a.backend, &peak))
}

func size(bytes int64) string { return units.Bytes(float64(bytes)) }

func outOfMemory(problem string, values []report.Value) error {
	values = slices.DeleteFunc(values, func(v report.Value) bool { return v.Bytes == 0 })
	slices.SortStableFunc(values, func(a, b report.Value) int { return cmp.Compare(b.Bytes, a.Bytes) })
	text := "out of memory: " + problem
	for i, v := range values[:min(len(values), 5)] {
		if i == 0 {
			text += ". The largest values are:"
		}
		text += strings.TrimRight(fmt.Sprintf("\n  %9s  %s  %s", size(v.Bytes), v.What, v.Where), " ")
	}
	return limit.Errorf(limit.ErrMemory, "%s", text)
}
