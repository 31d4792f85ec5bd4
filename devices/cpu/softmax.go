package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/fused"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

func suitsRowKernel(n *graph.Node) bool { return hasShortRows(n) && !hasManyTinyRows(n.Args[0]) }

func isAlongRows(n *graph.Node) bool {
	return suitsRowKernel(n) && n.Op.(op.Softmax).Axis == n.Args[0].Rank()-1
}

func lowerSoftmax(c *compiler, n *graph.Node, args []*value) []*value {
	s := &softmaxStep{x: c.denseF32(args[0]), log: n.Op.(op.Softmax).Log}
	s.y = c.result(tensor.F32, s.x.Shape, nil)
	c.emit(s)
	return c.narrowed(n, s.y)
}

type softmaxStep struct {
	y, x *value
	log  bool
}

func (s *softmaxStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.x), writes: slots(s.y), overwrites: [][]int{slots(s.x)}}
}

func (s *softmaxStep) run(_ context.Context, env device.Env, f frame) error {
	rows, length := rowsOf(s.x)
	fused.Softmax(env, f.floats(s.y), f.floats(s.x), rows, length, s.log)
	return nil
}

func lowerCrossEntropy(c *compiler, _ *graph.Node, args []*value) []*value {
	s := &crossEntropyStep{logits: c.denseF32(args[0]), labels: c.dense(c.cast(args[1], tensor.I32))}
	s.losses = c.result(tensor.F32, s.labels.Shape, nil)
	c.emit(s)
	return []*value{s.losses}
}

type crossEntropyStep struct{ losses, logits, labels *value }

func (s *crossEntropyStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.logits, s.labels), writes: slots(s.losses)}
}

func (s *crossEntropyStep) run(_ context.Context, env device.Env, f frame) error {
	rows, classes := rowsOf(s.logits)
	fused.CrossEntropy(env, f.floats(s.losses), f.floats(s.logits), elements[int32](f, s.labels), rows, classes)
	return nil
}

func lowerCrossEntropyGrad(c *compiler, n *graph.Node, args []*value) []*value {
	s := &crossEntropyGradStep{
		logits:  c.denseF32(args[0]),
		labels:  c.dense(c.cast(args[1], tensor.I32)),
		dlosses: c.denseF32(args[2]),
	}
	s.dlogits = c.result(tensor.F32, s.logits.Shape, nil)
	c.emit(s)
	return c.narrowed(n, s.dlogits)
}

type crossEntropyGradStep struct{ dlogits, logits, labels, dlosses *value }

func (s *crossEntropyGradStep) buffers() bufferUse {
	return bufferUse{
		reads:      slots(s.logits, s.labels, s.dlosses),
		writes:     slots(s.dlogits),
		overwrites: [][]int{slots(s.logits)},
	}
}

func (s *crossEntropyGradStep) run(_ context.Context, env device.Env, f frame) error {
	rows, classes := rowsOf(s.logits)
	labels := elements[int32](f, s.labels)
	fused.CrossEntropyGrad(env, f.floats(s.dlogits), f.floats(s.logits), labels, f.floats(s.dlosses), rows, classes)
	return nil
}
