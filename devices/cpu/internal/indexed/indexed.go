// Package indexed gathers from a table, and scatters into one.
//
// Its kernels see every table as [Outer, Size, Inner], indexed along the middle axis, and the picked elements as
// [Outer, Count, Inner]. Both are row-major. They give the same bits for any number of threads.
package indexed

import (
	"github.com/tlua/tlua/devices/cpu/internal/split"
)

// A Layout relates a table, its indices and the picked elements. An embedding of 7 ids in a [100, 64] table has an
// Outer of 1, a Size of 100, a Count of 7 and an Inner of 64.
type Layout struct {
	Outer, Size, Count, Inner int
	// The indices are row-major too. They have the outer axis if PerOuter, and the inner one if PerInner. Otherwise
	// the same ones serve all along that axis.
	PerOuter, PerInner bool
	// Start is the index of the table's first row. Indices outside the table pick zeros, and store nothing.
	Start int
	// Streamed has a gather store long rows past the caches. It is for elements of 4 or 8 bytes.
	Streamed bool
}

// shortRow is the length below which a Go loop beats a call for each row.
const shortRow = 8

// indicesOf returns the indices for one matrix of the table.
func (l *Layout) indicesOf(indices []int32, outer int) []int32 {
	length := l.Count
	if l.PerInner {
		length *= l.Inner
	}
	if !l.PerOuter {
		outer = 0
	}
	return indices[outer*length:][:length]
}

// row returns the row of the table that an index names, and whether there is one.
func (l *Layout) row(index int32) (int, bool) {
	row := int(index) - l.Start
	return row, uint(row) < uint(l.Size)
}

// matrix returns one index of the outer axis of x, whose matrices have a number of rows.
func matrix[T any](l *Layout, x []T, outer, rows int) []T {
	return x[outer*rows*l.Inner:][:rows*l.Inner]
}

// cost is in the units of package split.
func (l *Layout) cost() float64 {
	const perLookup = 2 * split.Scalar
	rows := float64(l.Outer) * float64(l.Count)
	elements := rows * float64(l.Inner)
	if l.PerInner {
		return elements * perLookup
	}
	return rows*perLookup + elements*2*split.Memory
}
