package read

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
)

// cuDNN's attention is our own. Where it has a setting that ours lacks, ours stands in for its cost.
func cudnnCalls() lowerings {
	table := lowerings{"CustomSPMDPartitioning": {variadic, 0, wrappedCudnn}}
	for _, kind := range []string{"Softmax", "SoftmaxDropout", "ScaleBiasSoftmax", "ScaleBiasSoftmaxDropout"} {
		table["__cudnn$fmha"+kind] = lowering{variadic, 0, cudnnForward}
		table["__cudnn$fmha"+kind+"Backward"] = lowering{variadic, 0, cudnnBackward}
	}
	return table
}

// cudnnAttention is a call of it, forward or backward.
type cudnnAttention struct {
	statement
	attention op.Attention
	// headsFirst says that the operands are [batch, heads, sequence, depth], and not [batch, sequence, heads, depth].
	headsFirst bool
	// standIn is zero where our attention gives the same values.
	standIn op.StandIn
}

// cudnn reads the settings of a call.
func (s statement) cudnn() cudnnAttention {
	type product struct {
		Batch []string `json:"lhs_batch_dimensions"`
	}
	var config struct {
		Settings struct {
			Scale    float64 `json:"fmha_scale"`
			Mask     string  `json:"mask_type"`
			Window   int     `json:"sliding_window_length"`
			Dropout  float64 `json:"dropout_rate"`
			Segments int     `json:"max_seg_per_batch"`
			// The first factors of these two are q and the gradient of the result.
			Forward  product `json:"bmm1_dot_dimension_numbers"`
			Backward product `json:"bmm2_grad_gemm2_dot_dimension_numbers"`
		} `json:"cudnn_fmha_backend_config"`
	}
	s.decode("backend_config", &config)
	given := config.Settings
	c := cudnnAttention{statement: s}
	c.headsFirst = slices.Equal(append(given.Forward.Batch, given.Backward.Batch...), []string{"0", "1"})
	c.attention = op.Attention{
		Scale:  given.Scale,
		Causal: strings.HasSuffix(given.Mask, "CAUSAL"),
		Window: min(max(given.Window, 0), maxSetting),
		Bias:   strings.Contains(s.text("call_target_name"), "Bias"),
	}
	switch {
	case given.Dropout > 0:
		c.standIn.Problem = "its dropout draws from cuDNN's own generator"
	case given.Mask != "CAUSAL" && given.Mask != "NO_MASK":
		c.standIn.Problem = fmt.Sprintf("it has the mask %.40q", given.Mask)
	case given.Segments > 1:
		c.standIn.Problem = "it packs several sequences into a row"
	case given.Window > 0 && !c.attention.Causal:
		c.standIn.Problem = "its window has only one side"
	}
	return c
}

func cudnnForward(s statement) []*value {
	c := s.cudnn()
	return c.withWorkspace(c.forward(c.bias(3)))
}

func cudnnBackward(s statement) []*value {
	const logSums, gradient, biasOrResult = 3, 4, 5
	c := s.cudnn()
	bias := c.bias(biasOrResult)
	result := c.operand(biasOrResult + len(bias))
	return c.withWorkspace(c.backward(bias, result, c.operand(logSums), c.operand(gradient)))
}

// wrappedCudnn is the call as JAX writes it for several devices outside a shard_map. The kernel and its settings stay
// in Python until XLA partitions it, so only its operands give it away: q, k, v, the bias, and six for lengths and
// pages, which are empty if unused. Backward, the logsumexps, the result and its gradient follow.
func wrappedCudnn(s statement) []*value {
	const bias, forwardOperands, backwardOperands = 3, 10, 13
	isBackward := len(s.args) == backwardOperands
	isFactor := func(x *value) bool { return x.Rank() == 4 && x.DType.IsFloat() && x.DType.Size() == 2 }
	if len(s.args) != forwardOperands && !isBackward || len(list.Filter(s.args[:3], isFactor)) < 3 {
		s.Fail("its code stays in Python, under custom_partitioning; call the kernel inside a shard_map instead")
	}
	s.ignore("backend_config") // It is the address of a Python object.
	s.Origin.Op = "cudnn_attention"
	c := cudnnAttention{statement: s, attention: op.Attention{Scale: 1, Bias: s.args[bias].Shape.Size() > 0}}
	c.standIn = op.StandIn{
		Problem: "the module lacks its scale and its mask",
		Assumes: fmt.Sprintf(unknownMask, "cuDNN's attention outside a shard_map"),
	}
	q, k := s.args[0].Shape, s.args[1].Shape
	switch {
	case isBackward:
		c.headsFirst = slices.Equal(s.args[forwardOperands].Shape, q[:3])
	case len(s.declared) > 1:
		c.headsFirst = slices.Equal(s.declared[1].Shape, q[:3])
	default: // There are more keys than heads.
		c.headsFirst = k[1] < k[2]
	}
	if !isBackward {
		results := c.forward(c.bias(bias))
		results[0] = c.reorder(results[0])
		return results[:min(len(s.declared), len(results))]
	}
	logSums, result, gradient := s.args[forwardOperands], s.args[forwardOperands+1], s.args[forwardOperands+2]
	gradients := c.backward(c.bias(bias), result, logSums, gradient)
	copy(gradients, list.Map(gradients[:3], c.reorder))
	return gradients[:min(len(s.declared), len(gradients))]
}

