package cpu

import (
	"bytes"
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// lowerAssertion returns the argument where it lies.
func lowerAssertion(c *compiler, n *graph.Node, args []*value) []*value {
	s := &assertionStep{op: n.Op.(op.Assertion), origin: n.Origin, x: c.dense(args[0]), holds: c.dense(args[1])}
	c.emit(s)
	return []*value{s.x.viewed(s.x.Shape, s.x.View)}
}

type assertionStep struct {
	op       op.Assertion
	origin   graph.Origin
	x, holds *value
}

func (s *assertionStep) buffers() bufferUse { return bufferUse{reads: slots(s.x, s.holds)} }

func (s *assertionStep) run(_ context.Context, env device.Env, f frame) error {
	holds := tensor.Data[byte](f.tensor(s.holds))
	var failure split.FirstError
	split.Ranges(env, len(holds), split.Tasks(env, float64(len(holds))), func(lo, hi int) {
		if i := bytes.IndexByte(holds[lo:hi], 0); i >= 0 {
			failure.Note(lo, &graph.Error{Origin: s.origin, Err: s.op.Failure(f.tensor(s.x), lo+i)})
		}
	})
	return failure.Err
}
