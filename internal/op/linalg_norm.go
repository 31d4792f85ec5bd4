package op

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func linalgNorm() Def {
	x, matrices := floats(3, 4, 5), dominant(3, 4, 2)
	return Def{
		Name:      "linalg.norm",
		Signature: "x, axis?, {ord, keepdims}",
		Doc: "The norm of vectors along one axis or of matrices along two; by default the root of the sum of " +
			"all squares. For vectors ord is any number. " +
			`For matrices it is "fro", "nuc", ±1, ±2 or ±math.huge.`,
		Samples: samples{
			{x},
			{x, -1, options{"keepdims": true}},
			{x, 0, options{"ord": 1}},
			{x, 1, options{"ord": 3}},
			{floats(5), options{"ord": math.Inf(1)}},
			{x, []int{2, 0}, options{"ord": 1, "keepdims": true}},
			{floats(5, 4), options{"ord": math.Inf(-1)}},
			{matrices, []int{1, 2}, options{"ord": "nuc"}},
			{matrices, []int{2, 1}, options{"ord": 2}},
			{floats(0, 3)},
		},
		build: func(c *call) *value {
			x := c.tensor("x")
			axes := allAxes(x)
			if c.has("axis") {
				axes = c.axes("axis", x.Rank(), x)
			}
			var length *value
			switch {
			case len(axes) == 1:
				length = c.vectorNorm(widened(x), axes, c.number("ord", 2))
			case !c.has("ord") || len(axes) == 2 && c.args["ord"] == "fro":
				length = c.vectorNorm(widened(x), slices.Sorted(slices.Values(axes)), 2)
			case len(axes) == 2:
				length = c.matrixNorm(widened(x), axes)
			default:
				c.Fail("ord needs one axis or two, got %d of %v", len(axes), x.Type)
			}
			return c.keepDims(cast(length, floatDType(x.DType)), axes)
		},
	}
}

// vectorNorm has the gradient 0 at an element that is 0, where it has a corner.
func (c *call) vectorNorm(x *value, axes []int, ord float64) *value {
	if ord == 2 {
		return euclideanNorm(axes, x)
	}
	sizes := apply(magnitude{}, x)
	switch ord {
	case 1:
		return reduce(mesh.Sum, sizes, axes)
	case 0:
		return reduce(mesh.Sum, cast(pointwise("ne", x, 0), x.DType), axes)
	case math.Inf(1):
		if elementsAlong(x, axes) == 0 {
			return reduce(mesh.Sum, x, axes)
		}
		return reduce(mesh.Max, sizes, axes)
	case math.Inf(-1):
		c.needElements(x, axes)
		return reduce(mesh.Min, sizes, axes)
	}
	// In units of the element that counts most, no power is above 1.
	dominant := mesh.Max
	if ord < 0 {
		dominant = mesh.Min
	}
	unit := usableUnit(stopGradientOf(reduce(dominant, sizes, axes)))
	powers := pointwise("pow", div(sizes, broadcastBack(unit, x, axes)), ord)
	return mul(root(reduce(mesh.Sum, powers, axes), ord), unit)
}

// root is total to the power 1/degree, with the gradient 0 where total is 0.
func root(total *value, degree float64) *value {
	isZero := pointwise("eq", total, 0)
	return where(isZero, math.Pow(0, 1/degree), pointwise("pow", where(isZero, 1, total), 1/degree))
}

// magnitude is abs with the gradient 0 at 0, where that of abs is 1.
type magnitude struct{}

func (magnitude) Name() string                                    { return "magnitude" }
func (o magnitude) Batched(graph.Batch) graph.Op                  { return o }
func (magnitude) Infer(args []tensor.Type) ([]tensor.Type, error) { return args, nil }

func (magnitude) Simplify(_ *graph.Builder, args []*value) []*value {
	return []*value{pointwise("abs", args[0])}
}

func (magnitude) Gradient(n *graph.Node, dy []*value) []*value {
	x := n.Args[0]
	return []*value{where(pointwise("eq", x, 0), 0, where(pointwise("gt", x, 0), dy[0], neg(dy[0])))}
}

// matrixNorm is a norm of the column sums, the row sums or the singular values.
func (c *call) matrixNorm(x *value, axes []int) *value {
	x = transpose(x, append(list.Without(allAxes(x), axes), axes...))
	first, second := []int{x.Rank() - 2}, []int{x.Rank() - 1}
	singularValues := func() *value { return c.Apply(MatrixOp("svd"), x)[1] }
	if c.args["ord"] == "nuc" {
		return reduce(mesh.Sum, singularValues(), first)
	}
	var lengths *value
	ord, _ := asNumber(c.args["ord"])
	switch math.Abs(ord) {
	case 1:
		lengths = c.vectorNorm(x, first, 1)
	case math.Inf(1):
		lengths = c.vectorNorm(x, second, 1)
	case 2:
		lengths = singularValues()
	default:
		c.wrong("ord", `"fro", "nuc", ±1, ±2 or ±math.huge for matrices`, c.args["ord"])
	}
	return c.vectorNorm(lengths, first, math.Copysign(math.Inf(1), ord))
}
