package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// EuclideanNorm is the root of the sum of squares along some axes, given in ascending order. It is right wherever its
// result fits, even if the squares do not. A second argument, with the shape of the result, is an origin to subtract
// first, and has no gradient.
type EuclideanNorm struct{ Axes []int }

func euclideanNorm(axes []int, args ...*value) *value { return apply(EuclideanNorm{axes}, args...) }

func (EuclideanNorm) Name() string                             { return "euclidean_norm" }
func (EuclideanNorm) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 2) }

func (o EuclideanNorm) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return Reduce{Axes: o.Axes}.Infer(args)
}

func (o EuclideanNorm) Rule(args []tensor.Type) graph.Rule {
	r := formulaReductionRule(args[:1], o.Axes)
	if len(args) > 1 {
		r.Args = append(r.Args, r.Results[0])
	}
	return r
}

// vector returns the first argument less the origin.
func (o EuclideanNorm) vector(args []*value) *value {
	x := args[0]
	if len(args) == 1 {
		return x
	}
	return sub(x, broadcastBack(args[1], x, o.Axes))
}

// Decompose divides by the largest magnitude first. It leaves numbers of ordinary size as they are, so that the norm
// of {5, 12} is exactly 13.
func (o EuclideanNorm) Decompose(_ *graph.Builder, args []*value) []*value {
	const ordinary = 0x1p24
	x := o.vector(args)
	peak := stopGradientOf(reduce(mesh.Max, pointwise("abs", x), o.Axes))
	extreme := or(pointwise("gt", peak, ordinary), pointwise("lt", peak, 1/ordinary))
	unit := where(extreme, usableUnit(peak), 1)
	scaled := div(x, broadcastBack(unit, x, o.Axes))
	return []*value{mul(pointwise("sqrt", sumOfSquares(scaled, o.Axes)), unit)}
}

// Gradient is the direction of the vector. The norm has a corner where that is 0, and the gradient 0 there.
func (o EuclideanNorm) Gradient(n *graph.Node, dy []*value) []*value {
	x, norm := o.vector(n.Args), n.Results[0]
	direction := div(x, broadcastBack(where(pointwise("eq", norm, 0), 1, norm), x, o.Axes))
	return []*value{mul(direction, broadcastBack(dy[0], x, o.Axes))}
}

func linalgSquaredNorm() Def {
	return Def{
		Name:      "linalg.squared_norm",
		Signature: "x",
		Doc: "The sum of all squares, as an f64, which holds that of any narrower floats. " +
			"Those of several split tensors add up with one all-reduce.",
		Samples: samples{{floats(5, 4)}, {floats(7)}, {floats(0, 3)}},
		build:   func(c *call) *value { return apply(squaredNorm{}, widened(c.tensor("x"))) },
	}
}

// squaredNorm is the square of the [EuclideanNorm] of a whole tensor. Only that one number is an f64, so it is as
// quick as a sum in f32. Unlike the norm, it is a plain sum over the blocks of a split tensor.
type squaredNorm struct{}

func (squaredNorm) Name() string                             { return "squared_norm" }
func (squaredNorm) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 2) }

func (squaredNorm) Infer([]tensor.Type) ([]tensor.Type, error) {
	return oneResult(tensor.Type{DType: tensor.F64})
}

func (squaredNorm) Rule(args []tensor.Type) graph.Rule {
	return Reduce{Combiner: mesh.Sum, Axes: list.Range(0, args[0].Rank())}.Rule(args)
}

func (squaredNorm) Decompose(_ *graph.Builder, args []*value) []*value {
	norm := cast(euclideanNorm(allAxes(args[0]), args[0]), tensor.F64)
	return []*value{mul(norm, norm)}
}

func (squaredNorm) Gradient(n *graph.Node, dy []*value) []*value {
	x := n.Args[0]
	return []*value{mul(x, cast(mul(dy[0], 2), x.DType))}
}
