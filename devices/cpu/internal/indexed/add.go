package indexed

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/workers"
)

// A Number is a type in which elements are added.
type Number interface {
	float32 | float64 | int32 | int64
}

// An Adder scatters updates of type T. It sums those of each place from zero, in the type Total, and only then rounds
// and adds the old value. One by one in float32, small updates would be rounded away: 2²⁴ + 1 is 2²⁴.
type Adder[T, Total Number] struct {
	// add adds x to dst.
	add func(dst, x []T)
	// accumulate adds x to the totals.
	accumulate func(totals []Total, x []T)
	// drain adds the totals to dst, and sets them to zero.
	drain func(totals []Total, dst []T)
}

// The adders of each type.
var (
	Float32s = &Adder[float32, float64]{
		add:        func(dst, x []float32) { kernel.Add(dst, dst, x) },
		accumulate: kernel.AddWidened,
		drain:      kernel.DrainTotals,
	}
	Float64s = plainAdder[float64]()
	Int32s   = plainAdder[int32]()
	Int64s   = plainAdder[int64]()
)

func plainAdder[T Number]() *Adder[T, T] {
	return &Adder[T, T]{add: accumulate[T, T], accumulate: accumulate[T, T], drain: drain[T, T]}
}

func accumulate[T, Total Number](totals []Total, x []T) {
	for i, v := range x[:len(totals)] {
		totals[i] += Total(v)
	}
}

func drain[T, Total Number](totals []Total, dst []T) {
	for i, total := range totals {
		dst[i] += T(total)
		totals[i] = 0
	}
}

// An addition is the arguments of one call of [Adder.Add].
type addition[T, Total Number] struct {
	*Adder[T, Total]
	*Layout
	table, updates []T
	indices        []int32
}

// Add adds the updates to the table. Where most places get some, it keeps a total for each place (totals.go).
// Otherwise, or if the rows are long, it groups the updates by their index, and needs the totals of one row at a
// time (groups.go).
func (a *Adder[T, Total]) Add(
	ctx context.Context, t workers.Threads, l *Layout, table, updates []T, indices []int32,
) error {
	if l.Count == 1 && split.Small(l.cost()) { // This is the gradient of a loop that reads a row at a time.
		single := addition[T, Total]{a, l, table, updates, indices}
		single.addSingles(split.Whole(l.Outer, 1, l.Inner))
		return nil
	}
	const (
		placesPerUpdate = 16       // With more than this, clearing and draining totals costs more than sorting.
		longRow         = 32       // From this length, a row at a random place is read at full speed.
		cachedTotals    = 32 << 10 // This many fit the L2 cache.
	)
	s := &addition[T, Total]{a, l, table, updates, indices}
	isDense := l.Size <= placesPerUpdate*l.Count
	isCrowded := l.Count >= l.Size && l.Size*l.Inner <= cachedTotals
	switch {
	case l.Count == 1:
		whole := split.Whole(l.Outer, 1, l.Inner)
		return split.Boxes(ctx, t, whole, l.cost(), func(_ *limit.Guard, box split.Box) { s.addSingles(box) })
	case isCrowded, isDense && (l.PerInner || l.Inner < longRow):
		return s.addByTotals(ctx, t)
	default:
		return s.addByGroups(ctx, t)
	}
}

// addSingles is for a Count of 1, where no two updates meet.
func (s *addition[T, Total]) addSingles(box split.Box) {
	for outer := box.Outer.Lo; outer < box.Outer.Hi; outer++ {
		table, update := matrix(s.Layout, s.table, outer, s.Size), matrix(s.Layout, s.updates, outer, 1)
		indices := s.indicesOf(s.indices, outer)
		if s.PerInner {
			for col := box.Cols.Lo; col < box.Cols.Hi; col++ {
				if row, ok := s.row(indices[col]); ok {
					table[row*s.Inner+col] += update[col]
				}
			}
		} else if row, ok := s.row(indices[0]); ok {
			s.add(table[row*s.Inner:][box.Cols.Lo:box.Cols.Hi], update[box.Cols.Lo:])
		}
	}
}
