package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/running"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

func hasNumbers(n *graph.Node) bool { return n.Args[0].DType != tensor.Bool }

func lowerCumulative(c *compiler, n *graph.Node, args []*value) []*value {
	var totals running.Totals
	var axis int
	switch o := n.Op.(type) {
	case op.CumSum:
		axis, totals.Reverse = o.Axis, o.Reverse
	case op.CumProd:
		axis, totals.Product = o.Axis, true
	}
	x := c.dense(c.cast(args[0], args[0].DType.Accumulator()))
	totals.Outer, totals.Length, totals.Inner = x.Shape[:axis].Size(), x.Shape[axis], x.Shape[axis+1:].Size()
	s := &cumulativeStep{totals: totals, x: x, y: c.result(x.DType, x.Shape, nil)}
	c.emit(s)
	return c.narrowed(n, s.y)
}

type cumulativeStep struct {
	totals running.Totals
	y, x   *value
}

func (s *cumulativeStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.x), writes: slots(s.y), overwrites: [][]int{slots(s.x)}}
}

func (s *cumulativeStep) run(ctx context.Context, env device.Env, f frame) error {
	switch d := s.x.DType; {
	case d == tensor.F32:
		return running.OfFloat32s(ctx, env, &s.totals, f.floats(s.y), f.floats(s.x))
	case d == tensor.F64:
		return running.Of(ctx, env, &s.totals, elements[float64](f, s.y), elements[float64](f, s.x))
	case d.Size() == 4: // Unsigned integers wrap around as signed ones do.
		return running.Of(ctx, env, &s.totals, elements[int32](f, s.y), elements[int32](f, s.x))
	default:
		return running.Of(ctx, env, &s.totals, elements[int64](f, s.y), elements[int64](f, s.x))
	}
}
