package cpu

import (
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

// lowerIota stores one line of indices, and repeats it along the other axes.
func lowerIota(c *compiler, n *graph.Node, _ []*value) []*value {
	o := n.Op.(op.Iota)
	shape := o.Type.Shape
	line := op.Iota{Type: tensor.Type{DType: o.Type.DType, Shape: shape[o.Axis:][:1]}, Start: o.Start}
	x := c.result(line.Type.DType, line.Type.Shape, nil)
	// It reads nothing and is small, so the open groups can stay open.
	c.steps = append(c.steps, referenceStep(&graph.Node{Op: line, Origin: n.Origin}, []*value{x}, nil, split.Scalar))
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
// axes of x that no single stride walks.
func reshaped(x *value, shape tensor.Shape) (strided.View, bool) {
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
	c.steps = append(c.steps, step{reads: slots(x), writes: slots(y), run: runLoop(copying(y.Operand, x))})
	return y
}

func copying(to loop.Operand, x *value) *loop.Loop {
	b := loop.NewBuilder(x.Shape)
	b.Store(b.Load(x.DType, x.Operand), to)
	return b.Build()
}

func lowerMover(c *compiler, n *graph.Node, args []*value) []*value {
	c.closeAll()
	out, covered := c.result(n.Results[0].DType, n.Results[0].Shape, nil), 0
	var copies []*loop.Loop
	for _, piece := range n.Op.(graph.Mover).Pieces(graph.Types(n.Args)) {
		to, from := out.Operand, args[piece.Arg].View
		for axis, s := range piece.Spans {
			to.View, from = to.Step(axis, s.To, s.ToStep), from.Step(axis, s.From, s.FromStep)
		}
		if shape := tensor.Shape(list.Map(piece.Spans, func(s graph.Span) int { return s.Count })); shape.Size() > 0 {
			copies, covered = append(copies, copying(to, args[piece.Arg].viewed(shape, from))), covered+shape.Size()
		}
	}
	hasGaps := covered < out.Shape.Size()
	c.emit(step{reads: slots(args...), writes: slots(out), run: func(env device.Env, f frame) error {
		if hasGaps {
			zero(env, f[out.Slot])
		}
		for _, l := range copies {
			l.Run(env, f)
		}
		return nil
	}})
	return []*value{out}
}

func zero(env device.Env, x *tensor.Tensor) {
	bytes := tensor.Data[byte](x)
	split.Ranges(env, len(bytes), split.Tasks(env, float64(len(bytes))), func(lo, hi int) { clear(bytes[lo:hi]) })
}
