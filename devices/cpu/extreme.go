package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/fused"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func hasExtremeKernel(n *graph.Node) bool { return isExtremeOfLongAxis(n) || isExtremeOfRows(n) }

// isExtremeOfLongAxis goes to the reference kernel, since the formula takes an index for each place along the axis.
func isExtremeOfLongAxis(n *graph.Node) bool {
	return n.Args[0].Shape[n.Op.(op.ArgExtreme).Axis] > longAxis
}

func isExtremeOfRows(n *graph.Node) bool {
	return fitsF32(n) && n.Op.(op.ArgExtreme).Axis == n.Args[0].Rank()-1 && !hasManyTinyRows(n.Args[0])
}

func lowerArgExtreme(c *compiler, n *graph.Node, args []*value) []*value {
	if isExtremeOfLongAxis(n) {
		return lowerReference(c, n, args)
	}
	s := &argExtremeStep{x: c.denseF32(args[0]), largest: n.Op.(op.ArgExtreme).Combiner == mesh.Max}
	s.indices = c.result(tensor.I32, n.Results[0].Shape, nil)
	c.emit(s)
	return []*value{s.indices}
}

// argExtremeStep is argmax or argmin along the last axis.
type argExtremeStep struct {
	indices, x *value
	largest    bool
}

func (s *argExtremeStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.x), writes: slots(s.indices)}
}

func (s *argExtremeStep) run(_ context.Context, env device.Env, f frame) error {
	rows, length := rowsOf(s.x)
	fused.ArgExtreme(env, elements[int32](f, s.indices), f.floats(s.x), rows, length, s.largest)
	return nil
}
