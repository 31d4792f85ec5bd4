package op

import (
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The formulas of this file take f32 or f64, and stay accurate however large or small the elements are.

// elementsAlong counts the elements that a reduction of x along some axes combines into one.
func elementsAlong(x *value, axes []int) int { return list.Pick(x.Shape, axes).Size() }

func mean(x *value, axes []int) *value {
	return div(reduce(mesh.Sum, x, axes), elementsAlong(x, axes))
}

// preciseMean returns the mean along some axes in two parts: the nearest float, and the rest.
//
// A plain mean of numbers near 1e6 is off by more than they differ. So this takes the mean of their offsets from the
// first element. In f32, the mean of {1e7, 1e7 + 1} is 1e7 and 0.5.
func preciseMean(x *value, axes []int) (nearest, rest *value) {
	first := stopGradientOf(x)
	for _, axis := range axes {
		first = slice(first, axis, 0, min(1, x.Shape[axis]), 1)
	}
	first = reduce(mesh.Sum, first, axes) // Of one element. Along a split axis, that hands it to every device.
	meanOffset := mean(sub(x, broadcastBack(first, x, axes)), axes)
	nearest = stopGradientOf(add(first, meanOffset))
	return nearest, add(sub(first, nearest), meanOffset)
}

// centred returns x less its mean along some axes.
func centred(x *value, axes []int) *value {
	nearest, rest := preciseMean(x, axes)
	return sub(sub(x, broadcastBack(nearest, x, axes)), broadcastBack(rest, x, axes))
}

func sumOfSquares(x *value, axes []int) *value { return reduce(mesh.Sum, mul(x, x), axes) }

// degreesOfFreedom is the count of elements less the option ddof, or NaN if that leaves none.
func (c *call) degreesOfFreedom(x *value, axes []int) float64 {
	count := float64(elementsAlong(x, axes)) - c.notNegative("ddof", 0)
	if count <= 0 {
		return math.NaN()
	}
	return count
}

// variance takes the squares about the float that is nearest to the mean, which are larger by rest² each.
// No element is nearer to the mean than that float, so the difference loses at most one bit.
func variance(c *call, x *value, axes []int) *value {
	nearest, rest := preciseMean(x, axes)
	squares := sumOfSquares(sub(x, broadcastBack(nearest, x, axes)), axes)
	excess := mul(mul(rest, rest), elementsAlong(x, axes))
	return div(sub(squares, excess), c.degreesOfFreedom(x, axes))
}

// standardDeviation is the root of [variance], with the norm taken out of the root so that no square overflows.
func standardDeviation(c *call, x *value, axes []int) *value {
	nearest, rest := preciseMean(x, axes)
	norm := euclideanNorm(axes, x, nearest)
	share := div(rest, usableUnit(norm))
	excess := mul(mul(share, share), elementsAlong(x, axes))
	return mul(norm, pointwise("sqrt", div(sub(1, excess), c.degreesOfFreedom(x, axes))))
}

// usableUnit replaces by 1 a unit that nothing can be measured in: 0, infinity or NaN.
func usableUnit(unit *value) *value {
	return where(and(pointwise("gt", unit, 0), pointwise("isfinite", unit)), unit, 1)
}

// logSumExp gives -inf for a line of -inf, and passes no gradient into it.
func logSumExp(x *value, axes []int) *value {
	peak := finitePeak(x, axes)
	total := reduce(mesh.Sum, exp(sub(x, broadcastBack(peak, x, axes))), axes)
	isEmpty := pointwise("eq", total, 0)
	return where(isEmpty, math.Inf(-1), add(log(where(isEmpty, 1, total)), peak))
}

// finitePeak is the shift that keeps exp from overflowing. It cancels out, so it has no gradient.
func finitePeak(x *value, axes []int) *value {
	peak := stopGradientOf(reduce(mesh.Max, x, axes))
	return where(pointwise("isfinite", peak), peak, 0)
}

// exactFloat returns x as f32 or f64, whichever holds its differences: timestamps in an i32 need f64.
func exactFloat(x *value) *value {
	if x.DType.IsInteger() && !isSmallInteger(x.DType) {
		return cast(x, tensor.F64)
	}
	return widened(x)
}

// expectation is the mean of its first argument along an axis, with the weights of its second. It is one node
// because its two sums are one pass over memory.
type expectation struct{ axis int }

func (expectation) Name() string                             { return "expectation" }
func (expectation) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 3) }

func (o expectation) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return Reduce{Axes: []int{o.axis}}.Infer(args)
}

func (o expectation) Decompose(_ *graph.Builder, args []*value) []*value {
	x, weights, axes := args[0], args[1], []int{o.axis}
	return []*value{div(reduce(mesh.Sum, mul(x, weights), axes), reduce(mesh.Sum, weights, axes))}
}

func (o expectation) Rule(args []tensor.Type) graph.Rule {
	return formulaReductionRule(args, []int{o.axis})
}
