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

// suitsGroupKernel reports whether a group is short enough for one task, and a channel long enough for a call.
func suitsGroupKernel(n *graph.Node) bool {
	x := n.Args[0]
	return isF32(n) && x.Shape[x.Rank()-2:].Size() <= longAxis && !hasManyTinyRows(x)
}

func lowerGroupNorm(c *compiler, n *graph.Node, args []*value) []*value {
	shape, last := args[0].Shape, args[0].Rank()-1
	s := &groupNormStep{args: list.Map(args, c.dense)}
	s.kernel = fused.GroupNorm{Groups: shape[:last-1].Size(), Channels: shape[last-1], Pixels: shape[last]}
	switch o := n.Op.(type) {
	case op.GroupNorm:
		s.kernel.Eps = float32(o.Eps)
	case op.GroupNormGrad:
		s.kernel.Eps, s.isBackward = float32(o.Eps), true
	}
	s.results = list.Map(n.Results, func(v *graph.Value) *value { return c.result(tensor.F32, v.Shape, nil) })
	c.emit(s)
	return s.results
}

// groupNormStep is group norm or its gradient, with the arguments and results of the op.
type groupNormStep struct {
	kernel        fused.GroupNorm
	isBackward    bool
	results, args []*value
}

func (s *groupNormStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.args...), writes: slots(s.results...)}
}

func (s *groupNormStep) run(_ context.Context, env device.Env, f frame) error {
	results, args := list.Map(s.results, f.floats), list.Map(s.args, f.floats)
	if s.isBackward {
		s.kernel.Backward(env, results[0], results[1], results[2], args[0], args[1], args[2])
	} else {
		s.kernel.Forward(env, results[0], args[0], args[1], args[2])
	}
	return nil
}
