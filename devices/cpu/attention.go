package cpu

import (
	"slices"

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
	if v = c.stored(c.cast(v, tensor.F32)); v.Strides[featureAxis] == 1 {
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

func headsOf(f frame, v *value) fused.Heads {
	return fused.Heads{Data: floats(f, v.Operand), BatchStride: v.Strides[0], HeadStride: v.Strides[1], SeqStride: v.Strides[2]}
}

// attentionOf returns the kernel for a frame. There is at most one mask.
func attentionOf(o op.Attention, q, k, v *value, masks []*value) func(frame) fused.Attention {
	return func(f frame) fused.Attention {
		attention := fused.Attention{
			Batch: q.Shape[0], Heads: q.Shape[1], KVHeads: k.Shape[1], Queries: q.Shape[2], Keys: k.Shape[2],
			Dim: q.Shape[3], ValueDim: v.Shape[3], Scale: float32(o.Scale), Causal: o.Causal, Diagonal: o.Diagonal,
		}
		for _, mask := range masks {
			attention.Mask.Data = data[bool](f, mask.Operand)
			for axis, size := range mask.Shape {
				if size > 1 {
					attention.Mask.Strides[axis] = mask.Strides[axis]
				}
			}
		}
		return attention
	}
}

func lowerAttention(c *compiler, n *graph.Node, args []*value) []*value {
	q, k, v, masks := c.heads(args[0]), c.heads(args[1]), c.heads(args[2]), list.Map(args[3:], c.stored)
	out := c.newHeads(n.Results[0])
	return c.narrowed(n, out, c.attend(n.Op.(op.Attention), out, q, k, v, masks))
}

// attend fills out, and returns the logsumexp of each row of scores.
func (c *compiler) attend(o op.Attention, out, q, k, v *value, masks []*value) *value {
	attention, logSums := attentionOf(o, q, k, v, masks), c.result(tensor.F32, q.Shape[:featureAxis], nil)
	c.emit(step{reads: append(slots(q, k, v), slots(masks...)...), writes: slots(out, logSums), run: func(env device.Env, f frame) error {
		attention(f).Forward(env, headsOf(f, out), floats(f, logSums.Operand), headsOf(f, q), headsOf(f, k), headsOf(f, v))
		return nil
	}})
	return logSums
}

func lowerAttentionGrad(c *compiler, n *graph.Node, args []*value) []*value {
	o, out, logSums := op.Attention(n.Op.(op.AttentionGrad)), args[3], args[4]
	q, k, v, dy, masks := c.heads(args[0]), c.heads(args[1]), c.heads(args[2]), c.heads(args[5]), list.Map(args[6:], c.stored)
	if out.DType != tensor.F32 { // The kernel subtracts a term made of out, which would magnify its rounding.
		out = c.result(tensor.F32, out.Shape, nil)
		logSums = c.attend(o, out, q, k, v, masks)
	}
	out, logSums = c.heads(out), c.dense(logSums)
	dq, dk, dv := c.newHeads(n.Results[0]), c.newHeads(n.Results[1]), c.newHeads(n.Results[2])
	attention := attentionOf(o, q, k, v, masks)
	reads := slices.Concat(slots(q, k, v, out, logSums, dy), slots(masks...))
	c.emit(step{reads: reads, writes: slots(dq, dk, dv), run: func(env device.Env, f frame) error {
		attention(f).Backward(env, headsOf(f, dq), headsOf(f, dk), headsOf(f, dv),
			headsOf(f, q), headsOf(f, k), headsOf(f, v), headsOf(f, out), headsOf(f, dy), floats(f, logSums.Operand))
		return nil
	}})
	return c.narrowed(n, dq, dk, dv)
}
