package indexed

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/workers"
)

// Set stores the updates in the table. Of equal indices the last wins, so one task takes all the rows of a column.
func Set[T Word](ctx context.Context, t workers.Threads, l *Layout, table, updates []T, indices []int32) error {
	whole := split.Whole(l.Outer, 1, l.Inner)
	if split.Small(l.cost()) {
		setBox(nil, l, table, updates, indices, whole)
		return nil
	}
	return split.Boxes(ctx, t, whole, l.cost(), func(guard *limit.Guard, box split.Box) {
		setBox(guard, l, table, updates, indices, box)
	})
}

func setBox[T Word](guard *limit.Guard, l *Layout, table, updates []T, indices []int32, box split.Box) {
	for outer := box.Outer.Lo; outer < box.Outer.Hi; outer++ {
		table, updates := matrix(l, table, outer, l.Size), matrix(l, updates, outer, l.Count)
		indices := l.indicesOf(indices, outer)
		if l.Inner > 1 {
			setRows(guard, l, table, updates, indices, box.Cols)
			continue
		}
		for start, length := range guard.Chunks(l.Count) {
			setLine(table, updates[start:], indices[start:][:length], l.Start)
		}
	}
}

//go:noinline
func setLine[T Word](table, updates []T, indices []int32, start int) {
	updates = updates[:len(indices)]
	for i, index := range indices {
		if row := int(index) - start; uint(row) < uint(len(table)) {
			table[row] = updates[i]
		}
	}
}

func setRows[T Word](guard *limit.Guard, l *Layout, table, updates []T, indices []int32, cols split.Span) {
	table = table[cols.Lo:]
	for i := range l.Count {
		guard.Work(cols.Len())
		first := i*l.Inner + cols.Lo
		update := updates[first:][:cols.Len()]
		if l.PerInner {
			for col, index := range indices[first:][:len(update)] {
				if row, ok := l.row(index); ok {
					table[row*l.Inner+col] = update[col]
				}
			}
		} else if row, ok := l.row(indices[i]); ok {
			copy(table[row*l.Inner:], update)
		}
	}
}
