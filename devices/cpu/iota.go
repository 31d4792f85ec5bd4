package cpu

import (
	"context"
	"math"

	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// lowerIota stores one line of indices, and repeats it along the other axes.
func lowerIota(c *compiler, n *graph.Node, _ []*value) []*value {
	o := n.Op.(op.Iota)
	shape, d := o.Type.Shape, tensor.I32
	if o.Start+shape[o.Axis] > math.MaxInt32 {
		d = tensor.I64
	}
	s := &iotaStep{line: c.result(d, shape[o.Axis:][:1], nil), start: o.Start}
	c.steps = append(c.steps, s) // It reads nothing and is small, so the open groups can stay open.
	line := c.cast(s.line, o.Type.DType)
	if len(shape) == 1 {
		return []*value{line}
	}
	return []*value{c.stored(line).viewed(shape, line.Spread([]int{o.Axis}, len(shape)))}
}

type iotaStep struct {
	line  *value
	start int
}

func (s *iotaStep) buffers() bufferUse { return bufferUse{writes: slots(s.line)} }

func (s *iotaStep) run(_ context.Context, env device.Env, f frame) error {
	length := s.line.Shape[0]
	cost := split.Scalar * float64(length)
	if split.Small(cost) {
		s.count(f, 0, length)
	} else {
		split.Ranges(env, length, split.Tasks(env, cost), func(lo, hi int) { s.count(f, lo, hi) })
	}
	return nil
}

func (s *iotaStep) count(f frame, lo, hi int) {
	if s.line.DType == tensor.I32 {
		countFrom(elements[int32](f, s.line)[lo:hi], int32(s.start+lo))
	} else {
		countFrom(elements[int64](f, s.line)[lo:hi], int64(s.start+lo))
	}
}

func countFrom[T int32 | int64](indices []T, first T) {
	for i := range indices {
		indices[i] = first + T(i)
	}
}
