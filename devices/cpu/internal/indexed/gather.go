package indexed

import (
	"context"
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/workers"
)

// A Word stands for all dtypes of its size, in a kernel that only moves bits.
type Word interface {
	uint8 | uint16 | uint32 | uint64
}

// Gather fills picked from the table.
func Gather[T Word](ctx context.Context, t workers.Threads, l *Layout, picked, table []T, indices []int32) error {
	whole := split.Whole(l.Outer, l.Count, l.Inner)
	if split.Small(l.cost()) {
		gatherBox(l, picked, table, indices, whole)
		return nil
	}
	return split.Boxes(ctx, t, whole, l.cost(), func(_ *limit.Guard, box split.Box) {
		gatherBox(l, picked, table, indices, box)
	})
}

func gatherBox[T Word](l *Layout, picked, table []T, indices []int32, box split.Box) {
	if l.Streamed {
		defer kernel.Fence()
	}
	for outer := box.Outer.Lo; outer < box.Outer.Hi; outer++ {
		picked, table := matrix(l, picked, outer, l.Count), matrix(l, table, outer, l.Size)
		indices, rows := l.indicesOf(indices, outer), box.Rows
		switch {
		case l.Inner == 1:
			gatherLine(picked[rows.Lo:rows.Hi], table, indices[rows.Lo:rows.Hi], l.Start)
		case l.PerInner:
			gatherDownColumns(l, picked, table, indices, box)
		case l.Inner < shortRow:
			gatherShortRows(l, picked[rows.Lo*l.Inner:], table, indices[rows.Lo:rows.Hi])
		default:
			gatherRows(l, picked, table, indices, box)
		}
	}
}

// gatherLine is kept out of line, so that its few values all stay in registers.
//
//go:noinline
func gatherLine[T Word](picked, table []T, indices []int32, start int) {
	picked = picked[:len(indices)]
	for i, index := range indices {
		if row := int(index) - start; uint(row) < uint(len(table)) {
			picked[i] = table[row]
		} else {
			picked[i] = 0
		}
	}
}

func gatherDownColumns[T Word](l *Layout, picked, table []T, indices []int32, box split.Box) {
	start, size, inner := l.Start, l.Size, l.Inner
	table = table[box.Cols.Lo:]
	for i := box.Rows.Lo; i < box.Rows.Hi; i++ {
		first := i*inner + box.Cols.Lo
		picked := picked[first:][:box.Cols.Len()]
		for col, index := range indices[first:][:len(picked)] {
			if row := int(index) - start; uint(row) < uint(size) {
				picked[col] = table[row*inner+col]
			} else {
				picked[col] = 0
			}
		}
	}
}

func gatherShortRows[T Word](l *Layout, picked, table []T, indices []int32) {
	inner := l.Inner
	for i, index := range indices {
		to := picked[i*inner:][:inner]
		row, ok := l.row(index)
		if !ok {
			clear(to)
			continue
		}
		for col, v := range table[row*inner:][:inner] { //nolint:staticcheck // A call of copy costs more.
			to[col] = v
		}
	}
}

func gatherRows[T Word](l *Layout, picked, table []T, indices []int32, box split.Box) {
	const streamedRow = 128 // A shorter one is mostly its partial cache lines, which take ordinary stores.
	width := box.Cols.Len()
	streams := l.Streamed && width >= streamedRow
	table = table[box.Cols.Lo:]
	for i := box.Rows.Lo; i < box.Rows.Hi; i++ {
		if i+rowsAhead < box.Rows.Hi {
			if row, ok := l.row(indices[i+rowsAhead]); ok {
				prefetchRow(table[row*l.Inner:][:width])
			}
		}
		to := picked[i*l.Inner+box.Cols.Lo:][:width]
		switch row, ok := l.row(indices[i]); {
		case !ok:
			clear(to)
		case streams:
			kernel.Stream(asFloats(to), asFloats(table[row*l.Inner:][:width]))
		default:
			copy(to, table[row*l.Inner:])
		}
	}
}

func asFloats[T Word](x []T) []float32 {
	const floatBytes = 4
	return unsafe.Slice((*float32)(unsafe.Pointer(&x[0])), len(x)*int(unsafe.Sizeof(x[0]))/floatBytes)
}

// rowsAhead is how early a row at a random place is asked for.
const rowsAhead = 4

// prefetchRow starts to fetch the beginning of a row. The processor then follows on by itself. It also overlaps the
// misses of short rows without help.
func prefetchRow[T any](row []T) {
	const shortest, longest = 256, 2048
	if bytes := len(row) * int(unsafe.Sizeof(row[0])); bytes >= shortest {
		kernel.Prefetch(unsafe.Slice((*byte)(unsafe.Pointer(&row[0])), min(bytes, longest)))
	}
}
