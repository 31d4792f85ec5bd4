package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/fused"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

const featureAxis = 3

// fewQueries is how many queries read each key so few times that it is best widened anew for each reading.
const fewQueries = 64

// heads returns v in float32, as a view whose features are contiguous.
func (c *compiler) heads(v *value) *value { return c.contiguousFeatures(c.cast(v, tensor.F32)) }

// cachedHeads is heads for keys or values that may be mostly unread. It leaves a 16-bit float as it is.
func (c *compiler) cachedHeads(v *value) *value {
	return c.contiguousFeatures(c.gemmOperand(v, tensor.F32))
}

func (c *compiler) contiguousFeatures(v *value) *value {
	if c.stored(v).Strides[featureAxis] == 1 {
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
	h := fused.Heads{BatchStride: v.Strides[0], HeadStride: v.Strides[1], SeqStride: v.Strides[2]}
	if v.DType == tensor.F32 {
		h.Data = f.floats(v)
	} else {
		h.Halves, h.Half = elements[uint16](f, v), halfOf(v.DType)
	}
	return h
}

// grid returns an optional argument of attention, which may be nil.
func grid[T tensor.Element](f frame, v *value) (g fused.Grid[T]) {
	if v == nil {
		return g
	}
	g.Data = elements[T](f, v)
	for axis, size := range v.Shape {
		if size > 1 {
			g.Strides[axis] = v.Strides[axis]
		}
	}
	return g
}

// attentionInputs are what both passes of attention read.
type attentionInputs struct {
	op      op.Attention
	q, k, v *value
	extras  op.AttentionExtras[value]
}

func (c *compiler) attentionInputs(o op.Attention, qkv, optional []*value) attentionInputs {
	keysOrValues := c.heads
	if o.Lengths || qkv[0].Shape[2] <= fewQueries {
		keysOrValues = c.cachedHeads
	}
	in := attentionInputs{op: o, q: c.heads(qkv[0]), k: keysOrValues(qkv[1]), v: keysOrValues(qkv[2])}
	storedAs := func(d tensor.DType, v *value) *value {
		if v == nil {
			return nil
		}
		return c.stored(c.cast(v, d))
	}
	extras := op.ExtrasOf(o, optional)
	in.extras = op.AttentionExtras[value]{
		Bias: storedAs(tensor.F32, extras.Bias), Sinks: storedAs(tensor.F32, extras.Sinks),
		Lengths: storedAs(tensor.I64, extras.Lengths), Mask: storedAs(tensor.Bool, extras.Mask),
	}
	return in
}

func (in *attentionInputs) slots() []int {
	read := []*value{in.q, in.k, in.v, in.extras.Bias, in.extras.Sinks, in.extras.Lengths, in.extras.Mask}
	return slots(slices.DeleteFunc(read, func(v *value) bool { return v == nil })...)
}

func (in *attentionInputs) kernel(f frame) fused.Attention {
	q, k, v, o := in.q.Shape, in.k.Shape, in.v.Shape, &in.op
	return fused.Attention{
		Batch: q[0], Heads: q[1], KVHeads: k[1],
		Queries: q[2], Keys: k[2],
		Dim: q[3], ValueDim: v[3],
		Scale: float32(o.Scale), SoftCap: float32(o.SoftCap),
		Diagonal: o.Diagonal, Causal: o.Causal, Window: o.Window, Chunk: o.Chunk,
		Bias: grid[float32](f, in.extras.Bias), Sinks: grid[float32](f, in.extras.Sinks),
		Lengths: grid[int64](f, in.extras.Lengths), Mask: grid[bool](f, in.extras.Mask),
	}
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
	s.gradients = []*value{c.newHeads(n.Results[0]), c.newHeads(n.Results[1]), c.newHeads(n.Results[2])}
	if in.op.Sinks {
		s.gradients = append(s.gradients, c.result(tensor.F32, logSums.Shape, nil))
	}
	c.emit(s)
	return c.narrowed(n, slices.Clone(s.gradients)...)
}

type attentionGradStep struct {
	attentionInputs
	out, logSums, dout *value
	// gradients are those of q, k, v and perhaps the sinks.
	gradients []*value
}

func (s *attentionGradStep) buffers() bufferUse {
	return bufferUse{reads: slices.Concat(s.slots(), slots(s.out, s.logSums, s.dout)), writes: slots(s.gradients...)}
}

func (s *attentionGradStep) run(_ context.Context, env device.Env, f frame) error {
	attention, out, dout, logSums := s.kernel(f), f.heads(s.out), f.heads(s.dout), f.floats(s.logSums)
	dq, dk, dv := f.heads(s.gradients[0]), f.heads(s.gradients[1]), f.heads(s.gradients[2])
	attention.Backward(env, dq, dk, dv, f.heads(s.q), f.heads(s.k), f.heads(s.v), out, dout, logSums)
	if s.op.Sinks {
		attention.SinkGradients(env, f.floats(s.gradients[3]), out, dout, logSums)
	}
	return nil
}
