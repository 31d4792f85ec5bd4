package cpu

import (
	"github.com/tlua/tlua/devices/cpu/internal/fused"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// longAxis is a length at which the formula's index for each place takes much memory, and one row much time.
const longAxis = 1 << 22

func hasExtremeKernel(n *graph.Node) bool { return isExtremeOfLongAxis(n) || isExtremeOfRows(n) }

func isExtremeOfLongAxis(n *graph.Node) bool {
	return n.Args[0].Shape[n.Op.(op.ArgExtreme).Axis] > longAxis
}

func isExtremeOfRows(n *graph.Node) bool {
	return fitsF32(n) && n.Op.(op.ArgExtreme).Axis == n.Args[0].Rank()-1
}

func lowerArgExtreme(c *compiler, n *graph.Node, args []*value) []*value {
	if isExtremeOfLongAxis(n) {
		return lowerReference(c, n, args)
	}
	x, largest := c.denseF32(args[0]), n.Op.(op.ArgExtreme).Combiner == mesh.Max
	indices := c.result(tensor.I32, n.Results[0].Shape, nil)
	rows, length := rowsOf(x)
	c.emit(step{reads: slots(x), writes: slots(indices), run: func(env device.Env, f frame) error {
		fused.ArgExtreme(env, data[int32](f, indices.Operand), floats(f, x.Operand), rows, length, largest)
		return nil
	}})
	return []*value{indices}
}
