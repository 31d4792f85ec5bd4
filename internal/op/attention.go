package op

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func attentions() []Def {
	return []Def{{
		Name:      "attention",
		Signature: "q, k, v, {causal, scale, mask}",
		build:     attend,
		Doc: "softmax(scale * q k') v on [batch, heads, seq, dim]; k and v may have fewer heads. The causal mask is " +
			"aligned at the last position. mask is bool and broadcast, and true attends. A fully masked row gives 0.",
		Samples: samples{
			{floats(2, 3, 5, 2), floats(2, 3, 5, 2), floats(2, 3, 5, 3), options{"causal": true}},
			{floats(1, 4, 2, 3), floats(1, 2, 5, 3), floats(1, 2, 5, 3), options{"causal": true, "scale": 0.7}},
			{floats(2, 2, 4, 2), floats(2, 1, 2, 2), floats(2, 1, 2, 2), options{"mask": bools(2, 1, 4, 2)}},
		},
	}}
}

func attend(c *call) *value {
	args := promoted(c.float("q"), c.float("k"), c.float("v"))
	q, k, v := args[0].Shape, args[1].Shape, args[2].Shape
	switch {
	case len(q) != 4 || len(k) != 4 || len(v) != 4:
		c.Fail("q, k and v must be [batch, heads, seq, dim], got %s", typeList(args))
	case q[0] != k[0] || q[3] != k[3] || !slices.Equal(k[:3], v[:3]):
		c.Fail("q and k must agree in batch and dim, and k and v in all but dim; got %s", typeList(args))
	case q[1] != k[1] && (k[1] == 0 || q[1]%k[1] != 0):
		c.Fail("the heads of q must be a multiple of those of k and v, got %s", typeList(args))
	}
	if c.has("mask") {
		mask, scores := c.tensor("mask"), tensor.Shape{q[0], q[1], q[2], k[2]}
		if mask.DType != tensor.Bool {
			c.wrong("mask", "a bool tensor", mask)
		}
		broadcastTo(mask, scores) // Only to check it: the op takes the small form.
		args = append(args, withRank(mask, 4))
	}
	queries, keys, depth := q[2], k[2], max(q[3], 1)
	attention := Attention{
		Scale:    c.finite("scale", 1/math.Sqrt(float64(depth))),
		Causal:   c.flag("causal"),
		Diagonal: keys - queries,
	}
	return apply(attention, args...)
}

// Attention maps q, k, v and perhaps a mask with four axes to the attended values, and to the
// logsumexp of each row of scores. That second result serves only [AttentionGrad].
type Attention struct {
	Scale float64
	// Causal lets query i see key j only if j <= i + Diagonal.
	Causal   bool
	Diagonal int
}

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

func (Attention) Name() string { return "attention" }

func (Attention) Infer(args []tensor.Type) ([]tensor.Type, error) {
	q := args[0]
	attended := withShape(q, list.With(q.Shape, 3, args[2].Shape[3]))
	logSums := tensor.Type{DType: q.DType.Accumulator(), Shape: q.Shape[:3]}
	return []tensor.Type{attended, logSums}, nil
}

// grouped splits the heads of x among the heads of k: with 2 of those, [b, 8, s, d] becomes [b, 2, 4, s, d].
func grouped(x, k *value) *value {
	heads := k.Shape[1]
	return reshape(x, tensor.Shape{x.Shape[0], heads, x.Shape[1] / max(heads, 1), x.Shape[2], x.Shape[3]})
}

// wideProduct is an einsum of two tensors, in f32 or wider.
func wideProduct(x *value, xLabels []int, y *value, yLabels, labels []int) *value {
	x, y = widened(x), widened(y)
	return contract(term{x, xLabels}, term{y, yLabels}, labels, x.DType).arranged(labels)
}

// weights returns the softmax of the masked scores, and their logsumexp.
func (o Attention) weights(q, k *value, masks []*value) (weights, logSum *value) {
	b, axes := q.Builder(), []int{keyAxis}
	scores := mul(wideProduct(grouped(q, k), queryLabels, k, keyLabels, scoreLabels), o.Scale)
	shape := list.With(q.Shape, 3, k.Shape[2])
	for _, mask := range masks {
		scores = where(grouped(broadcastTo(mask, shape), k), scores, math.Inf(-1))
	}
	if o.Causal {
		ahead := sub(indicesAlong(b, shape[2:], 1), indicesAlong(b, shape[2:], 0))
		scores = where(pointwise("le", ahead, o.Diagonal), scores, math.Inf(-1))
	}
	peak := finitePeak(scores, axes)
	terms := exp(sub(scores, broadcastBack(peak, scores, axes)))
	total := reduce(mesh.Sum, terms, axes)
	divisor := where(pointwise("eq", total, 0), 1, total) // A row that is all masked gets weights of 0.
	return div(terms, broadcastBack(divisor, scores, axes)), add(log(total), peak)
}

func (o Attention) Decompose(_ *graph.Builder, args []*value) []*value {
	q, v := args[0], args[2]
	weights, logSum := o.weights(q, args[1], args[3:])
	out := reshape(wideProduct(weights, scoreLabels, v, keyLabels, queryLabels), list.With(q.Shape, 3, v.Shape[3]))
	return []*value{cast(out, q.DType), reshape(logSum, q.Shape[:3])}
}

func (o Attention) Gradient(n *graph.Node, dy []*value) []*value {
	if dy[0] == nil {
		return nil
	}
	return dy[0].Builder().Apply(AttentionGrad(o), slices.Concat(n.Args[:3], n.Results, dy[:1], n.Args[3:])...)
}

// Rule marks the heads and queries as reduced for the sake of [AttentionGrad], whose results for
// k and v can lack them.
func (Attention) Rule(args []tensor.Type) graph.Rule {
	const batch, head, query, whole = 0, 1, 2, graph.Whole
	r := graph.Rule{Factors: []graph.Factor{batch: {}, head: {Kind: graph.Reduced}, query: {Kind: graph.Reduced}}}
	q, kv := []int{batch, head, query, whole}, []int{batch, head, whole, whole}
	queryHeads, kvHeads := args[0].Shape[1], args[1].Shape[1]
	switch kvHeads {
	case queryHeads:
	case 1: // Multi-query attention: every device needs the one head.
		kv[1] = whole
	default: // Grouped-query attention: a group stays on the device of its kv head.
		r.Factors[head].Divides = kvHeads
	}
	r.Args, r.Results = [][]int{q, kv, kv}, [][]int{q, q[:3]}
	for _, mask := range args[3:] {
		axes := slices.Clone(q)
		for axis := range 3 {
			if mask.Shape[axis] == 1 {
				axes[axis] = whole
			}
		}
		r.Args = append(r.Args, axes)
	}
	return r
}

// Local moves the diagonal of the causal mask to where the device's queries start.
func (o Attention) Local(args, _ []mesh.Box) graph.Op {
	o.Diagonal += args[0].Start[2]
	return o
}

func (o Attention) Cost(args, _ []tensor.Type) hardware.Cost {
	q, keys := args[0].Shape, float64(args[1].Shape[2])
	if o.Causal { // The mean over the queries.
		keys = min(max(float64(o.Diagonal)+float64(q[2]+1)/2, 0), keys)
	}
	scores := float64(q[:3].Size()) * keys
	depths := float64(q[3] + args[2].Shape[3]) // Of q·kᵀ, and of the product with v.
	return hardware.Cost{Class: hardware.Attention, Flops: 2 * scores * depths}
}
