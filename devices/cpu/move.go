package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/loop"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

func lowerConstant(c *compiler, n *graph.Node, _ []*value) []*value {
	return []*value{c.newValue(n.Results[0].Type, buffer{borrowed: true, constant: n.Op.(op.Constant).Value}, nil)}
}

// lowerIota stores one line of indices, and repeats it along the other axes.
func lowerIota(c *compiler, n *graph.Node, _ []*value) []*value {
	o := n.Op.(op.Iota)
	shape := o.Type.Shape
	line := op.Iota{Type: tensor.Type{DType: o.Type.DType, Shape: shape[o.Axis:][:1]}, Start: o.Start}
	x := c.result(line.Type.DType, line.Type.Shape, nil)
	node := &graph.Node{Op: line, Origin: n.Origin}
	// It reads nothing and is small, so the open groups can stay open.
	c.steps = append(c.steps, newReferenceStep(node, []*value{x}, nil, split.Scalar))
	return []*value{x.viewed(shape, x.Spread([]int{o.Axis}, len(shape)))}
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
	x, shape := c.stored(args[0]), n.Results[0].Shape
	view, ok := reshaped(x, shape)
	if !ok {
		x, view = c.copied(x), strided.RowMajor(shape)
	}
	return []*value{x.viewed(shape, view)}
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
	c.steps = append(c.steps, &loopStep{copying(y.Operand, x), bufferUse{reads: slots(x), writes: slots(y)}})
	return y
}

func copying(to loop.Operand, x *value) *loop.Loop {
	b := loop.NewBuilder(x.Shape)
	b.Store(b.Load(x.DType, x.Operand), to)
	return b.Build()
}

func lowerMover(c *compiler, n *graph.Node, args []*value) []*value {
	c.closeAll()
	s := &piecesStep{out: c.result(n.Results[0].DType, n.Results[0].Shape, nil), args: args}
	covered := 0
	for _, piece := range n.Op.(graph.Mover).Pieces(graph.Types(n.Args)) {
		shape := piece.Shape()
		if shape.Size() == 0 {
			continue
		}
		source := args[piece.Arg]
		to, from := s.out.Operand, source.View
		for axis, span := range piece.Spans {
			to.View = to.Step(axis, span.To, span.ToStep)
			from = from.Step(axis, span.From, span.FromStep)
		}
		s.copies = append(s.copies, copying(to, source.viewed(shape, from)))
		covered += shape.Size()
	}
	s.hasGaps = covered < s.out.Shape.Size()
	c.emit(s)
	return []*value{s.out}
}

// piecesStep copies pieces of some arguments into out, as a concatenation or a pad does. The gaps are zero.
type piecesStep struct {
	out     *value
	args    []*value
	copies  []*loop.Loop
	hasGaps bool
}

func (s *piecesStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.args...), writes: slots(s.out)}
}

func (s *piecesStep) run(_ context.Context, env device.Env, f frame) error {
	if s.hasGaps {
		zero(env, f[s.out.Slot])
	}
	for _, l := range s.copies {
		l.Run(env, f)
	}
	return nil
}

func zero(env device.Env, x *tensor.Tensor) {
	bytes := tensor.Data[byte](x)
	split.Ranges(env, len(bytes), split.Tasks(env, float64(len(bytes))), func(lo, hi int) { clear(bytes[lo:hi]) })
}
