package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// AttentionGrad maps q, k, v, both results of an [Attention], the gradient of the first, and
// perhaps the mask, to the gradients of q, k and v.
type AttentionGrad Attention

func (AttentionGrad) Name() string                                    { return "attention_grad" }
func (AttentionGrad) Infer(args []tensor.Type) ([]tensor.Type, error) { return args[:3], nil }

// Decompose ignores the results of the forward pass, so that it can be differentiated again.
func (o AttentionGrad) Decompose(_ *graph.Builder, args []*value) []*value {
	q, k, v, masks := args[0], args[1], args[2], args[6:]
	dy, axes := grouped(args[5], k), []int{keyAxis}
	weights, _ := Attention(o).weights(q, k, masks)
	dWeights := wideProduct(dy, queryLabels, v, keyLabels, scoreLabels)
	expected := broadcastBack(reduce(mesh.Sum, mul(dWeights, weights), axes), weights, axes)
	dScores := mul(mul(weights, sub(dWeights, expected)), o.Scale)
	return []*value{
		cast(reshape(wideProduct(dScores, scoreLabels, k, keyLabels, queryLabels), q.Shape), q.DType),
		cast(wideProduct(dScores, scoreLabels, grouped(q, k), queryLabels, keyLabels), q.DType),
		cast(wideProduct(weights, scoreLabels, dy, queryLabels, keyLabels), q.DType),
	}
}

func (AttentionGrad) Rule(args []tensor.Type) graph.Rule {
	r := Attention{}.Rule(slices.Concat(args[:3], args[6:]))
	r.Args, r.Results = slices.Concat(r.Args[:3], r.Results, r.Results[:1], r.Args[3:]), r.Args[:3]
	return r
}

func (o AttentionGrad) Local(args, results []mesh.Box) graph.Op {
	return AttentionGrad(Attention(o).Local(args, results).(Attention))
}

// Cost counts the four products of the gradient, and not the scores that a kernel computes again.
func (o AttentionGrad) Cost(args, results []tensor.Type) hardware.Cost {
	cost := Attention(o).Cost(args, results)
	cost.Flops *= 2
	return cost
}
