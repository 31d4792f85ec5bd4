package cpu

import (
	"github.com/tlua/tlua/devices/cpu/internal/fused"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func isExtremeOfRows(n *graph.Node) bool {
	return fitsF32(n) && n.Op.(op.ArgExtreme).Axis == n.Args[0].Rank()-1 && n.Results[0].DType == tensor.I32
}

func lowerArgExtreme(c *compiler, n *graph.Node, args []*value) []*value {
	x, largest := c.denseF32(args[0]), n.Op.(op.ArgExtreme).Combiner == mesh.Max
	indices := c.result(tensor.I32, n.Results[0].Shape, nil)
	rows, length := rowsOf(x)
	c.emit(step{reads: slots(x), writes: slots(indices), run: func(env device.Env, f frame) error {
		fused.ArgExtreme(env, data[int32](f, indices.Operand), floats(f, x.Operand), rows, length, largest)
		return nil
	}})
	return []*value{indices}
}
