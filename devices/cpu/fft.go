package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/fft"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
)

// hasFFTKernel leaves other lengths to the formula, which is made of transforms that it accepts.
func hasFFTKernel(n *graph.Node) bool { return isF32(n) && fft.Takes(n.Op.(op.FFT)) }

func lowerFFT(c *compiler, n *graph.Node, args []*value) []*value {
	o, shape := n.Op.(op.FFT), args[0].Shape
	s := &fftStep{plan: fft.NewPlan(o, shape[:o.Axis].Size(), shape[o.Axis+1:].Size()), args: list.Map(args, c.dense)}
	s.results = list.Map(n.Results, func(v *graph.Value) *value { return c.result(v.DType, v.Shape, nil) })
	c.emit(s)
	return s.results
}

type fftStep struct {
	plan          *fft.Plan
	results, args []*value
}

func (s *fftStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.args...), writes: slots(s.results...)}
}

func (s *fftStep) run(_ context.Context, env device.Env, f frame) error {
	s.plan.Run(env, list.Map(s.results, f.floats), list.Map(s.args, f.floats))
	return nil
}
