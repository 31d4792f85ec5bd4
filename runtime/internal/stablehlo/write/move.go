package write

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

func (b *block) reshape(x value, shape tensor.Shape) value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return b.apply("reshape", shaped(x.Type, shape), "", x)
}

func (b *block) transpose(x value, perm []int) value {
	if slices.IsSorted(perm) {
		return x
	}
	return b.apply("transpose", shaped(x.Type, list.Pick(x.Shape, perm)), ", dims = "+numbers(perm), x)
}

func (b *block) broadcast(x value, shape tensor.Shape, axes []int) value {
	return b.apply("broadcast_in_dim", shaped(x.Type, shape), ", dims = "+numbers(axes), x)
}

func (b *block) reverse(x value, axes []int) value {
	if len(axes) == 0 {
		return x
	}
	return b.define(x.Type, "stablehlo.reverse %s, dims = %s : %s", x.name, numbers(axes), typeText(x.Type))
}

func (b *block) concat(t tensor.Type, axis int, parts []value) value {
	parts = list.Filter(parts, func(x value) bool { return x.Shape[axis] > 0 })
	return b.apply("concatenate", t, fmt.Sprint(", dim = ", axis), parts...)
}

// extent is how far some indices reach that are a step apart.
func extent(count, step int) int { return max((count-1)*step+1, 0) }

func (b *block) slice(x value, start, step []int, shape tensor.Shape) value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	ranges := list.Map(list.Range(0, x.Rank()), func(axis int) string {
		text := fmt.Sprintf("%d:%d", start[axis], start[axis]+extent(shape[axis], step[axis]))
		if step[axis] > 1 && shape[axis] > 1 { // XLA's partitioner misplaces a lone index that has a step.
			text += fmt.Sprint(":", step[axis])
		}
		return text
	})
	return b.apply("slice", shaped(x.Type, shape), " ["+strings.Join(ranges, ", ")+"]", x)
}

// cut keeps the start of each axis.
func (b *block) cut(x value, shape tensor.Shape) value {
	return b.slice(x, make([]int, x.Rank()), ones(x.Rank()), shape)
}

func (b *block) pad(x value, start, step []int, shape tensor.Shape) value {
	t := shaped(x.Type, shape)
	if x.Shape.Size() == 0 {
		return b.fill(t, 0)
	} else if x.Equal(t) {
		return x
	}
	for axis, gap := range step {
		if gap > 1 && b.partitioned() {
			x, step = b.spaced(x, axis, gap), list.With(step, axis, 1)
		}
	}
	high := list.Map(list.Range(0, x.Rank()), func(axis int) int { return shape[axis] - start[axis] - extent(x.Shape[axis], step[axis]) })
	gaps := list.Map(step, func(step int) int { return step - 1 })
	settings := fmt.Sprintf(", low = %s, high = %s, interior = %s", numbers(start), numbers(high), numbers(gaps))
	return b.apply("pad", t, settings, x, b.fill(tensor.Type{DType: x.DType}, 0))
}

// spaced puts the indices of an axis a step apart, without the interior padding that XLA's partitioner
// gets wrong where it splits only the result.
func (b *block) spaced(x value, axis, step int) value {
	size, rank := x.Shape[axis], x.Rank()+1
	if size == 1 {
		return x
	}
	rows := b.reshape(x, slices.Insert(slices.Clone(x.Shape), axis+1, 1))
	rows = b.pad(rows, make([]int, rank), ones(rank), list.With(rows.Shape, axis+1, step))
	return b.cut(b.reshape(rows, list.With(x.Shape, axis, size*step)), list.With(x.Shape, axis, extent(size, step)))
}

// move writes any op that copies pieces: as a concatenation where they lie side by side, and else as a sum.
func (b *block) move(t tensor.Type, pieces []graph.Piece, args []value) value {
	pieces = list.Filter(pieces, func(p graph.Piece) bool { return p.Shape().Size() > 0 })
	part := func(p graph.Piece) value {
		backward := list.Filter(list.Range(0, t.Rank()), func(axis int) bool { return p.Spans[axis].FromStep < 0 })
		start := list.Map(p.Spans, func(s graph.Span) int { return min(s.From, s.From+(s.Count-1)*s.FromStep) })
		step := list.Map(p.Spans, func(s graph.Span) int { return max(s.FromStep, -s.FromStep) })
		return b.reverse(b.slice(args[p.Arg], start, step, p.Shape()), backward)
	}
	for axis := range t.Rank() {
		slices.SortFunc(pieces, func(p, q graph.Piece) int { return p.Spans[axis].To - q.Spans[axis].To })
		if tile(pieces, t.Shape, axis) {
			return b.concat(t, axis, list.Map(pieces, part))
		}
	}
	total := b.fill(t, 0)
	for _, p := range pieces {
		start, step := list.Map(p.Spans, func(s graph.Span) int { return s.To }), list.Map(p.Spans, func(s graph.Span) int { return s.ToStep })
		total = b.same(scalarOp("add", t.DType), total, b.pad(part(p), start, step, t.Shape))
	}
	return total
}

// tile reports whether pieces fill a shape, one after the other along an axis.
func tile(pieces []graph.Piece, shape tensor.Shape, axis int) bool {
	end := 0
	for _, p := range pieces {
		s := p.Spans[axis]
		if s.To != end || s.ToStep != 1 || !slices.Equal(list.With(p.Shape(), axis, shape[axis]), shape) {
			return false
		}
		end += s.Count
	}
	return end == shape[axis]
}
