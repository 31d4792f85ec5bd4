package graph

import (
	"slices"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/tensor"
)

// Piece is a strided box of one argument, with a span for each axis.
type Piece struct {
	Arg   int
	Spans []Span
}

// Span copies index From + i·FromStep to index To + i·ToStep, for i below Count. ToStep is positive.
type Span struct {
	Count, From, FromStep, To, ToStep int
}

// WholeSpan copies all of an axis to the same place.
func WholeSpan(size int) Span { return Span{Count: size, FromStep: 1, ToStep: 1} }

// Clip keeps the items i of the span for which first + i·step lies in a range. With a first of 1 and a step of 3 the
// items lie at 1, 4, 7, 10 and so on, so the range of length 5 from 4 keeps the second and the third.
func (s Span) Clip(first, step, start, length int) Span {
	// Keep those with low <= i·step < high.
	low, high := start-first, start+length-first
	if step < 0 {
		low, high, step = 1-high, 1-low, -step
	}
	skipped := (max(low, 0) + step - 1) / step
	s.Count = min((max(high, 0)+step-1)/step, s.Count)
	return s.Skip(skipped)
}

// Skip drops the first items of the span.
func (s Span) Skip(items int) Span {
	s.Count = max(s.Count-items, 0)
	s.From += items * s.FromStep
	s.To += items * s.ToStep
	return s
}

// Shape is the size of the piece.
func (p Piece) Shape() tensor.Shape { return list.Map(p.Spans, func(s Span) int { return s.Count }) }

// Copy copies the piece from its argument to a result. Like [strided.Copy], it allocates nothing.
func (p Piece) Copy(guard *limit.Guard, result, arg *tensor.Tensor) {
	rank := len(p.Spans)
	var onStack [3 * 8]int // a shape and two lists of strides, for up to 8 axes
	numbers := slices.Grow(onStack[:0], 3*rank)[:3*rank]
	shape := numbers[:rank]
	to := strided.View{Strides: numbers[rank:]}
	from := strided.View{Strides: numbers[2*rank:]}
	toStride, fromStride := 1, 1
	for axis, s := range slices.Backward(p.Spans) {
		shape[axis] = s.Count
		to.Offset += s.To * toStride
		to.Strides[axis] = s.ToStep * toStride
		from.Offset += s.From * fromStride
		from.Strides[axis] = s.FromStep * fromStride
		toStride *= result.Shape()[axis]
		fromStride *= arg.Shape()[axis]
	}
	strided.Copy(guard, result, to, arg, from, shape)
}
