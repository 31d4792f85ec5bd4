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

// centred returns x less its mean along some axes.
//
// A plain mean of numbers near 1e6 is off by more than they differ. So this takes the mean of their offsets from the
// first element, and subtracts it in two parts: the nearest float, and what that leaves.
func centred(x *value, axes []int) *value {
	if x.Shape.Size() == 0 {
		return x
	}
	first := stopGradientOf(x)
	for _, axis := range axes {
		first = slice(first, axis, 0, 1, 1)
	}
	first = reduce(mesh.Sum, first, axes) // Of one element. Along a split axis, that hands it to every device.
	meanOffset := mean(sub(x, broadcastBack(first, x, axes)), axes)
	nearest := stopGradientOf(add(first, meanOffset))
	rest := add(sub(first, nearest), meanOffset)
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

func variance(c *call, x *value, axes []int) *value {
	return div(sumOfSquares(centred(x, axes), axes), c.degreesOfFreedom(x, axes))
}

func standardDeviation(c *call, x *value, axes []int) *value {
	unit := unitForSquares(x, axes)
	deviations := div(centred(x, axes), broadcastBack(unit, x, axes))
	return mul(root(div(sumOfSquares(deviations, axes), c.degreesOfFreedom(x, axes)), 2), unit)
}

// euclideanNorm is the root of the sum of squares along some axes.
func euclideanNorm(x *value, axes []int) *value {
	unit := unitForSquares(x, axes)
	return mul(root(sumOfSquares(div(x, broadcastBack(unit, x, axes)), axes), 2), unit)
}

// unitForSquares is what to divide x by along some axes, so that its squares neither overflow nor underflow.
// It is 1 for numbers of ordinary size, which are then not rounded again, and else their largest magnitude.
func unitForSquares(x *value, axes []int) *value {
	const ordinary = 0x1p24
	peak := stopGradientOf(reduce(mesh.Max, pointwise("abs", x), axes))
	extreme := or(pointwise("gt", peak, ordinary), pointwise("lt", peak, 1/ordinary))
	return where(extreme, usableUnit(peak), 1)
}

// usableUnit replaces by 1 a unit that nothing can be measured in: 0, infinity or NaN.
func usableUnit(unit *value) *value {
	return where(and(pointwise("gt", unit, 0), pointwise("isfinite", unit)), unit, 1)
}

// root is total to the power 1/degree. A norm has a corner where it is 0, and this gives it the gradient 0 there.
func root(total *value, degree float64) *value {
	isZero := pointwise("eq", total, 0)
	safe := where(isZero, 1, total)
	if degree == 2 {
		return where(isZero, 0, pointwise("sqrt", safe))
	}
	return where(isZero, math.Pow(0, 1/degree), pointwise("pow", safe, 1/degree))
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
	r := Reduce{Axes: []int{o.axis}}.Rule(args)
	r.Factors[o.axis] = graph.Factor{Kind: graph.Exchanged}
	return r
}
