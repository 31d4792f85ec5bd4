package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/mesh"
)

func (Pointwise) takesWideGradient() {}

func (o Pointwise) Gradient(n *graph.Node, dy []*value) []*value {
	s := scalars[o]
	if s.grad == nil {
		return nil
	}
	dr, gradients := o.timesSlopes(n, dy[0])
	for i, gradient := range gradients {
		if gradient == nil || gradient == dy[0] {
			continue
		}
		if s.steepAtZero && isTotal(n.Args[0]) {
			gradient = zeroTimesAnything(dr, gradient)
		}
		gradients[i] = maskedLike(dy[0], gradient)
	}
	return sumOverScalars(n, gradients...)
}

// timesSlopes multiplies dr by the slope along each argument. It also returns dr as that took it, perhaps widened.
func (o Pointwise) timesSlopes(n *graph.Node, dr *value) (taken *value, products []*value) {
	s, x, y, r := scalars[o], n.Args[0], n.Args[len(n.Args)-1], n.Results[0]
	if x.DType.IsNarrowFloat() && !s.piecewiseLinear {
		// The result is computed again: tanh(4) is 1 in bf16, which would make its slope 0.
		x, y, dr = widened(x), widened(y), widened(dr)
		r = apply(o, []*value{x, y}[:len(n.Args)]...)
	}
	dx, dOther := s.grad(x, y, r, dr)
	return dr, []*value{dx, dOther}
}

// Tangent uses the same slopes as the gradient. An element that does not move adds nothing, even where a slope is
// infinite, so that one bad element spoils only its own column of a Jacobian.
func (o Pointwise) Tangent(n *graph.Node, dx []*value) []*value {
	s, r := scalars[o], n.Results[0]
	var total *value
	for i, tangent := range dx {
		if tangent == nil || s.grad == nil {
			continue
		}
		taken, products := o.timesSlopes(n, broadcastTo(tangent, r.Shape))
		term := products[i]
		if term == nil {
			continue
		}
		if s.steepAtZero {
			term = zeroTimesAnything(taken, term)
		}
		total = plus(total, term)
	}
	if total == nil {
		return nil
	}
	return []*value{cast(total, r.DType)}
}

// isTotal reports whether x is the result of a reduction, perhaps reshaped, cast or scaled by a number.
func isTotal(x *value) bool {
	const maxSteps = 4 // As in a mean with keepdims, and bounded since a chain of such ops may be long.
	for range maxSteps {
		switch x.Producer().(type) {
		case Reduce:
			return true
		case Reshape, Convert:
		case Pointwise:
			if _, byNumber := constantNumber(x.Node.Args[len(x.Node.Args)-1]); !byNumber {
				return false
			}
		default:
			return false
		}
		x = x.Node.Args[0]
	}
	return false
}

// zeroTimesAnything mends a product of dr and a slope where that is 0 times infinity. So a norm or a logsumexp that
// a script writes out for itself passes no NaN from a line of zeros that nothing uses.
func zeroTimesAnything(dr, product *value) *value {
	undefined := and(pointwise("eq", dr, 0), pointwise("isnan", product))
	return where(undefined, 0, product)
}

// maskedLike clears a gradient wherever a where has cleared dr. The branch that a where does not choose may hold NaN
// or infinity, as where(x > 0, x·log(x), 0) does at 0, and multiplying by dr would not clear those.
func maskedLike(dr, gradient *value) *value {
	if graph.Is[graph.Conversion](dr.Producer()) {
		dr = dr.Node.Args[0]
	}
	if !graph.Is[Select](dr.Producer()) {
		return gradient
	}
	condition, chosen, otherwise := dr.Node.Args[0], dr.Node.Args[1], dr.Node.Args[2]
	switch {
	case isConstantZero(otherwise):
		return where(condition, gradient, 0)
	case isConstantZero(chosen):
		return where(condition, 0, gradient)
	default:
		return gradient
	}
}

func isConstantZero(x *value) bool {
	n, known := constantNumber(x)
	return known && n == 0
}

// sumOverScalars totals the gradient of each 0-d argument of an elementwise op.
func sumOverScalars(n *graph.Node, gradients ...*value) []*value {
	gradients = gradients[:len(n.Args)]
	for i, g := range gradients {
		if g != nil && n.Args[i].Rank() == 0 {
			gradients[i] = reduce(mesh.Sum, g, allAxes(g))
		}
	}
	return gradients
}
