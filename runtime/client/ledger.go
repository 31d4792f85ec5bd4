package client

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/internal/simulate"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// trackedBytes is the size from which an array counts against its device's memory. Under a memory
// limit, every array counts.
const trackedBytes = 64 << 10

// ledger knows which arrays are alive. Lua frees nothing itself, so an array holds its memory until
// the collector finds it dead; a request that does not fit asks for a collection first.
type ledger struct {
	mutex   sync.Mutex
	entries []entry
	// device bounds what any one device holds, and host is what all hold together.
	device, host int64
	sweepAt      int
}

type entry struct {
	alive weak.Pointer[tensor.Tensor]
	*form
}

// blockBytes is the size of the block at a position.
func (f *form) blockBytes(position int) int64 {
	return int64(f.attr.Block(f.typ.Shape, position).Shape.Size() * f.typ.DType.Size())
}

// hostBytes is the memory behind all the blocks, of which replicas share one.
func (f *form) hostBytes() int64 {
	if partial := f.attr.Partial(); len(partial) > 0 {
		return int64(f.typ.Bytes() * f.attr.Mesh().Parts(partial))
	}
	return int64(f.typ.Bytes())
}

func (c *Client) record(a *Array) {
	if c.options.MemoryLimit == 0 && (a.backend.Kind == "cpu" || a.typ.Bytes() < trackedBytes) {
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
	l.entries, l.device, l.host = append(l.entries, e), l.device+e.blockBytes(0), l.host+e.hostBytes()
}

// sweep forgets the dead, and counts once the arrays that are the same buffer.
func (l *ledger) sweep() {
	entries, seen := l.entries, map[weak.Pointer[tensor.Tensor]]bool{}
	l.entries, l.device, l.host = nil, 0, 0
	for _, e := range entries {
		if e.alive.Value() != nil && !seen[e.alive] {
			seen[e.alive] = true
			l.add(e)
		}
	}
	l.sweepAt = 2*len(l.entries) + 64
}

// fullest returns the device of a backend that holds most, and what it holds, largest first.
func (l *ledger) fullest(backend *device.Backend) (name string, bytes int64, values []report.Value) {
	totals, held := map[string]int64{}, map[string][]report.Value{}
	name = backend.DeviceName(0)
	for _, e := range l.entries {
		for position := range e.attr.Blocks() {
			at := e.device
			if e.attr != nil {
				at = backend.DeviceName(e.attr.Mesh().IDs()[position])
			}
			if e.backend != backend || at == device.HostName && backend.Kind != "cpu" {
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

// demand is the memory that a run needs beyond its arguments.
type demand struct {
	backend *device.Backend
	peak    simulate.HighWater
	// host is the most that it holds on all devices together.
	host int64
}

// admit reports whether a run fits its devices and the memory limit, beside the live arrays.
func (c *Client) admit(d demand) error {
	l, limit := &c.ledger, c.options.MemoryLimit
	extra := d.peak.Bytes - d.peak.Memory.Arguments
	l.mutex.Lock()
	defer l.mutex.Unlock()
	overLimit := func() bool { return limit > 0 && l.host+d.host > limit }
	if max(l.device, d.peak.Memory.Arguments)+extra <= d.peak.Capacity && !overLimit() {
		return nil
	}
	runtime.GC()
	l.sweep()
	name, resident, values := l.fullest(d.backend)
	values = append(values, list.Filter(d.peak.Largest, func(v report.Value) bool { return !strings.HasPrefix(v.What, "an argument") })...)
	switch needed := max(resident, d.peak.Memory.Arguments) + extra; {
	case needed > d.peak.Capacity:
		return outOfMemory(fmt.Sprintf("%s needs %s and has %s", name, size(needed), size(d.peak.Capacity)), values)
	case overLimit():
		return outOfMemory(fmt.Sprintf("tensors would take %s, and the limit is %s", size(l.host+d.host), size(limit)), values)
	}
	return nil
}

// admitLoad reports whether an array that is about to be filled fits.
func (c *Client) admitLoad(a *Array, block tensor.Type) error {
	bytes := int64(block.Bytes())
	peak := simulate.HighWater{Bytes: bytes, Capacity: a.backend.Model.Memory(), Largest: []report.Value{{What: block.String(), Bytes: bytes}}}
	return c.admit(demand{a.backend, peak, a.hostBytes()})
}

// Reserve reports whether the memory limit leaves room for something else of a size, such as a string.
func (c *Client) Reserve(bytes int64) error {
	if c.options.MemoryLimit == 0 {
		return nil
	}
	return c.admit(demand{c.backend, simulate.HighWater{Capacity: math.MaxInt64}, bytes})
}

func size(bytes int64) string { return units.Bytes(float64(bytes)) }

func outOfMemory(problem string, values []report.Value) error {
	slices.SortStableFunc(values, func(a, b report.Value) int { return cmp.Compare(b.Bytes, a.Bytes) })
	text := "out of memory: " + problem
	for i, v := range values[:min(len(values), 5)] {
		if i == 0 {
			text += ". The largest values are:"
		}
		text += strings.TrimRight(fmt.Sprintf("\n  %9s  %s  %s", size(v.Bytes), v.What, v.Where), " ")
	}
	return errors.New(text)
}
