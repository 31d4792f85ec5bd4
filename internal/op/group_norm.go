package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// GroupNorm normalises each [channels, pixels] of x, which is F32 or F64. Its other arguments are a scale and a bias,
// with all the axes of x but the last.
type GroupNorm struct{ Eps float64 }

func (GroupNorm) Name() string                                    { return "group_norm" }
func (GroupNorm) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }
func (GroupNorm) Cost(args, _ []tensor.Type) hardware.Cost        { return streamingCost(args[0], 6) }

func (o GroupNorm) Batched(graph.Batch) graph.Op { return o }

// groupRule returns the factors of x and of its channels. It takes an exchange to split a group.
func groupRule(x tensor.Type) (r graph.Rule, all, channels []int) {
	last := x.Rank() - 1
	r, all = rowRule(x, last)
	r.Factors[last-1].Kind = graph.Exchanged
	return r, all, all[:last]
}

func (GroupNorm) Rule(args []tensor.Type) graph.Rule {
	r, all, channels := groupRule(args[0])
	r.Args, r.Results = [][]int{all, channels, channels}, [][]int{all}
	return r
}

// normalised returns x before its scale and bias, and the factor that made it so.
func (o GroupNorm) normalised(x *value) (unit, factor *value) {
	return Norm{Center: true, Eps: o.Eps}.normalisedAlong(x, groupAxes(x))
}

func groupAxes(x *value) []int { return allAxes(x)[x.Rank()-2:] }

func (o GroupNorm) Decompose(_ *graph.Builder, args []*value) []*value {
	x := args[0]
	unit, _ := o.normalised(x)
	return []*value{add(mul(unit, alongRows(args[1], x)), alongRows(args[2], x))}
}

func (o GroupNorm) Gradient(n *graph.Node, dy []*value) []*value {
	return dy[0].Builder().Apply(GroupNormGrad(o), n.Args[0], n.Args[1], dy[0])
}

// GroupNormGrad maps x, the scale and the gradient of a [GroupNorm] to the gradients of x, the scale and the bias.
type GroupNormGrad GroupNorm

func (GroupNormGrad) Name() string                             { return "group_norm_grad" }
func (GroupNormGrad) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 12) }

func (GroupNormGrad) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return []tensor.Type{args[0], args[1], args[1]}, nil
}

func (o GroupNormGrad) Batched(graph.Batch) graph.Op { return o }

func (GroupNormGrad) Rule(args []tensor.Type) graph.Rule {
	r, all, channels := groupRule(args[0])
	r.Args, r.Results = [][]int{all, channels, all}, [][]int{all, channels, channels}
	return r
}

func (o GroupNormGrad) Decompose(_ *graph.Builder, args []*value) []*value {
	x, scale, dy := args[0], args[1], args[2]
	unit, factor := GroupNorm(o).normalised(x)
	pixels, group := []int{lastAxis(x)}, groupAxes(x)
	dscale, dbias := reduce(mesh.Sum, mul(dy, unit), pixels), reduce(mesh.Sum, dy, pixels)
	// scaledMean is the mean over a group of the scale times some terms, given their sum in each channel.
	scaledMean := func(sums *value) *value {
		total := reduce(mesh.Sum, mul(sums, scale), group[:1])
		return broadcastBack(div(total, elementsAlong(x, group)), x, group)
	}
	centredGradient := sub(mul(dy, alongRows(scale, x)), scaledMean(dbias))
	return []*value{mul(sub(centredGradient, mul(unit, scaledMean(dscale))), factor), dscale, dbias}
}
