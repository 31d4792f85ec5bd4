package indexed

import (
	"context"
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/workers"
)

// addByTotals gives each task some matrices or columns of the table, unless there are too few of those to share.
func (s *addition[T, Total]) addByTotals(ctx context.Context, t workers.Threads) error {
	if parts := s.parts(); parts > 1 {
		return s.addInParts(ctx, t, parts)
	}
	return split.Boxes(ctx, t, split.Whole(s.Outer, 1, s.Inner), s.cost(), func(guard *limit.Guard, box split.Box) {
		memory, totals := zeros[Total](guard, s.Size*box.Cols.Len())
		defer memory.Release()
		for outer := box.Outer.Lo; outer < box.Outer.Hi; outer++ {
			s.sum(guard, totals, outer, split.Span{Hi: s.Count}, box.Cols)
			s.drainInto(guard, totals, outer, box.Cols)
		}
	})
}

// parts is how many runs of the updates are summed apart, as for a histogram. It depends on the shapes alone.
func (s *addition[T, Total]) parts() int {
	const mostParts, updatesPerPlace, leastElements = 16, 4, 32 << 10
	wanted := min(mostParts/s.Outer, s.Count/(updatesPerPlace*s.Size), s.Count*s.Inner/leastElements)
	return wanted &^ 1 // An even number suits the most machines.
}

func (s *addition[T, Total]) addInParts(ctx context.Context, t workers.Threads, parts int) error {
	budget, _ := t.(limit.Memory)
	return limit.Run(ctx, budget, func(guard *limit.Guard) error {
		places, cols := s.Size*s.Inner, split.Span{Hi: s.Inner}
		memory, all := zeros[Total](guard, s.Outer*parts*places)
		defer memory.Release()
		totalsOf := func(outer, part int) []Total { return all[(outer*parts+part)*places:][:places] }

		whole := split.Whole(s.Outer*parts, 1, 1)
		guard.Check(split.Boxes(ctx, t, whole, s.cost(), func(guard *limit.Guard, box split.Box) {
			for i := box.Outer.Lo; i < box.Outer.Hi; i++ {
				outer, part := i/parts, i%parts
				rows := split.Span{Lo: part * s.Count / parts, Hi: (part + 1) * s.Count / parts}
				s.sum(guard, totalsOf(outer, part), outer, rows, cols)
			}
		}))
		for outer := range s.Outer {
			totals := totalsOf(outer, 0)
			for part := 1; part < parts; part++ {
				for start, length := range guard.Chunks(places) {
					accumulate(totals[start:][:length], totalsOf(outer, part)[start:])
				}
			}
			s.drainInto(guard, totals, outer, cols)
		}
		return nil
	})
}

// borrow returns n elements of working memory, with arbitrary contents.
func borrow[T any](guard *limit.Guard, n int) (*scratch.Buffer, []T) {
	guard.Reserve(n * int(unsafe.Sizeof(*new(T))))
	return scratch.Of[T](n)
}

func zeros[T any](guard *limit.Guard, n int) (*scratch.Buffer, []T) {
	memory, x := borrow[T](guard, n)
	for start, length := range guard.Chunks(n) {
		clear(x[start:][:length])
	}
	return memory, x
}

// sum adds some rows of one matrix of the updates to the totals, which have only the given columns.
func (s *addition[T, Total]) sum(guard *limit.Guard, totals []Total, outer int, rows, cols split.Span) {
	updates, indices := matrix(s.Layout, s.updates, outer, s.Count), s.indicesOf(s.indices, outer)
	if s.Inner == 1 {
		for start, length := range guard.Chunks(rows.Len()) {
			sumLine(totals, updates[rows.Lo+start:], indices[rows.Lo+start:][:length], s.Start)
		}
		return
	}
	width := cols.Len()
	for i := rows.Lo; i < rows.Hi; i++ {
		guard.Work(width)
		first := i*s.Inner + cols.Lo
		update := updates[first:][:width]
		if s.PerInner {
			for col, index := range indices[first:][:width] {
				if row, ok := s.row(index); ok {
					totals[row*width+col] += Total(update[col])
				}
			}
			continue
		}
		switch row, ok := s.row(indices[i]); {
		case !ok:
		case width < shortRow:
			accumulate(totals[row*width:][:width], update)
		default:
			s.accumulate(totals[row*width:][:width], update)
		}
	}
}

//go:noinline
func sumLine[T, Total Number](totals []Total, updates []T, indices []int32, start int) {
	updates = updates[:len(indices)]
	for i, index := range indices {
		if row := int(index) - start; uint(row) < uint(len(totals)) {
			totals[row] += Total(updates[i])
		}
	}
}

// drainInto adds the totals to some columns of one matrix of the table.
func (s *addition[T, Total]) drainInto(guard *limit.Guard, totals []Total, outer int, cols split.Span) {
	table, width := matrix(s.Layout, s.table, outer, s.Size), cols.Len()
	if width == s.Inner {
		for start, length := range guard.Chunks(len(totals)) {
			s.drain(totals[start:][:length], table[start:])
		}
		return
	}
	for row := range s.Size {
		guard.Work(width)
		s.drain(totals[row*width:][:width], table[row*s.Inner+cols.Lo:])
	}
}
