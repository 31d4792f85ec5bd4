package linalg

import (
	"sync"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/workers"
)

// A Workspace has what the factorisations need: kernels, threads, and memory that one matrix of a batch leaves to
// the next. It is for one goroutine.
type Workspace struct {
	engine
	floats arena[float64]
	ints   arena[int]
	// inTask is the engine of the tasks that this one shares out.
	inTask engine
}

// workspaces spares a call the page faults of fresh memory, which take about as long as an LU of side 500.
var workspaces = sync.Pool{New: func() any { return new(Workspace) }}

// Open borrows a workspace, which stops with the guard and asks it for memory. The threads must skip their tasks once
// the guard's context has ended. If they are nil, all runs on the caller's goroutine.
func Open(guard *limit.Guard, threads workers.Threads, kernels *Kernels) *Workspace {
	if threads == nil {
		threads = guarded{guard}
	}
	w := workspaces.Get().(*Workspace)
	w.engine = engine{kernels, threads, guard}
	w.inTask = engine{kernels, oneThread{threads}, nil}
	return w
}

// Reset gives up all the matrices and vectors that came from w.
func (w *Workspace) Reset() { w.floats.used, w.ints.used = 0, 0 }

// Close gives the workspace back.
func (w *Workspace) Close() {
	w.floats.forget()
	w.ints.forget()
	w.engine, w.inTask = engine{}, engine{}
	workspaces.Put(w)
}

// New returns a matrix with arbitrary elements.
func (w *Workspace) New(rows, cols int) Matrix {
	const line = 8 // elements in a cache line
	stride := cols
	if cols >= 8*line { // An odd number of lines spreads a column over all the sets of a cache.
		stride = roundUp(cols, line) | line
	}
	return Matrix{Rows: rows, Cols: cols, Stride: stride, Data: w.vector(rows * stride)}
}

// vector and indices return arbitrary elements.
func (w *Workspace) vector(n int) []float64 { return w.floats.take(w.guard, n) }
func (w *Workspace) indices(n int) []int    { return w.ints.take(w.guard, n) }

// share runs tasks on the threads, each with an engine that keeps to its own.
func (w *Workspace) share(count int, task func(e *engine, i int)) {
	w.forEach(count, func(i int) { task(&w.inTask, i) })
}

// An arena hands out the same blocks in the same order after each reset, so like matrices allocate nothing.
type arena[T any] struct {
	// The length of a block is what it counts for with the guard.
	blocks [][]T
	used   int
	// unasked is the bytes that the guard has yet to be asked for. It is negative while some have been asked for ahead.
	unasked int
}

// A guard overlooks a request of up to smallBlocksBytes. There can be many such blocks, so they are asked for together.
const smallBlocksBytes = 64 << 10

func (a *arena[T]) take(guard *limit.Guard, n int) []T {
	if a.used == len(a.blocks) || len(a.blocks[a.used]) < n {
		a.grow(guard, n)
	}
	a.used++
	return a.blocks[a.used-1][:n:n]
}

// grow makes the next block n long.
func (a *arena[T]) grow(guard *limit.Guard, n int) {
	const elementBytes, pageBytes = 8, 8 << 10
	if a.used == len(a.blocks) {
		a.blocks = append(a.blocks, nil)
	}
	block := &a.blocks[a.used]
	// All of it counts, since a block that it outgrows lasts until the collector runs. So does Go's rounding up.
	a.unasked += n*elementBytes + min(n*elementBytes/8, pageBytes)
	if a.unasked > smallBlocksBytes {
		guard.Reserve(a.unasked + smallBlocksBytes)
		a.unasked = -smallBlocksBytes
	}
	isFarTooLarge := cap(*block) > 2*n+limit.ChunkSize // A small call must not keep the memory of a huge one alive.
	if cap(*block) < n || isFarTooLarge {
		const twoLines = 16 // Processors fetch lines in pairs, and another thread's blocks must share none with ours.
		*block = make([]T, roundUp(n, twoLines))
	}
	*block = (*block)[:n]
}

// forget readies the arena for another guard. It drops the blocks that the last one had no use for.
func (a *arena[T]) forget() {
	a.used, a.unasked = 0, 0
	for i, block := range a.blocks {
		if len(block) == 0 {
			block = nil
		}
		a.blocks[i] = block[:0]
	}
}

// guarded runs tasks in order, and stops with its guard.
type guarded struct{ guard *limit.Guard }

func (guarded) Count() int { return 1 }

func (g guarded) For(n int, task func(i int)) {
	for i := range n {
		g.guard.Poll()
		task(i)
	}
}

// oneThread runs tasks in order. It passes each through other threads, which skip it if the work is cancelled.
type oneThread struct{ outer workers.Threads }

func (oneThread) Count() int { return 1 }

func (t oneThread) For(n int, task func(i int)) {
	next := 0
	runNext := func(int) { task(next) }
	for ; next < n; next++ {
		t.outer.For(1, runNext)
	}
}

func ceilDiv(a, b int) int        { return (a + b - 1) / b }
func roundUp(a, multiple int) int { return ceilDiv(a, multiple) * multiple }
