package loop

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/tensor"
)

// Loop is a compiled loop. It is safe for concurrent use.
type Loop struct {
	terms     []termInfo
	accesses  []access
	code      []instruction
	reduction *reduction
	cost      float64

	tile  extent
	grid  []gridAxis
	tiles int

	registers, registerSize int
	prefetchBytes           int  // for each instruction
	streams                 bool // some instruction stores past the caches
}

type instruction struct {
	run  routine
	dst  term
	args [3]term
}

// An access moves a term of each tile from an operand, or to it.
type access struct {
	Operand
	term     term
	size     int
	row, col int // the strides within a tile
	write    bool
	total    bool // the operand takes the reduction of the term
	direct   bool // the tile is contiguous in the operand, and is used where it lies
	streamed bool // the store goes past the caches
	prefetch prefetching
	next     term // points at the next tile, for a kernel that prefetches it
}

func (a *access) isLoad() bool { return !a.write && !a.total }

// A machine is the state of one task.
type machine struct {
	memory []byte
	terms  []tile
	starts []int     // of the current tile, for each access
	loaded []fetched // what each load last fetched
	ahead  [][]byte  // what is yet to be prefetched of the next tile
	slots  []*tensor.Tensor
}

type fetched struct {
	start int
	extent
}

var machines = sync.Pool{New: func() any { return &machine{} }}

// Run runs the loop on the tensors that its operands name.
func (l *Loop) Run(t workers.Threads, slots []*tensor.Tensor) {
	units := l.tiles
	if r := l.reduction; r != nil {
		units = l.tiles / r.tiles * r.parts
	}
	if split.Small(l.cost) {
		l.run(slots, 0, units)
		return
	}
	split.Ranges(t, units, split.Tasks(t, l.cost), func(lo, hi int) { l.run(slots, lo, hi) })
}

func (l *Loop) run(slots []*tensor.Tensor, lo, hi int) {
	m := machines.Get().(*machine)
	m.prepare(l, slots)
	for unit := lo; unit < hi; unit++ {
		if l.reduction != nil {
			l.reduce(m, unit)
		} else {
			l.compute(m, unit)
		}
	}
	if l.streams {
		kernel.Fence()
	}
	m.slots = nil
	clear(m.terms)
	machines.Put(m)
}

func (m *machine) prepare(l *Loop, slots []*tensor.Tensor) {
	m.slots, m.terms, m.starts = slots, resized(m.terms, len(l.terms)), resized(m.starts, len(l.accesses))
	m.loaded = resized(m.loaded, len(l.accesses))
	if l.registers == 0 {
		return
	}
	clear(m.loaded)
	if size := l.registers * l.registerSize; size > len(m.memory) {
		m.memory = make([]byte, 1<<bits.Len(uint(size-1))) // A power of two is aligned to cache lines.
	}
	for i := range l.terms {
		if r := l.terms[i].register; r >= 0 {
			m.terms[i] = tile(&m.memory[r*l.registerSize])
		}
	}
}

func resized[T any](items []T, n int) []T { return slices.Grow(items[:0], n)[:n] }

// compute runs the loop on one tile, and returns the tile's extent.
func (l *Loop) compute(m *machine, index int) extent {
	e := l.locate(m.starts, index)
	n, terms := e.size(), m.terms
	for i := range l.accesses {
		if a := &l.accesses[i]; a.direct {
			data := tensor.Data[byte](m.slots[a.Slot])[m.starts[i]*a.size:][:n*a.size]
			terms[a.term] = tile(unsafe.SliceData(data))
			if a.prefetch != never {
				m.lookAhead(a, data)
			}
		}
	}
	for i := range l.accesses {
		if a := &l.accesses[i]; a.isLoad() && !a.direct {
			l.load(m, i, e)
		}
	}
	for i := range l.code {
		in := &l.code[i]
		if len(m.ahead) > 0 {
			m.prefetch(l.prefetchBytes)
		}
		in.run(n, terms[in.dst], terms[in.args[0]], terms[in.args[1]], terms[in.args[2]])
	}
	for i := range l.accesses {
		if a := &l.accesses[i]; !a.direct && a.write {
			widths[a.size].store(terms[a.term], m.slots[a.Slot], place{m.starts[i], a.row, a.col}, e)
		}
	}
	return e
}

// load copies a tile of an operand, unless its register holds that already, as for a broadcast.
func (l *Loop) load(m *machine, i int, e extent) {
	a := &l.accesses[i]
	if l.terms[a.term].kept {
		if a.row == 0 && a.col == 0 {
			e = l.tile
		}
		if m.loaded[i] == (fetched{m.starts[i], e}) {
			return
		}
		m.loaded[i] = fetched{m.starts[i], e}
	}
	widths[a.size].load(m.terms[a.term], m.slots[a.Slot], place{m.starts[i], a.row, a.col}, e)
}
