package cpu

import (
	"context"
	"slices"
	"strings"

	"github.com/tlua/tlua/devices/cpu/internal/fused"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

const featureAxis = 3

// heads returns v in float32, as a view whose features are contiguous.
func (c *compiler) heads(v *value) *value {
	v = c.stored(c.cast(v, tensor.F32))
	if v.Strides[featureAxis] == 1 {
		return v
	}
	return c.copied(v)
}

// newHeads is a result that is stored as its next transpose wants, if that keeps features together.
func (c *compiler) newHeads(v *graph.Value) *value {
	order := c.orders[v]
	if order != nil && order[featureAxis] != featureAxis {
		order = nil
	}
	return c.result(tensor.F32, v.Shape, order)
}

func (f frame) heads(v *value) fused.Heads {
	return fused.Heads{Data: f.floats(v), BatchStride: v.Strides[0], HeadStride: v.Strides[1], SeqStride: v.Strides[2]}
}

// attentionInputs are what both passes of attention read.
type attentionInputs struct {
	op      op.Attention
	q, k, v *value
	masks   []*value // at most one
}

func (c *compiler) attentionInputs(o op.Attention, qkv, masks []*value) attentionInputs {
	return attentionInputs{o, c.heads(qkv[0]), c.heads(qkv[1]), c.heads(qkv[2]), list.Map(masks, c.stored)}
}

func (in *attentionInputs) slots() []int {
	return append(slots(in.q, in.k, in.v), slots(in.masks...)...)
}

func (in *attentionInputs) kernel(f frame) fused.Attention {
	q, k, v := in.q.Shape, in.k.Shape, in.v.Shape
	attention := fused.Attention{
		Batch: q[0], Heads: q[1], KVHeads: k[1],
		Queries: q[2], Keys: k[2],
		Dim: q[3], ValueDim: v[3],
		Scale: float32(in.op.Scale), Causal: in.op.Causal, Diagonal: in.op.Diagonal,
	}
	for _, mask := range in.masks {
		attention.Mask.Data = elements[bool](f, mask)
		for axis, size := range mask.Shape {
			if size > 1 {
				attention.Mask.Strides[axis] = mask.Strides[axis]
			}
		}
	}
	return attention
}

func lowerAttention(c *compiler, n *graph.Node, args []*value) []*value {
	in := c.attentionInputs(n.Op.(op.Attention), args[:3], args[3:])
	out := c.newHeads(n.Results[0])
	return c.narrowed(n, out, c.attend(in, out))
}

// attend fills out, and returns the logsumexp of each row of scores.
func (c *compiler) attend(in attentionInputs, out *value) *value {
	logSums := c.result(tensor.F32, in.q.Shape[:featureAxis], nil)
	c.emit(&attentionStep{in, out, logSums})
	return logSums
}

type attentionStep struct {
	attentionInputs
	out, logSums *value
}

func (s *attentionStep) buffers() bufferUse {
	return bufferUse{reads: s.slots(), writes: slots(s.out, s.logSums)}
}

func (s *attentionStep) run(_ context.Context, env device.Env, f frame) error {
	s.kernel(f).Forward(env, f.heads(s.out), f.floats(s.logSums), f.heads(s.q), f.heads(s.k), f.heads(s.v))
	return nil
}

func lowerAttentionGrad(c *compiler, n *graph.Node, args []*value) []*value {
	in := c.attentionInputs(op.Attention(n.Op.(op.AttentionGrad)), args[:3], args[6:])
	out, logSums, dout := args[3], args[4], c.heads(args[5])
	if out.DType != tensor.F32 { // The kernel subtracts a term made of out, which would magnify its rounding.
		out = c.result(tensor.F32, out.Shape, nil)
		logSums = c.attend(in, out)
	}
	s := &attentionGradStep{attentionInputs: in, out: c.heads(out), logSums: c.dense(logSums), dout: dout}
	s.dq, s.dk, s.dv = c.newHeads(n.Results[0]), c.newHeads(n.Results[1]), c.newHeads(n.Results[2])
	c.emit(s)
	return c.narrowed(n, s.dq, s.dk, s.dv)
}

type attentionGradStep struct {
	attentionInputs
	out, logSums, dout *value
	dq, dk, dv         *value
}

func (s *attentionGradStep) buffers() bufferUse {
	return bufferUse{
		reads:  slices.Concat(s.slots(), slots(s.out, s.logSums, s.dout)),
		writes: slots(s.dq, s.dk, s.dv),
	}
}

func (s *attentionGradStep) run(_ context.Context, env device.Env, f frame) error {
	s.kernel(f).Backward(env, f.heads(s.dq), f.heads(s.dk), f.heads(s.dv),
		f.heads(s.q), f.heads(s.k), f.heads(s.v), f.heads(s.out), f.heads(s.dout), f.floats(s.logSums))
	return nil
}

func isPlainAttention(n *graph.Node) bool {
	return fitsF32(n) && !strings.HasPrefix(n.Op.Name(), "general")
}
