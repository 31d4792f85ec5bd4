package op

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The ops of this file are each a [graph.Mover]. Their kernels and sharding rules follow from
// their pieces.

type mover interface {
	graph.Op
	graph.Mover
}

// wholePiece is the piece that copies an argument to the start of the result.
func wholePiece(arg int, shape tensor.Shape) graph.Piece {
	return graph.Piece{Arg: arg, Spans: list.Map(shape, graph.WholeSpan)}
}

func evalMover(guard *limit.Guard, o mover, results, args []*tensor.Tensor) error {
	out, covered := results[0], 0
	pieces := o.Pieces(list.Map(args, (*tensor.Tensor).Type))
	for _, p := range pieces {
		covered += p.Shape().Size()
	}
	if covered < out.Shape().Size() {
		strided.Clear(guard, out)
	}
	for _, p := range pieces {
		p.Copy(guard, out, args[p.Arg])
	}
	return nil
}

// moverRule makes an axis free if every piece spans it unchanged.
func moverRule(o mover, args []tensor.Type) graph.Rule {
	r := elementwiseRule(0, args)
	results, _ := o.Infer(args)
	for _, p := range o.Pieces(args) {
		for axis, s := range p.Spans {
			size := results[0].Shape[axis]
			if s != graph.WholeSpan(size) || args[p.Arg].Shape[axis] != size {
				r.Factors[axis].Kind = graph.Exchanged
			}
		}
	}
	return r
}

// Slice takes index Start + i·Step of each axis for each index i of Shape.
type Slice struct {
	Start, Step []int
	Shape       tensor.Shape
}

func (Slice) Name() string { return "slice" }
func (o Slice) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return oneResult(withShape(args[0], o.Shape))
}

func (o Slice) Batched(batch graph.Batch) graph.Op {
	return Slice{
		Start: slices.Concat(make([]int, len(batch)), o.Start),
		Step:  slices.Concat(ones(len(batch)), o.Step),
		Shape: batch.Shape(o.Shape),
	}
}

func (o Slice) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return evalMover(guard, o, results, args)
}

func (o Slice) Rule(args []tensor.Type) graph.Rule             { return moverRule(o, args) }
func (o Slice) Local(_, results []mesh.Box) graph.Op           { return Slice{o.Start, o.Step, results[0].Shape} }
func (Slice) Commutes(*graph.Node, []bool, mesh.Combiner) bool { return true }
func (Slice) Cost(_, _ []tensor.Type) hardware.Cost            { return hardware.Cost{Class: hardware.Reindexing} }

// Simplify takes off just what a [Pad] has added.
func (o Slice) Simplify(_ *graph.Builder, args []*value) []*value {
	pad, ok := args[0].Producer().(Pad)
	if !ok {
		return nil
	}
	unpadded := args[0].Node.Args[0]
	samePlaces := slices.Equal(pad.Start, o.Start) && slices.Equal(pad.Step, o.Step)
	if samePlaces && slices.Equal(unpadded.Shape, o.Shape) {
		return []*value{unpadded}
	}
	return nil
}

func (o Slice) Pieces([]tensor.Type) []graph.Piece {
	p := wholePiece(0, o.Shape)
	for axis := range p.Spans {
		p.Spans[axis].From, p.Spans[axis].FromStep = o.Start[axis], o.Step[axis]
	}
	return []graph.Piece{p}
}

func (Slice) takesWideGradient() {}

func (o Slice) Gradient(n *graph.Node, dy []*value) []*value {
	return []*value{apply(Pad{o.Start, o.Step, n.Args[0].Shape}, dy[0])}
}

// Pad puts index i of each axis at Start + i·Step in zeros of Shape.
type Pad struct {
	Start, Step []int
	Shape       tensor.Shape
}

func (Pad) Name() string { return "pad" }
func (o Pad) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return oneResult(withShape(args[0], o.Shape))
}

func (o Pad) Batched(batch graph.Batch) graph.Op { return Pad(Slice(o).Batched(batch).(Slice)) }

func (o Pad) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return evalMover(guard, o, results, args)
}

func (o Pad) Rule(args []tensor.Type) graph.Rule             { return moverRule(o, args) }
func (o Pad) Local(_, results []mesh.Box) graph.Op           { return Pad{o.Start, o.Step, results[0].Shape} }
func (Pad) Commutes(*graph.Node, []bool, mesh.Combiner) bool { return true }