func (c cudnnAttention) operand(i int) *value {
	c.require(i < len(c.args), "it needs more than %d operands", len(c.args))
	return c.args[i]
}

// reorder goes between the call's order of axes and ours.
func (c cudnnAttention) reorder(x *value) *value {
	c.require(x.Rank() == 4, "its operands must have four axes, got %v", x.Type)
	if c.headsFirst {
		return x
	}
	return c.transpose(x, []int{0, 2, 1, 3})
}

// bias returns that operand, or none if the call has no bias.
func (c cudnnAttention) bias(i int) []*value {
	if !c.attention.Bias {
		return nil
	}
	return []*value{c.operand(i)}
}

// factors returns q, k and v in our order, and the bias.
func (c cudnnAttention) factors(bias []*value) []*value {
	q, k, v := c.reorder(c.operand(0)), c.reorder(c.operand(1)), c.reorder(c.operand(2))
	sameFloats := q.DType.IsFloat() && q.DType == k.DType && q.DType == v.DType
	sameRows := q.Shape[0] == k.Shape[0] && slices.Equal(k.Shape[:3], v.Shape[:3])
	headsDivide := k.Shape[1] > 0 && q.Shape[1]%k.Shape[1] == 0
	c.require(sameFloats && sameRows && headsDivide && q.Shape[3] == k.Shape[3],
		"q, k and v do not fit together, or are paged: %v", graph.Types(c.args[:3]))
	fits := func(size, ofScores int) bool { return size == 1 || size == ofScores }
	for _, x := range bias {
		c.require(slices.EqualFunc(x.Shape, list.With(q.Shape, 3, k.Shape[2]), fits),
			"the bias %v does not broadcast to the scores", x.Type)
	}
	return append([]*value{q, k, v}, bias...)
}

// forward returns the attended values and the logsumexps, with the heads first.
func (c cudnnAttention) forward(bias []*value) []*value {
	results := c.Apply(c.attention, c.factors(bias)...)
	if len(c.declared) > 1 && c.declared[1].Rank() == 3 { // A packed call has them for each sequence.
		results[1] = c.padOrCut(results[1], c.declared[1].Shape)
	}
	return list.Map(results, c.guarded)
}

// backward returns the gradients of q, k, v and the bias, with the heads first.
func (c cudnnAttention) backward(bias []*value, result, logSums, gradient *value) []*value {
	args := c.factors(bias)
	c.require(logSums.Rank() == 3, "the logsumexps must have three axes, got %v", logSums.Type)
	results := []*value{c.reorder(result), c.padOrCut(logSums, args[0].Shape[:3])}
	types, _ := c.attention.Infer(graph.Types(args))
	dy := []*value{c.reorder(gradient)}
	c.require(types[0].Equal(results[0].Type) && types[0].Equal(dy[0].Type) && types[1].Equal(results[1].Type),
		"the results of its forward pass must be %v", types)
	forward := &graph.Node{Op: c.attention, Args: args, Results: results}
	return list.Map(c.attention.Gradient(forward, dy), c.guarded)
}

func (c cudnnAttention) guarded(x *value) *value {
	if c.standIn.Problem == "" {
		return x
	}
	return c.apply(c.standIn, x)
}

// withWorkspace returns those of some results that the call has, and then its last, which is scratch memory.
func (c cudnnAttention) withWorkspace(results []*value) []*value {
	count := len(c.declared) - 1
	c.require(count > 0 && count <= len(results), "it cannot have %d results", len(c.declared))
	return append(results[:count], op.Zeros(c.Builder, c.declared[count]))
}
