package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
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
