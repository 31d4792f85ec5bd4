package graph

import (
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

// Clip keeps the items i of the span for which first + i·step lies in a range.
func (s Span) Clip(first, step, start, length int) Span {
	low, high := start-first, start+length-first
	if step < 0 {
		low, high, step = 1-high, 1-low, -step
	}
	skip, end := (max(low, 0)+step-1)/step, min((max(high, 0)+step-1)/step, s.Count)
	s.Count, s.From, s.To = max(end-skip, 0), s.From+skip*s.FromStep, s.To+skip*s.ToStep
	return s
}

// Shape is the size of the piece.
func (p Piece) Shape() tensor.Shape { return list.Map(p.Spans, func(s Span) int { return s.Count }) }

// Copy copies the piece from its argument to a result.
func (p Piece) Copy(guard *limit.Guard, result, arg *tensor.Tensor) {
	to, from := strided.RowMajor(result.Shape()), strided.RowMajor(arg.Shape())
	for axis, s := range p.Spans {
		to, from = to.Step(axis, s.To, s.ToStep), from.Step(axis, s.From, s.FromStep)
	}
	strided.Copy(guard, result, to, arg, from, p.Shape())
}
