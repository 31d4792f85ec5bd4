package op

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// broadcast puts axis i of x at axis axes[i] of shape. The axes ascend.
func broadcast(x *value, shape tensor.Shape, axes []int) *value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return apply(Broadcast{shape, axes}, x)
}

// broadcastTo broadcasts as NumPy does: along new leading axes, and along axes of size 1.
func broadcastTo(x *value, shape tensor.Shape) *value {
	leading := len(shape) - x.Rank()
	clashes := func(axis int) bool { return x.Shape[axis] != 1 && x.Shape[axis] != shape[leading+axis] }
	if leading < 0 || slices.ContainsFunc(allAxes(x), clashes) {
		x.Builder().Fail("cannot broadcast %v to %v", x.Type, shape)
	}
	grown := list.Filter(allAxes(x), func(axis int) bool { return x.Shape[axis] != shape[leading+axis] })
	kept := list.Map(list.Without(allAxes(x), grown), func(axis int) int { return leading + axis })
	return broadcast(squeeze(x, grown), shape, kept)
}

// broadcastBack repeats a reduction of x along the axes that it reduced.
func broadcastBack(reduced, x *value, axes []int) *value {
	return broadcast(reduced, x.Shape, list.Without(allAxes(x), axes))
}

// Broadcast makes axis i of its argument axis Axes[i] of Shape, and repeats it along the other
// axes. Axes ascend, and keep their sizes.
type Broadcast struct {
	Shape tensor.Shape
	Axes  []int
}

func (Broadcast) Name() string { return "broadcast" }
func (Broadcast) Cheap()       {}
func (Broadcast) Cost(_, _ []tensor.Type) hardware.Cost {
	return hardware.Cost{Class: hardware.Reindexing}
}
func (o Broadcast) Local(_, results []mesh.Box) graph.Op { return Broadcast{results[0].Shape, o.Axes} }

func (o Broadcast) Infer(args []tensor.Type) ([]tensor.Type, error) {
	if !slices.Equal(list.Pick(o.Shape, o.Axes), args[0].Shape) {
		return nil, fmt.Errorf("cannot broadcast %v to axes %v of %v", args[0], o.Axes, o.Shape)
	}
	return oneResult(withShape(args[0], o.Shape))
}

// In StableHLO the axes need not ascend, and those of size 1 may grow. An import takes such a one apart.
var broadcastInStableHLO = Counterpart{
	Name: "stablehlo.broadcast_in_dim", Operands: 1,
	Read: func(s Statement) graph.Op { return Broadcast{s.Result().Shape, s.Axes("broadcast_dimensions")} },
}

func (o Broadcast) StableHLO([]tensor.Type) (string, []graph.Attribute) {
	return broadcastInStableHLO.Name, []graph.Attribute{{Name: "broadcast_dimensions", Value: o.Axes}}
}

func (o Broadcast) Batched(batch graph.Batch) graph.Op {
	return Broadcast{batch.Shape(o.Shape), batch.Before(o.Axes)}
}

func (o Broadcast) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	from := strided.RowMajor(args[0].Shape()).Spread(o.Axes, len(o.Shape))
	strided.Copy(guard, results[0], strided.RowMajor(o.Shape), args[0], from, o.Shape)
	return nil
}

func (Broadcast) takesWideGradient() {}

func (o Broadcast) Gradient(_ *graph.Node, dy []*value) []*value {
	return []*value{reduce(mesh.Sum, dy[0], list.Without(allAxes(dy[0]), o.Axes))}
}

func (o Broadcast) Simplify(_ *graph.Builder, args []*value) []*value {
	if inner, ok := args[0].Producer().(Broadcast); ok {
		return []*value{broadcast(args[0].Node.Args[0], o.Shape, list.Pick(o.Axes, inner.Axes))}
	}
	return nil
}

func (o Broadcast) Rule([]tensor.Type) graph.Rule {
	r := elementwiseRule(len(o.Shape), nil)
	r.Args = [][]int{o.Axes}
	return r
}
