package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/loop"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

func lowerConstant(c *compiler, n *graph.Node, _ []*value) []*value {
	return []*value{c.newValue(n.Results[0].Type, buffer{borrowed: true, constant: n.Op.(op.Constant).Value}, nil)}
}

func lowerTranspose(c *compiler, n *graph.Node, args []*value) []*value {
	return []*value{c.stored(args[0]).permuted(n.Op.(op.Transpose).Perm)}
}

func lowerBroadcast(c *compiler, n *graph.Node, args []*value) []*value {
	o, x := n.Op.(op.Broadcast), c.stored(args[0])
	return []*value{x.viewed(o.Shape, x.Spread(o.Axes, len(o.Shape)))}
}

func lowerSlice(c *compiler, n *graph.Node, args []*value) []*value {
	o, x := n.Op.(op.Slice), c.stored(args[0])
	view := x.View
	for axis, start := range o.Start {
		view = view.Step(axis, start, o.Step[axis])
	}
	return []*value{x.viewed(o.Shape, view)}
}

func lowerReshape(c *compiler, n *graph.Node, args []*value) []*value {
	return []*value{c.reshape(c.stored(args[0]), n.Results[0].Shape)}
}

func (c *compiler) reshape(x *value, shape tensor.Shape) *value {
	view, ok := reshaped(x, shape)
	if !ok {
		x, view = c.copied(x), strided.RowMajor(shape)
	}
	return x.viewed(shape, view)
}

// reshaped returns the view of x in another shape. There is none if an axis of that shape spans
// axes of x that no single stride walks: a transposed [2, 3] has a view as [3, 2, 1], but none as [6].
func reshaped(x *value, shape tensor.Shape) (strided.View, bool) {
	// Each run of x, which one stride walks, must be used up by whole axes of the shape.
	runs, views := strided.Coalesce(x.Shape, x.View)
	view := strided.View{Offset: x.Offset, Strides: make([]int, len(shape))}
	run, left := 0, runs[0]
	for axis, size := range shape {
		if left == 1 && run+1 < len(runs) {
			run++
			left = runs[run]
		}
		if left%size != 0 {
			return view, false
		}
		left /= size
		view.Strides[axis] = left * views[0].Strides[run]
	}
	return view, true
}

// copied returns a row-major copy of a view.
func (c *compiler) copied(x *value) *value {
	y := c.result(x.DType, x.Shape, nil)
	c.steps = append(c.steps, &loopStep{copying(y.Operand, x, false), bufferUse{reads: slots(x), writes: slots(y)}})
	return y
}

func copying(to loop.Operand, x *value, streamed bool) *loop.Loop {
	b := loop.NewBuilder(x.Shape)
	if streamed {
		b.Stream(b.Load(x.DType, x.Operand), to)
	} else {
		b.Store(b.Load(x.DType, x.Operand), to)
	}
	return b.Build()
}

func lowerMover(c *compiler, n *graph.Node, args []*value) []*value {
	c.closeAll()
	t := n.Results[0].Type
	s := &piecesStep{out: c.result(t.DType, t.Shape, nil), args: args}
	pieces := n.Op.(graph.Mover).Pieces(graph.Types(n.Args))
	if pad, ok := n.Op.(op.Pad); ok {
		hasHoles := slices.ContainsFunc(pad.Step, func(step int) bool { return step > 1 })
		if hasHoles {
			s.startsAsZeros = true
		} else {
			zero := c.newValue(tensor.Type{DType: t.DType}, buffer{borrowed: true, constant: zeroOf(t.DType)}, nil)
			s.args = []*value{args[0], zero.viewed(t.Shape, zero.Spread(nil, t.Rank()))}
			pieces = append(pieces, margins(pieces[0], t.Shape)...)
		}
	}
	for _, piece := range pieces {
		shape := piece.Shape()
		if shape.Size() == 0 {
			continue
		}
		source := s.args[piece.Arg]
		to, from := s.out.Operand, source.View
		for axis, span := range piece.Spans {
			to.View = to.Step(axis, span.To, span.ToStep)
			from = from.Step(axis, span.From, span.FromStep)
		}
		s.copies = append(s.copies, copying(to, source.viewed(shape, from), c.streams(n.Results[0])))
	}
	c.emit(s)
	return []*value{s.out}
}

func zeroOf(d tensor.DType) *tensor.Tensor { return tensor.New(tensor.Type{DType: d}) }

// margins returns pieces of argument 1 that cover all of a shape but a box inside it. For a matrix those are the rows
// above and below the box, and then the columns to its left and right.
func margins(box graph.Piece, shape tensor.Shape) (pieces []graph.Piece) {
	rest := list.Map(shape, graph.WholeSpan)
	for axis, inside := range box.Spans {
		before, after := graph.WholeSpan(inside.To), rest[axis].Skip(inside.To+inside.Count)
		for _, margin := range []graph.Span{before, after} {
			pieces = append(pieces, graph.Piece{Arg: 1, Spans: list.With(rest, axis, margin)})
		}
		rest[axis] = inside
	}
	return pieces
}

// piecesStep copies pieces of some arguments into out, as a concatenation or a pad does.
type piecesStep struct {
	out    *value
	args   []*value
	copies []*loop.Loop
	// startsAsZeros is for pieces that leave holes, as the gradient of a slice with a step does.
	startsAsZeros bool
}

func (s *piecesStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.args...), writes: slots(s.out)}
}

func (s *piecesStep) run(_ context.Context, env device.Env, f frame) error {
	if s.startsAsZeros {
		zero(env, f[s.out.Slot])
	}
	loop.RunTogether(env, f, s.copies)
	return nil
}

func zero(env device.Env, x *tensor.Tensor) {
	bytes := tensor.Data[byte](x)
	split.Ranges(env, len(bytes), split.Tasks(env, float64(len(bytes))), func(lo, hi int) { clear(bytes[lo:hi]) })
}
