package op

import (
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The axes of attention, as labels of an einsum. Query heads are split into kv heads and groups.
const (
	batchAxis = iota
	headAxis
	groupAxis
	queryAxis
	keyAxis
	depthAxis
)

var (
	queryLabels = []int{batchAxis, headAxis, groupAxis, queryAxis, depthAxis}
	keyLabels   = []int{batchAxis, headAxis, keyAxis, depthAxis}
	scoreLabels = []int{batchAxis, headAxis, groupAxis, queryAxis, keyAxis}
)

func (o Attention) Decompose(_ *graph.Builder, args []*value) []*value {
	q, t := args[0], o.terms(args[:3], args[3:])
	attended := wideProduct(t.weights, scoreLabels, t.v, keyLabels, queryLabels)
	out := reshape(attended, list.With(q.Shape, 3, t.v.Shape[3]))
	return []*value{cast(out, q.DType), reshape(t.logSum, q.Shape[:3])}
}

// attentionTerms are what the formula of attention shares with that of its gradient. Query heads are grouped.
type attentionTerms struct {
	// k and v have zeros at the keys that no query sees.
	k, v *value
	// squashed is the tanh of a soft cap, or nil.
	squashed *value
	// weights is the softmax of the scores. The sink, if there is one, has the rest of each row's weight.
	weights, sinkWeights, logSum *value
}

func (o Attention) terms(qkv, optional []*value) attentionTerms {
	q, k, v, extras := qkv[0], qkv[1], qkv[2], ExtrasOf(o, optional)
	shape := list.With(q.Shape, 3, k.Shape[2])
	t := attentionTerms{k: k, v: v}
	visible := o.visible(q.Builder(), shape, extras)
	mayHideWholeKeys := extras.Mask != nil || o.Lengths || o.Window > 0 || o.Chunk > 0
	if mayHideWholeKeys { // A weight of 0 would not cancel a NaN that they hold.
		seen := seenKeys(visible, k)
		t.k, t.v = where(seen, k, 0), where(seen, v, 0)
	}

	scores := mul(wideProduct(grouped(q, k), queryLabels, t.k, keyLabels, scoreLabels), o.Scale)
	if o.SoftCap > 0 {
		t.squashed = pointwise("tanh", div(scores, o.SoftCap))
		scores = mul(t.squashed, o.SoftCap)
	}
	if o.Bias {
		scores = add(scores, grouped(broadcastTo(cast(extras.Bias, scores.DType), shape), k))
	}
	switch {
	case visible == nil:
	case visible.Rank() == 2: // It is the same for all heads, however they are grouped.
		scores = where(visible, scores, math.Inf(-1))
	default:
		scores = where(grouped(broadcastTo(visible, shape), k), scores, math.Inf(-1))
	}

	var sinks *value
	if o.Sinks {
		perQuery := broadcastTo(cast(extras.Sinks, scores.DType), list.With(shape, 3, 1))
		sinks = squeeze(grouped(perQuery, k), []int{keyAxis})
	}
	t.weights, t.sinkWeights, t.logSum = softmaxWithSinks(scores, sinks)
	return t
}

// visible says which keys each query sees, in a shape that broadcasts to the scores. It is nil if all see all.
func (o Attention) visible(b *graph.Builder, scores tensor.Shape, extras AttentionExtras[value]) (visible *value) {
	require := func(condition *value) {
		if visible != nil {
			condition = and(visible, condition)
		}
		visible = condition
	}
	if extras.Mask != nil {
		require(extras.Mask)
	}
	// A query's position is its index, plus the diagonal.
	query, key := indicesAlong(b, scores[2:], 0), indicesAlong(b, scores[2:], 1)
	if o.Lengths {
		require(pointwise("lt", indicesAlong(b, scores[3:], 0), extras.Lengths))
		query = add(query, sub(extras.Lengths, scores[3]))
	}
	ahead := sub(key, query)
	if o.Causal {
		require(pointwise("le", ahead, o.Diagonal))
	}
	if o.Window > 0 {
		require(pointwise("gt", ahead, o.Diagonal-o.Window))
		require(pointwise("lt", ahead, o.Diagonal+o.Window))
	}
	if o.Chunk > 0 {
		chunkOf := func(position *value) *value { return pointwise("floor_div", position, o.Chunk) }
		require(pointwise("eq", chunkOf(key), chunkOf(add(query, o.Diagonal))))
	}
	return visible
}

// seenKeys says which keys are visible to any query, in a shape that broadcasts to k.
func seenKeys(visible, k *value) *value {
	visible = withRank(visible, 4)
	if visible.Shape[1] == 1 {
		return unsqueeze(reduce(mesh.Max, visible, []int{2}), []int{3})
	}
	return unsqueeze(reduce(mesh.Max, grouped(visible, k), []int{groupAxis, queryAxis}), []int{3})
}

// softmaxWithSinks is a softmax over the keys, with one more logit in each row unless sinks is nil.
func softmaxWithSinks(scores, sinks *value) (weights, sinkWeights, logSum *value) {
	axes := []int{keyAxis}
	peak := reduce(mesh.Max, scores, axes)
	if sinks != nil {
		peak = pointwise("maximum", peak, sinks)
	}
	peak = stopGradientOf(peak)
	peak = where(pointwise("isfinite", peak), peak, 0)

	terms := exp(sub(scores, broadcastBack(peak, scores, axes)))
	total := reduce(mesh.Sum, terms, axes)
	var sinkTerms *value
	if sinks != nil {
		sinkTerms = exp(sub(sinks, peak))
		total = add(total, sinkTerms)
	}
	divisor := where(pointwise("eq", total, 0), 1, total) // A row that is all masked gets weights of 0.
	if sinks != nil {
		sinkWeights = div(sinkTerms, divisor)
	}
	return div(terms, broadcastBack(divisor, scores, axes)), sinkWeights, add(log(total), peak)
}

// grouped splits the heads of x among the heads of k: with 2 of those, [b, 8, s, d] becomes [b, 2, 4, s, d].
func grouped(x, k *value) *value {
	heads := k.Shape[1]
	return reshape(x, tensor.Shape{x.Shape[0], heads, x.Shape[1] / max(heads, 1), x.Shape[2], x.Shape[3]})
}

// wideProduct is an einsum of two tensors, in f32 or wider.
func wideProduct(x *value, xLabels []int, y *value, yLabels, labels []int) *value {
	x, y = widened(x), widened(y)
	return contract(term{x, xLabels}, term{y, yLabels}, labels, x.DType, Rounding{}).arranged(labels)
}
