package split

import (
	"context"
	"sync"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/workers"
)

// A Span is the indices from Lo up to but not including Hi.
type Span struct{ Lo, Hi int }

// Len is the number of its indices.
func (s Span) Len() int { return s.Hi - s.Lo }

// A Box is a part of a loop over the matrices of a tensor, their rows and their columns.
type Box struct{ Outer, Rows, Cols Span }

// Whole is the box of a whole loop.
func Whole(outer, rows, cols int) Box { return Box{Span{0, outer}, Span{0, rows}, Span{0, cols}} }

// columnGrain keeps tasks from sharing a cache line, and leaves each of them rows that are worth a call.
const columnGrain = 64

// Boxes covers a whole box with about as many tasks as its cost deserves. It cuts the outermost axes first.
// Each task has a guard, which stops it with the context, and asks the threads for memory if they are a
// [limit.Memory]. The error is that of a guard.
func Boxes(ctx context.Context, t workers.Threads, whole Box, cost float64, task func(*limit.Guard, Box)) error {
	tasks := Tasks(t, cost)
	outers := min(tasks, whole.Outer.Hi)
	rows := min(ceilDiv(tasks, outers), whole.Rows.Hi)
	cols := min(ceilDiv(tasks, outers*rows), ceilDiv(whole.Cols.Hi, columnGrain))

	memory, _ := t.(limit.Memory)
	var failure FirstError
	t.For(outers*rows*cols, func(i int) {
		box := Box{
			Outer: whole.Outer.part(i/cols/rows, outers, 1),
			Rows:  whole.Rows.part(i/cols%rows, rows, 1),
			Cols:  whole.Cols.part(i%cols, cols, columnGrain),
		}
		failure.Note(i, limit.Run(ctx, memory, func(guard *limit.Guard) error {
			task(guard, box)
			return nil
		}))
	})
	return failure.Err
}

// part cuts a span from 0 at multiples of a grain. With a grain of 4, the two parts of [0, 10) are [0, 4) and [4, 10).
func (s Span) part(i, parts, grain int) Span {
	grains := ceilDiv(s.Hi, grain)
	start := func(i int) int { return min(s.Hi, (grains/parts*i+grains%parts*i/parts)*grain) }
	return Span{start(i), start(i + 1)}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// FirstError keeps the error with the lowest position, whichever thread is first to meet one.
type FirstError struct {
	Err      error
	lock     sync.Mutex
	position int
}

// Note takes the outcome of the task at a position.
func (e *FirstError) Note(position int, err error) {
	if err == nil {
		return
	}
	e.lock.Lock()
	defer e.lock.Unlock()
	if e.Err == nil || position < e.position {
		e.position, e.Err = position, err
	}
}
