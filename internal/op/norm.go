package op

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func norms() []Def {
	return []Def{{
		Name:      "layer_norm",
		Signature: "x, scale?, bias?, {eps}",
		build:     func(c *call) *value { return c.norm(true) },
		Doc:       "x brought to mean 0 and variance 1 along its last axis, then scaled and shifted. eps is 1e-5.",
		Samples:   samples{{floats(3, 4, 7), floats(7), floats(7)}, {floats(5, 4), options{"eps": 0.1}}},
	}, {
		Name:      "rms_norm",
		Signature: "x, scale?, {eps}",
		build:     func(c *call) *value { return c.norm(false) },
		Doc:       "x divided by its root mean square along its last axis, then scaled. eps is 1e-5.",
		Samples:   samples{{floats(3, 4, 7), floats(7)}, {floats(5), floats(5)}},
	}}
}

func (c *call) norm(center bool) *value {
	x := c.float("x")
	row := x.Shape[c.resolveAxis(-1, x.Rank(), x):]
	vector := func(name string) *value {
		if _, isTensor := c.args[name].(*value); !isTensor {
			return full(c.Builder, row, c.number(name, 1), x.DType)
		}
		v := c.tensor(name)
		if !slices.Equal(v.Shape, row) {
			c.Fail("%s must have shape %v to match %v, got %v", name, row, x.Type, v.Type)
		}
		return v
	}
	args := []*value{x, vector("scale")}
	if c.has("bias") {
		args = append(args, vector("bias"))
	}
	return apply(Norm{center, c.notNegative("eps", 1e-5)}, promoted(args...)...)
}

// Norm normalises the last axis of x, given x, a scale and perhaps a bias. With Center it is a
// layer norm, and without it an RMS norm.
type Norm struct {
	Center bool
	Eps    float64
}

func (Norm) Name() string                                    { return "norm" }
func (Norm) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }
func (Norm) Cost(args, _ []tensor.Type) hardware.Cost        { return streamingCost(args[0], 6) }

func rowMean(x *value) *value { return mean(x, []int{x.Rank() - 1}) }

func alongRows(perRow, x *value) *value { return broadcastBack(perRow, x, []int{x.Rank() - 1}) }

// normalised returns x before its scale and bias, and the factor that made it so.
func (o Norm) normalised(x *value) (unit, factor *value) {
	return o.normalisedAlong(x, []int{lastAxis(x)})
}

func (o Norm) normalisedAlong(x *value, axes []int) (unit, factor *value) {
	x = widened(x)
	if o.Center {
		x = centred(x, axes)
	}
	shrink := o.shrinkage(x.DType)
	small := mul(x, shrink)
	meanSquare := add(mean(mul(small, small), axes), o.Eps*shrink*shrink)
	rootMeanSquare := div(pointwise("sqrt", meanSquare), shrink)
	// Squares that still overflow would make the row all zeros, with no sign of the fault.
	perRow := where(pointwise("isfinite", meanSquare), div(1, rootMeanSquare), math.NaN())
	factor = broadcastBack(perRow, x, axes)
	return mul(x, factor), factor
}

// shrinkage is a power of two to multiply x by, so that large squares do not overflow. The squares that then underflow
// are lost beside eps anyway. Unlike a row's largest element, it takes no further pass and no all-reduce.
//
// For f32 and an eps of 1e-5 it is 2^-40, and squares overflow from 2e31 where they would from 2e19.
func (o Norm) shrinkage(d tensor.DType) float64 {
	if o.Eps == 0 {
		return 1
	}
	_, rangeExponent := math.Frexp(d.MaxFinite())
	_, epsExponent := math.Frexp(o.Eps)
	shrunkEpsExponent := -rangeExponent * 3 / 4
	return math.Ldexp(1, min(0, (shrunkEpsExponent-epsExponent)/2))
}

func (o Norm) Decompose(_ *graph.Builder, args []*value) []*value {
	unit, _ := o.normalised(args[0])
	y := mul(unit, args[1])
	if len(args) > 2 {
		y = add(y, args[2])
	}
	return []*value{cast(y, args[0].DType)}
}

func (o Norm) Gradient(n *graph.Node, dy []*value) []*value {
	gradients := dy[0].Builder().Apply(NormGrad(o), n.Args[0], n.Args[1], dy[0])
	if len(n.Args) > 2 {
		gradients = append(gradients, sumOfRows(dy[0]))
	}
	return gradients
}

// BatchNode takes the examples as more rows, if they share the scale and the bias.
func (o Norm) BatchNode(_ graph.Batch, n *graph.Node, args []*value) []*value {
	if !isShared(n, args, 1) || !isShared(n, args, len(args)-1) {
		return nil
	}
	return []*value{apply(o, args...)}
}

func sumOfRows(x *value) *value { return reduce(mesh.Sum, x, allAxes(x)[:x.Rank()-1]) }

func (Norm) Rule(args []tensor.Type) graph.Rule {
	last := args[0].Rank() - 1
	r, axes := rowRule(args[0], last)
	r.Args, r.Results = [][]int{axes, {last}, {last}}[:len(args)], [][]int{axes}
	return r
}

// NormGrad maps x, the scale and the gradient of a [Norm] to the gradients of x and the scale.
type NormGrad Norm

func (NormGrad) Name() string                                    { return "norm_grad" }
func (NormGrad) Infer(args []tensor.Type) ([]tensor.Type, error) { return args[:2], nil }
func (NormGrad) Cost(args, _ []tensor.Type) hardware.Cost        { return streamingCost(args[0], 12) }

func (o NormGrad) Decompose(_ *graph.Builder, args []*value) []*value {
	x, dy := args[0], widened(args[2])
	unit, factor := Norm(o).normalised(x)
	scaled := mul(dy, args[1])
	alongUnit := mul(unit, alongRows(rowMean(mul(scaled, unit)), x))
	if o.Center {
		scaled = sub(scaled, alongRows(rowMean(scaled), x))
	}
	dx := mul(sub(scaled, alongUnit), factor)
	return []*value{cast(dx, x.DType), cast(sumOfRows(mul(dy, unit)), x.DType)}
}

func (NormGrad) Rule(args []tensor.Type) graph.Rule {
	last := args[0].Rank() - 1
	r, axes := rowRule(args[0], last)
	for axis := range last {
		r.Factors[axis].Kind = graph.Reduced
	}
	r.Args, r.Results = [][]int{axes, {last}, axes}, [][]int{axes, {last}}
	return r
}
