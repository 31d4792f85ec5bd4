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
	streams                 bool // some instruction has non-temporal stores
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
	reduces  bool // the operand takes the reduction of the term
	direct   bool // the tile is contiguous in the operand, and is used where it lies
	streamed bool // the store is non-temporal: it bypasses the caches
	shuffles []shuffledLoad
	prefetch prefetching
	next     term // points at the next tile, for a kernel that prefetches it
}

func (a *access) isLoad() bool { return !a.write && !a.reduces }

// A taskState is the registers and the position of one thread's run over some tiles.
type taskState struct {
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

var taskStates = sync.Pool{New: func() any { return &taskState{} }}

// Run runs the loop on the tensors that its operands name.
func (l *Loop) Run(t workers.Threads, slots []*tensor.Tensor) {
	units := l.tiles // of work: tiles, or the partial results of a reduction
	if r := l.reduction; r != nil {
		units = l.tiles / r.tiles * r.parts
	}
	if split.Small(l.cost) {
		l.run(slots, 0, units)
		return
	}
	split.Ranges(t, units, split.Tasks(t, l.cost), func(lo, hi int) { l.run(slots, lo, hi) })
}

// RunTogether runs loops that are no reductions, and that write different parts of one tensor. Each task takes the
// same share of every loop, so neighbouring parts are written while they are in the cache.
func RunTogether(t workers.Threads, slots []*tensor.Tensor, loops []*Loop) {
	var cost float64
	for _, l := range loops {
		cost += l.cost
	}
	if split.Small(cost) {
		for _, l := range loops {
			l.run(slots, 0, l.tiles)
		}
		return
	}
	tasks := split.Tasks(t, cost)
	t.For(tasks, func(task int) {
		for i, l := range loops {
			share := task
			if l.tiles < tasks { // Small loops are dealt out, or they would all fall to the same tasks.
				share = (task + i) % tasks
			}
			if lo, hi := share*l.tiles/tasks, (share+1)*l.tiles/tasks; lo < hi {
				l.run(slots, lo, hi)
			}
		}
	})
}

func (l *Loop) run(slots []*tensor.Tensor, lo, hi int) {
	state := taskStates.Get().(*taskState)
	state.prepare(l, slots)
	for unit := lo; unit < hi; unit++ {
		if l.reduction != nil {
			l.reduce(state, unit)
		} else {
			l.compute(state, unit)
		}
	}
	if l.streams {
		kernel.Fence()
	}
	state.slots = nil
	clear(state.terms)
	taskStates.Put(state)
}

func (state *taskState) prepare(l *Loop, slots []*tensor.Tensor) {
	state.slots = slots
	state.terms = resized(state.terms, len(l.terms))
	state.starts = resized(state.starts, len(l.accesses))
	state.loaded = resized(state.loaded, len(l.accesses))
	if l.registers == 0 {
		return
	}
	clear(state.loaded)
	if size := l.registers * l.registerSize; size > len(state.memory) {
		state.memory = make([]byte, 1<<bits.Len(uint(size-1))) // A power of two is aligned to cache lines.
	}
	for i := range l.terms {
		if r := l.terms[i].register; r >= 0 {
			state.terms[i] = tile(&state.memory[r*l.registerSize])
		}
	}
}

func resized[T any](items []T, n int) []T { return slices.Grow(items[:0], n)[:n] }

// compute runs the loop on one tile, and returns the tile's extent.
func (l *Loop) compute(state *taskState, index int) extent {
	e := l.locate(state.starts, index)
	n, terms := e.size(), state.terms
	for i := range l.accesses {
		if a := &l.accesses[i]; a.direct {
			data := tensor.Data[byte](state.slots[a.Slot])[state.starts[i]*a.size:][:n*a.size]
			terms[a.term] = tile(unsafe.SliceData(data))
			if a.prefetch != never {
				state.lookAhead(a, data)
			}
		}
	}
	for i := range l.accesses {
		if a := &l.accesses[i]; a.isLoad() && !a.direct {
			l.load(state, i, e)
		}
	}
	for i := range l.code {
		in := &l.code[i]
		if len(state.ahead) > 0 {
			state.prefetch(l.prefetchBytes)
		}
		in.run(n, terms[in.dst], terms[in.args[0]], terms[in.args[1]], terms[in.args[2]])
	}
	for i := range l.accesses {
		if a := &l.accesses[i]; !a.direct && a.write {
			movers[a.size].store(terms[a.term], state.slots[a.Slot], position{state.starts[i], a.row, a.col}, e)
		}
	}
	return e
}

// load copies a tile of an operand, unless its register holds that already, as for a broadcast.
func (l *Loop) load(state *taskState, i int, e extent) {
	a := &l.accesses[i]
	if l.terms[a.term].pinned {
		if a.row == 0 && a.col == 0 { // A scalar fills a whole tile, once for all.
			e = l.tile
		}
		if state.loaded[i] == (fetched{state.starts[i], e}) {
			return
		}
		state.loaded[i] = fetched{state.starts[i], e}
	}
	a.load(state.terms[a.term], state.slots[a.Slot], state.starts[i], e)
}
