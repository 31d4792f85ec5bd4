package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func transpose(x *value, perm []int) *value {
	if slices.IsSorted(perm) {
		return x
	}
	return apply(Transpose{perm}, x)
}

// moveAxis takes one axis to another place, and keeps the order of the others.
func moveAxis(x *value, from, to int) *value { return transpose(x, list.Moved(x.Rank(), from, to)) }

// Transpose takes axis i of its result from axis Perm[i] of its argument.
type Transpose struct{ Perm []int }

func (Transpose) Name() string                                     { return "transpose" }
func (Transpose) Commutes(*graph.Node, []bool, mesh.Combiner) bool { return true }
func (Transpose) Cost(_, _ []tensor.Type) hardware.Cost {
	return hardware.Cost{Class: hardware.Reindexing}
}

func (o Transpose) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return oneResult(withShape(args[0], list.Pick(args[0].Shape, o.Perm)))
}

var transposeInStableHLO = Counterpart{
	Name: "stablehlo.transpose", Operands: 1,
	Read: func(s Statement) graph.Op { return Transpose{s.Axes("permutation")} },
}

func (o Transpose) StableHLO([]tensor.Type) (string, []graph.Attribute) {
	return transposeInStableHLO.Name, []graph.Attribute{{Name: "permutation", Value: o.Perm}}
}

func (o Transpose) Batched(batch graph.Batch) graph.Op { return Transpose{batch.Before(o.Perm)} }

func (o Transpose) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	shape := results[0].Shape()
	from := strided.RowMajor(args[0].Shape()).Permute(o.Perm)
	strided.Copy(guard, results[0], strided.RowMajor(shape), args[0], from, shape)
	return nil
}

func (Transpose) takesWideGradient() {}

func (o Transpose) Gradient(_ *graph.Node, dy []*value) []*value {
	return []*value{transpose(dy[0], list.Invert(o.Perm))}
}

func (o Transpose) Simplify(_ *graph.Builder, args []*value) []*value {
	if inner, ok := args[0].Producer().(Transpose); ok {
		return []*value{transpose(args[0].Node.Args[0], list.Pick(inner.Perm, o.Perm))}
	}
	return nil
}

func (o Transpose) Rule(args []tensor.Type) graph.Rule {
	r := elementwiseRule(0, args)
	r.Results[0] = o.Perm
	return r
}