func (o Pad) Pieces(args []tensor.Type) []graph.Piece {
	p := wholePiece(0, args[0].Shape)
	for axis := range p.Spans {
		p.Spans[axis].To, p.Spans[axis].ToStep = o.Start[axis], o.Step[axis]
	}
	return []graph.Piece{p}
}

func (o Pad) Gradient(n *graph.Node, dy []*value) []*value {
	return []*value{apply(Slice{o.Start, o.Step, n.Args[0].Shape}, dy[0])}
}

// Reverse reverses some axes.
type Reverse struct{ Axes []int }

func (Reverse) Name() string                                    { return "reverse" }
func (Reverse) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }

func (o Reverse) Batched(batch graph.Batch) graph.Op { return Reverse{batch.Axes(o.Axes)} }

func (o Reverse) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return evalMover(guard, o, results, args)
}

func (o Reverse) Rule(args []tensor.Type) graph.Rule             { return moverRule(o, args) }
func (Reverse) Commutes(*graph.Node, []bool, mesh.Combiner) bool { return true }
func (o Reverse) Gradient(_ *graph.Node, dy []*value) []*value   { return []*value{apply(o, dy[0])} }

func (o Reverse) Pieces(args []tensor.Type) []graph.Piece {
	p := wholePiece(0, args[0].Shape)
	for _, axis := range o.Axes {
		p.Spans[axis].From, p.Spans[axis].FromStep = p.Spans[axis].Count-1, -1
	}
	return []graph.Piece{p}
}

// Roll rotates an axis toward its end by Shift, which is at most the size of the axis.
type Roll struct{ Axis, Shift int }

func (Roll) Name() string                                    { return "roll" }
func (Roll) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }

func (o Roll) Batched(batch graph.Batch) graph.Op {
	o.Axis = batch.Axis(o.Axis)
	return o
}

func (o Roll) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return evalMover(guard, o, results, args)
}

func (o Roll) Rule(args []tensor.Type) graph.Rule             { return moverRule(o, args) }
func (Roll) Commutes(*graph.Node, []bool, mesh.Combiner) bool { return true }

func (o Roll) Pieces(args []tensor.Type) []graph.Piece {
	shape := args[0].Shape
	rest := shape[o.Axis] - o.Shift
	head, tail := wholePiece(0, list.With(shape, o.Axis, rest)), wholePiece(0, list.With(shape, o.Axis, o.Shift))
	head.Spans[o.Axis].To, tail.Spans[o.Axis].From = o.Shift, rest
	return []graph.Piece{head, tail}
}

func (o Roll) Gradient(_ *graph.Node, dy []*value) []*value {
	return []*value{apply(Roll{o.Axis, dy[0].Shape[o.Axis] - o.Shift}, dy[0])}
}

// Concat joins its arguments along an axis.
type Concat struct{ Axis int }

func (Concat) Name() string { return "concat" }

func (o Concat) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return evalMover(guard, o, results, args)
}

func (o Concat) Rule(args []tensor.Type) graph.Rule { return moverRule(o, args) }

func (Concat) Commutes(_ *graph.Node, pending []bool, _ mesh.Combiner) bool {
	return !slices.Contains(pending, false)
}

func (o Concat) Infer(args []tensor.Type) ([]tensor.Type, error) {
	first, total := args[0], 0
	withLength := func(length int) tensor.Type { return withShape(first, list.With(first.Shape, o.Axis, length)) }
	for _, arg := range args {
		if arg.Rank() != first.Rank() || !arg.Equal(withLength(arg.Shape[o.Axis])) {
			return nil, fmt.Errorf("%v and %v differ in more than axis %d", first, arg, o.Axis)
		}
		total = min(total+arg.Shape[o.Axis], 1<<62) // Too long to be valid, but not yet wrapped around.
	}
	return oneResult(withLength(total))
}

func (o Concat) Batched(batch graph.Batch) graph.Op {
	o.Axis = batch.Axis(o.Axis)
	return o
}

func (o Concat) Pieces(args []tensor.Type) []graph.Piece {
	pieces, start := make([]graph.Piece, len(args)), 0
	for i, arg := range args {
		pieces[i] = wholePiece(i, arg.Shape)
		pieces[i].Spans[o.Axis].To = start
		start += arg.Shape[o.Axis]
	}
	return pieces
}

func (o Concat) Gradient(n *graph.Node, dy []*value) []*value {
	return pieces(dy[0], o.Axis, list.Map(n.Args, func(x *value) int { return x.Shape[o.Axis] }))
}
