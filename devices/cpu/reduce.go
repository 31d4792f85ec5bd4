package cpu

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// onZeroAndOne gives the reduction that does to the numbers 0 and 1 what another does to bools.
var onZeroAndOne = map[mesh.Combiner]mesh.Combiner{
	mesh.Sum: mesh.Max, mesh.Max: mesh.Max,
	mesh.Prod: mesh.Min, mesh.Min: mesh.Min,
}

func lowerReduce(c *compiler, n *graph.Node, args []*value) []*value {
	o, t := n.Op.(op.Reduce), n.Results[0].Type
	d := t.DType
	switch {
	case d.IsFloat() && o.Combiner == mesh.Prod:
		d = tensor.F64 // A part of a product can overflow where the whole does not.
	case d.IsFloat():
		d = d.Accumulator()
	case d == tensor.Bool:
		d, o.Combiner = tensor.F32, onZeroAndOne[o.Combiner]
	}
	return []*value{c.cast(c.reduce(o, c.cast(args[0], d), t.Shape), t.DType)}
}

// reduce ends the group of x with a reduction. A long one leaves a row of partial results for each
// part of its input, which a second loop reduces.
func (c *compiler) reduce(o op.Reduce, x *value, shape tensor.Shape) *value {
	g := x.group
	if g == nil {
		g = &group{}
	}
	x.uses--
	b, total := c.newBody(x.Shape, g), c.result(x.DType, shape, nil)
	b.Reduce(b.read(x), o, total.Slot)
	parts := c.addLoop(b, total.Slot).Parts()
	if parts == 1 {
		return total
	}
	table := tensor.Shape{parts, shape.Size()}
	c.buffers[total.Slot].Shape = table
	downColumns := op.Reduce{Combiner: o.Combiner, Axes: []int{0}}
	return c.reduce(downColumns, total.viewed(table, layout(table, nil)), shape)
}
