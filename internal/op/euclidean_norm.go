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

func linalgTotalNorm() Def {
	return Def{
		Name:      "linalg.total_norm",
		Signature: "xs",
		Doc: "The Euclidean norm of all the elements of a list of tensors, in f32 or wider. " +
			"However they are split, it takes one all-reduce.",
		Samples: samples{{[]any{floats(5, 4), floats(7)}}, {[]any{floats(0, 3), floats(3)}}},
		build:   totalNorm,
	}
}

func totalNorm(c *call) *value {
	xs := list.Map(c.unpromoted("xs"), widened)
	total, d := apply(squaredNorm{}, xs[0]), xs[0].DType
	for _, x := range xs[1:] {
		total = add(total, apply(squaredNorm{}, x))
		d = tensor.Promote(d, x.DType)
	}
	isZero := pointwise("eq", total, 0) // The root has no finite gradient there.
	return cast(where(isZero, 0, pointwise("sqrt", where(isZero, 1, total))), d)
}

// squaredNorm is the square of the [EuclideanNorm] of a whole tensor. Only that one number is an f64, so that it
// cannot overflow. Unlike the norm, it is a plain sum over the blocks of a split tensor.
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
