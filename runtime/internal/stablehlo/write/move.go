package write

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// move writes any op that copies pieces: as a concatenation where they lie side by side, and else as a sum of pads.
func (b *block) move(t tensor.Type, pieces []graph.Piece, args []value) value {
	pieces = list.Filter(pieces, func(p graph.Piece) bool { return p.Shape().Size() > 0 })
	if len(pieces) == 0 {
		return b.full(t, 0)
	}
	extract := func(p graph.Piece) value { return b.extract(args[p.Arg], p) }
	if axis, ok := sideBySide(pieces, t.Shape); ok && len(pieces) > 1 {
		return b.pretty("stablehlo.concatenate", t, fmt.Sprint(", dim = ", axis), list.Map(pieces, extract)...)
	}
	inPlace := func(p graph.Piece) value {
		start := list.Map(p.Spans, func(s graph.Span) int { return s.To })
		step := list.Map(p.Spans, func(s graph.Span) int { return s.ToStep })
		return b.pad(extract(p), start, step, t.Shape)
	}
	total := inPlace(pieces[0])
	for _, p := range pieces[1:] {
		total = b.pointwise("add", total, inPlace(p))
	}
	return total
}

// sideBySide returns an axis along which pieces fill a shape, one after the other. If so, it leaves them in that order.
func sideBySide(pieces []graph.Piece, shape tensor.Shape) (axis int, ok bool) {
	fillsAlong := func(axis int) bool {
		slices.SortFunc(pieces, func(p, q graph.Piece) int { return p.Spans[axis].To - q.Spans[axis].To })
		end := 0
		for _, p := range pieces {
			s := p.Spans[axis]
			spansOtherAxes := slices.Equal(list.With(p.Shape(), axis, shape[axis]), shape)
			if s.To != end || s.ToStep != 1 || !spansOtherAxes {
				return false
			}
			end += s.Count
		}
		return end == shape[axis]
	}
	axis = slices.IndexFunc(list.Range(0, len(shape)), fillsAlong)
	return axis, axis >= 0
}

// extract returns the elements of a piece. StableHLO slices only forwards, so any other axis is reversed afterwards.
func (b *block) extract(x value, p graph.Piece) value {
	start := list.Map(p.Spans, func(s graph.Span) int { return min(s.From, s.From+(s.Count-1)*s.FromStep) })
	step := list.Map(p.Spans, func(s graph.Span) int { return max(s.FromStep, -s.FromStep) })
	x = b.slice(x, start, step, p.Shape())
	backward := list.Filter(list.Range(0, x.Rank()), func(axis int) bool { return p.Spans[axis].FromStep < 0 })
	if len(backward) == 0 {
		return x
	}
	return b.define(x.Type, "stablehlo.reverse %s, dims = %s : %s", x.name, intList(backward), typeText(x.Type))
}

// extent is how far some indices reach that are a step apart: 3 in steps of 2 reach 5.
func extent(count, step int) int { return max((count-1)*step+1, 0) }

func (b *block) slice(x value, start, step []int, shape tensor.Shape) value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	ranges := joined(list.Range(0, x.Rank()), func(axis int) string {
		text := fmt.Sprintf("%d:%d", start[axis], start[axis]+extent(shape[axis], step[axis]))
		if step[axis] > 1 && shape[axis] > 1 { // XLA's partitioner misplaces a lone index that has a step.
			text += fmt.Sprint(":", step[axis])
		}
		return text
	})
	return b.pretty("stablehlo.slice", withShape(x.Type, shape), " ["+ranges+"]", x)
}

// truncate keeps the start of each axis.
func (b *block) truncate(x value, shape tensor.Shape) value {
	return b.slice(x, zeros(x.Rank()), ones(x.Rank()), shape)
}

// pad puts index i of each axis at start + i·step, in zeros of a shape.
func (b *block) pad(x value, start, step []int, shape tensor.Shape) value {
	t := withShape(x.Type, shape)
	switch {
	case x.Shape.Size() == 0:
		return b.full(t, 0)
	case x.Equal(t):
		return x
	}
	after, between := zeros(x.Rank()), zeros(x.Rank())
	for axis := range x.Rank() {
		after[axis] = shape[axis] - start[axis] - extent(x.Shape[axis], step[axis])
		if step[axis] > 1 && b.partitioned() {
			x = b.spaced(x, axis, step[axis])
		} else {
			between[axis] = step[axis] - 1
		}
	}
	settings := fmt.Sprintf(", low = %s, high = %s, interior = %s", intList(start), intList(after), intList(between))
	return b.pretty("stablehlo.pad", t, settings, x, b.full(tensor.Type{DType: x.DType}, 0))
}

// spaced puts the indices of an axis a step apart, without the interior padding that XLA's partitioner gets wrong
// where it splits only the result: [a b] becomes [[a 0] [b 0]], and then [a 0 b].
func (b *block) spaced(x value, axis, step int) value {
	size := x.Shape[axis]
	if size == 1 {
		return x
	}
	rows := b.reshape(x, slices.Insert(slices.Clone(x.Shape), axis+1, 1))
	rows = b.pad(rows, zeros(rows.Rank()), ones(rows.Rank()), list.With(rows.Shape, axis+1, step))
	merged := b.reshape(rows, list.With(x.Shape, axis, size*step))
	return b.truncate(merged, list.With(x.Shape, axis, extent(size, step)))
}
