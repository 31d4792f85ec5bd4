package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Gradient leaves that of the bias, which takes a number for each score, out of the fused node. It is then dropped
// as dead code where the bias is a constant, as it mostly is.
func (o Attention) Gradient(n *graph.Node, dy []*value) []*value {
	if dy[0] == nil {
		return nil
	}
	qkv, optional := n.Args[:3], n.Args[3:]
	fused := dy[0].Builder().Apply(AttentionGrad(o), slices.Concat(qkv, n.Results, dy[:1], optional)...)
	gradients, extras := slices.Clone(fused[:3]), ExtrasOf(o, optional)
	if o.Bias {
		dScores, _ := o.terms(qkv, optional).logitGradients(dy[0])
		perScore := reshape(dScores, list.With(qkv[0].Shape, 3, qkv[1].Shape[2]))
		gradients = append(gradients, sumLike(perScore, extras.Bias))
	}
	if o.Sinks {
		gradients = append(gradients, sumLike(unsqueeze(fused[3], []int{3}), extras.Sinks))
	}
	return gradients
}

// sumLike undoes a broadcast: it sums x over the axes on which like, of the same rank, has size 1.
func sumLike(x, like *value) *value {
	axes := list.Filter(allAxes(x), func(axis int) bool { return like.Shape[axis] != x.Shape[axis] })
	if len(axes) > 0 {
		x = unsqueeze(reduce(mesh.Sum, x, axes), axes)
	}
	return cast(x, like.DType)
}

// logitGradients returns the gradients of what goes into the softmax, given that of the attended values.
func (t attentionTerms) logitGradients(dy *value) (dScores, dSinks *value) {
	axes := []int{keyAxis}
	dWeights := wideProduct(grouped(dy, t.k), queryLabels, t.v, keyLabels, scoreLabels)
	expected := reduce(mesh.Sum, mul(dWeights, t.weights), axes)
	if t.sinkWeights != nil {
		dSinks = neg(mul(t.sinkWeights, expected))
	}
	return mul(t.weights, sub(dWeights, broadcastBack(expected, t.weights, axes))), dSinks
}

// AttentionGrad maps q, k, v, both results of an [Attention], the gradient of the first, and its extras, to the
// gradients of q, k and v. With Sinks, a fourth result is each query's term of the gradient of its head's sink.
type AttentionGrad Attention

func (o AttentionGrad) Name() string { return Attention(o).Name() + "_grad" }

func (o AttentionGrad) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return likeGradients(o, args), nil
}

func (AttentionGrad) BatchNode(batch graph.Batch, n *graph.Node, args []*value) []*value {
	return batchAlongFirstAxis(batch, n, args)
}

// likeGradients picks, from something for each argument, that of the argument which each result is shaped like.
func likeGradients[T any](o AttentionGrad, args []T) []T {
	const q, k, v, logSums = 0, 1, 2, 4
	if o.Sinks {
		return list.Pick(args, []int{q, k, v, logSums})
	}
	return list.Pick(args, []int{q, k, v})
}

// Decompose ignores the results of the forward pass, so that it can be differentiated again.
func (o AttentionGrad) Decompose(_ *graph.Builder, args []*value) []*value {
	q, dy, t := args[0], args[5], Attention(o).terms(args[:3], args[6:])
	dScores, dSinks := t.logitGradients(dy)
	if t.squashed != nil {
		dScores = mul(dScores, sub(1, mul(t.squashed, t.squashed)))
	}
	dScores = mul(dScores, o.Scale)
	gradients := []*value{
		cast(reshape(wideProduct(dScores, scoreLabels, t.k, keyLabels, queryLabels), q.Shape), q.DType),
		cast(wideProduct(dScores, scoreLabels, grouped(q, t.k), queryLabels, keyLabels), q.DType),
		cast(wideProduct(t.weights, scoreLabels, grouped(dy, t.k), queryLabels, keyLabels), q.DType),
	}
	if o.Sinks {
		gradients = append(gradients, reshape(dSinks, q.Shape[:3]))
	}
	return gradients
}

func (o AttentionGrad) Rule(args []tensor.Type) graph.Rule {
	r := Attention(o).Rule(slices.Concat(args[:3], args[6:]))
	r.Args = slices.Concat(r.Args[:3], r.Results, r.Results[:1], r.Args[3:])
	r.Results = likeGradients(o, r.Args)
	return r
}

func (o AttentionGrad) Local(args, results []mesh.Box) graph.Op {
	return AttentionGrad(Attention(o).Local(args, results).(Attention))
}

// Cost counts the four products of the gradient, and not the scores that a kernel computes again.
func (o AttentionGrad) Cost(args, results []tensor.Type) hardware.Cost {
	cost := Attention(o).Cost(args, results)
	cost.Flops *= 2
	cost.Scores.Backward = true
	return cost
}
