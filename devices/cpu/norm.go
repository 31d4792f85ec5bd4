package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/fused"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

func normKernel(o op.Norm, x *value) fused.Norm {
	rows, length := rowsOf(x)
	return fused.Norm{Rows: rows, N: length, Eps: float32(o.Eps), Center: o.Center}
}

func lowerNorm(c *compiler, n *graph.Node, args []*value) []*value {
	s := &normStep{args: list.Map(args, c.denseF32)}
	s.y = c.result(tensor.F32, args[0].Shape, nil)
	s.kernel = normKernel(n.Op.(op.Norm), s.y)
	s.kernel.Streamed = c.streams(n.Results[0])
	c.emit(s)
	return c.narrowed(n, s.y)
}

// normStep is layer norm or RMS norm.
type normStep struct {
	kernel fused.Norm
	y      *value
	args   []*value // x, the scale and perhaps a bias
}

func (s *normStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.args...), writes: slots(s.y), overwrites: [][]int{slots(s.args[0])}}
}

func (s *normStep) run(_ context.Context, env device.Env, f frame) error {
	x, scale := f.floats(s.args[0]), f.floats(s.args[1])
	var bias []float32
	if len(s.args) > 2 {
		bias = f.floats(s.args[2])
	}
	s.kernel.Forward(env, f.floats(s.y), x, scale, bias)
	return nil
}

func lowerNormGrad(c *compiler, n *graph.Node, args []*value) []*value {
	s := &normGradStep{x: c.denseF32(args[0]), scale: c.denseF32(args[1]), dy: c.denseF32(args[2])}
	s.dx = c.result(tensor.F32, s.x.Shape, nil)
	s.dscale = c.result(tensor.F32, s.scale.Shape, nil)
	s.kernel = normKernel(op.Norm(n.Op.(op.NormGrad)), s.x)
	c.emit(s)
	return c.narrowed(n, s.dx, s.dscale)
}

type normGradStep struct {
	kernel       fused.Norm
	dx, dscale   *value
	x, scale, dy *value
}

func (s *normGradStep) buffers() bufferUse {
	return bufferUse{
		reads:      slots(s.x, s.scale, s.dy),
		writes:     slots(s.dx, s.dscale),
		overwrites: [][]int{slots(s.dy, s.x)},
	}
}

func (s *normGradStep) run(_ context.Context, env device.Env, f frame) error {
	s.kernel.Backward(env, f.floats(s.dx), f.floats(s.dscale), f.floats(s.x), f.floats(s.scale), f.floats(s.dy))
	return nil
}
