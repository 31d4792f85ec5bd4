// Package running computes cumulative sums and products. Each line is taken one element after another, so the bits are
// those of the reference kernel. It is fast because it takes many lines side by side.
package running

import (
	"context"
	"math"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/workers"
)

// Totals describes running totals along the middle axis of a row-major [Outer, Length, Inner], which is not empty.
type Totals struct {
	Outer, Length, Inner int
	// They are sums from the start of each line, unless these say otherwise.
	Product, Reverse bool
}

type number interface {
	float32 | float64 | int32 | int64
}

// sideBySide is how many lines fill the vectors of any level.
const sideBySide = 16

// Of sets y to the running totals of x, which it may be.
func Of[T float64 | int32 | int64](ctx context.Context, t workers.Threads, r *Totals, y, x []T) error {
	return split.Boxes(ctx, t, split.Whole(r.Outer, 1, r.Inner), r.cost(), func(guard *limit.Guard, box split.Box) {
		if r.Inner == 1 {
			alongLines[T, T](guard, r, y, x, box.Outer)
		} else {
			downColumns(guard, r, y, x, box, func(totals, y, x []T, first, stride, rows int) {
				runDown(r.Product, totals, y, x, first, stride, rows)
			})
		}
	})
}

// OfFloat32s is [Of] with the totals kept in float64.
func OfFloat32s(ctx context.Context, t workers.Threads, r *Totals, y, x []float32) error {
	run := kernel.RunningSums
	if r.Product {
		run = kernel.RunningProducts
	}
	switch {
	case r.Inner > 1:
		return split.Boxes(ctx, t, split.Whole(r.Outer, 1, r.Inner), r.cost(), func(guard *limit.Guard, box split.Box) {
			downColumns(guard, r, y, x, box, run)
		})
	case r.Outer < sideBySide || r.Length < sideBySide:
		return split.Boxes(ctx, t, split.Whole(r.Outer, 1, 1), r.cost(), func(guard *limit.Guard, box split.Box) {
			alongLines[float32, float64](guard, r, y, x, box.Outer)
		})
	}
	bundles := split.Whole(kernel.CeilDiv(r.Outer, sideBySide), 1, 1)
	return split.Boxes(ctx, t, bundles, r.cost(), func(guard *limit.Guard, box split.Box) {
		for line := box.Outer.Lo * sideBySide; line < box.Outer.Hi*sideBySide; line += sideBySide {
			if line+sideBySide <= r.Outer {
				transposed(guard, r, y[line*r.Length:], x[line*r.Length:], run)
			} else {
				alongLines[float32, float64](guard, r, y, x, split.Span{Lo: line, Hi: r.Outer})
			}
		}
	})
}

func (r *Totals) cost() float64 {
	return split.Scalar * float64(r.Outer) * float64(r.Length) * float64(r.Inner)
}

// identity is the total of no elements. For sums of floats that is -0, since 0 + -0 is 0.
func identity[T number](r *Totals) T {
	if r.Product {
		return 1
	}
	return T(math.Copysign(0, -1))
}

// chunk returns where some elements of a line start, given how many come before them in the order of the totals.
func (r *Totals) chunk(before, length int) int {
	if r.Reverse {
		return r.Length - before - length
	}
	return before
}

// walk returns the first row of a chunk in the order of the totals, and the step to the next, for rows that are
// stride apart.
func (r *Totals) walk(rows, stride int) (first, step int) {
	if r.Reverse {
		return (rows - 1) * stride, -stride
	}
	return 0, stride
}

func alongLines[T, Total number](guard *limit.Guard, r *Totals, y, x []T, lines split.Span) {
	none := identity[Total](r)
	for line := lines.Lo; line < lines.Hi; line++ {
		total := none
		for before := 0; before < r.Length; before += limit.ChunkSize {
			length := min(limit.ChunkSize, r.Length-before)
			guard.Work(length)
			start := line*r.Length + r.chunk(before, length)
			total = runAlong(r, total, y[start:][:length], x[start:][:length])
		}
	}
}

// runAlong has no case for reversed products, which no op takes.
func runAlong[T, Total number](r *Totals, total Total, y, x []T) Total {
	y = y[:len(x)]
	switch {
	case r.Product:
		for i, term := range x {
			total *= Total(term)
			y[i] = T(total)
		}
	case r.Reverse:
		for i := len(x) - 1; i >= 0; i-- {
			total += Total(x[i])
			y[i] = T(total)
		}
	default:
		for i, term := range x {
			total += Total(term)
			y[i] = T(total)
		}
	}
	return total
}

// A columnKernel is like [kernel.RunningSums].
type columnKernel[T, Total number] = func(totals []Total, y, x []T, first, stride, rows int)

func runDown[T number](product bool, totals, y, x []T, first, stride, rows int) {
	for i := range rows {
		terms := x[first+i*stride:][:len(totals)]
		if product {
			for j, term := range terms {
				totals[j] *= term
			}
		} else {
			for j, term := range terms {
				totals[j] += term
			}
		}
		copy(y[first+i*stride:], totals)
	}
}

// downColumns goes down a band of columns at a time, and a few rows of that, so that memory is read nearly in order.
func downColumns[T, Total number](
	guard *limit.Guard, r *Totals, y, x []T, box split.Box, run columnKernel[T, Total],
) {
	const widestBand, leastRows = 1024, 2
	memory, room := scratch.Of[Total](min(box.Cols.Len(), widestBand))
	defer memory.Release()
	rowsAtOnce := max(leastRows, widestBand/r.Inner)
	for outer := box.Outer.Lo; outer < box.Outer.Hi; outer++ {
		for col := box.Cols.Lo; col < box.Cols.Hi; col += widestBand {
			totals := room[:min(widestBand, box.Cols.Hi-col)]
			reset(r, totals)
			for before := 0; before < r.Length; before += rowsAtOnce {
				rows := min(rowsAtOnce, r.Length-before)
				guard.Work(rows * len(totals))
				corner := (outer*r.Length+r.chunk(before, rows))*r.Inner + col
				first, step := r.walk(rows, r.Inner)
				run(totals, y, x, corner+first, step, rows)
			}
		}
	}
}

func reset[T number](r *Totals, totals []T) {
	none := identity[T](r)
	for i := range totals {
		totals[i] = none
	}
}

// transposed takes sideBySide adjoining lines as the columns of a block in the L1 cache.
func transposed(guard *limit.Guard, r *Totals, y, x []float32, run columnKernel[float32, float64]) {
	const longestChunk = 256
	forBlock, block := scratch.Of[float32](longestChunk * sideBySide)
	defer forBlock.Release()
	forTotals, totals := scratch.Of[float64](sideBySide)
	defer forTotals.Release()
	reset(r, totals)
	for before := 0; before < r.Length; before += longestChunk {
		length := min(longestChunk, r.Length-before)
		guard.Work(length * sideBySide)
		start := r.chunk(before, length)
		first, step := r.walk(length, sideBySide)
		kernel.Transpose(block, sideBySide, x[start:], r.Length, sideBySide, length)
		run(totals, block, block, first, step, length)
		kernel.Transpose(y[start:], r.Length, block, sideBySide, length, sideBySide)
	}
}
