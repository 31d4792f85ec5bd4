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
	// These number the accesses that are used where they lie, copied in and copied out.
	direct, loads, stores []int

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
	prefetch prefetching
	next     term // points at the next tile, for a kernel that prefetches it

	shuffles   []shuffledLoad
	toNextTile int // in bytes, for the shuffles to prefetch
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

// RunTogether runs loops that are no reductions, and that write different parts of one tensor. It takes the same small
// share of every loop at a time, so neighbouring parts are written while they are in the cache.
func RunTogether(t workers.Threads, slots []*tensor.Tensor, loops []*Loop) {
	var cost float64
	var tiles int
	for _, l := range loops {
		cost, tiles = cost+l.cost, tiles+l.tiles
	}
	if split.Small(cost) {
		for _, l := range loops {
			l.run(slots, 0, l.tiles)
		}
		return
	}
	const tilesPerShare = 4
	tasks := split.Tasks(t, cost)
	shares := max(tasks, tiles/len(loops)/tilesPerShare)
	split.Ranges(t, shares, tasks, func(first, end int) {
		for share := first; share < end; share++ {
			for i, l := range loops {
				l.runShare(slots, share, shares, i)
			}
		}
	})
}

// runShare shifts the shares of a loop of one tile by its number, or all such loops would fall to the last task.
func (l *Loop) runShare(slots []*tensor.Tensor, share, shares, number int) {
	if l.tiles == 1 {
		share = (share + number) % shares
	}
	if lo, hi := share*l.tiles/shares, (share+1)*l.tiles/shares; lo < hi {
		l.run(slots, lo, hi)
	}
}

func (l *Loop) run(slots []*tensor.Tensor, lo, hi int) {
	state := taskStates.Get().(*taskState)
	state.prepare(l)
	state.slots = slots
	for unit := lo; unit < hi; unit++ {
		l.runUnit(state, unit)
	}
	if l.streams {
		kernel.Fence()
	}
	state.slots = nil
	clear(state.terms)
	taskStates.Put(state)
}

func (l *Loop) runUnit(state *taskState, unit int) {
	if l.reduction != nil {
		l.reduce(state, unit)
	} else {
		l.compute(state, unit)
	}
}

// prepare leaves the state at the first tile.
func (state *taskState) prepare(l *Loop) {
	state.terms = resized(state.terms, len(l.terms))
	state.starts = resized(state.starts, len(l.accesses))
	state.loaded = resized(state.loaded, len(l.accesses))
	l.locate(state.starts, 0)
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
	e := l.tile
	if l.tiles > 1 {
		e = l.locate(state.starts, index)
	}
	n, terms := e.size(), state.terms
	for _, i := range l.direct {
		a := &l.accesses[i]
		data := tensor.Data[byte](state.slots[a.Slot])[state.starts[i]*a.size:][:n*a.size]
		terms[a.term] = tile(unsafe.SliceData(data))
		if a.prefetch != never {
			state.lookAhead(a, data)
		}
	}
	for _, i := range l.loads {
		l.load(state, i, e)
	}
	for i := range l.code {
		in := &l.code[i]
		if len(state.ahead) > 0 {
			state.prefetch(l.prefetchBytes)
		}
		in.run(n, terms[in.dst], terms[in.args[0]], terms[in.args[1]], terms[in.args[2]])
	}
	for _, i := range l.stores {
		a := &l.accesses[i]
		movers[a.size].store(terms[a.term], state.slots[a.Slot], position{state.starts[i], a.row, a.col}, e)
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
		last := &state.loaded[i]
		if last.start == state.starts[i] && last.extent == e {
			return
		}
		last.start, last.extent = state.starts[i], e
	}
	a.load(state.terms[a.term], state.slots[a.Slot], state.starts[i], e)
}
