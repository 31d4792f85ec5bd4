package cpu

import (
	"github.com/tlua/tlua/devices/cpu/internal/fused"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// The composites of this file work on each row of their first argument, in float32.

func (c *compiler) denseF32(v *value) *value { return c.dense(c.cast(v, tensor.F32)) }

// narrowed returns the float32 results of a node in their own dtypes.
func (c *compiler) narrowed(n *graph.Node, results ...*value) []*value {
	for i, v := range results {
		results[i] = c.cast(v, n.Results[i].DType)
	}
	return results
}

func rowsOf(x *value) (rows, length int) {
	last := x.Rank() - 1
	return x.Shape[:last].Size(), x.Shape[last]
}

func isAlongRows(n *graph.Node) bool {
	return fitsF32(n) && n.Op.(op.Softmax).Axis == n.Args[0].Rank()-1
}

func lowerSoftmax(c *compiler, n *graph.Node, args []*value) []*value {
	x, log := c.denseF32(args[0]), n.Op.(op.Softmax).Log
	y := c.result(tensor.F32, x.Shape, nil)
	rows, length := rowsOf(x)
	c.emit(step{reads: slots(x), writes: slots(y), overwrites: [][]int{slots(x)}, run: func(env device.Env, f frame) error {
		fused.Softmax(env, floats(f, y.Operand), floats(f, x.Operand), rows, length, log)
		return nil
	}})
	return c.narrowed(n, y)
}

func lowerCrossEntropy(c *compiler, _ *graph.Node, args []*value) []*value {
	logits, labels := c.denseF32(args[0]), c.dense(c.cast(args[1], tensor.I32))
	losses := c.result(tensor.F32, labels.Shape, nil)
	rows, length := rowsOf(logits)
	c.emit(step{reads: slots(logits, labels), writes: slots(losses), run: func(env device.Env, f frame) error {
		fused.CrossEntropy(env, floats(f, losses.Operand), floats(f, logits.Operand), data[int32](f, labels.Operand), rows, length)
		return nil
	}})
	return []*value{losses}
}

func lowerCrossEntropyGrad(c *compiler, n *graph.Node, args []*value) []*value {
	logits, labels, dy := c.denseF32(args[0]), c.dense(c.cast(args[1], tensor.I32)), c.denseF32(args[2])
	dx := c.result(tensor.F32, logits.Shape, nil)
	rows, length := rowsOf(logits)
	c.emit(step{reads: slots(logits, labels, dy), writes: slots(dx), overwrites: [][]int{slots(logits)}, run: func(env device.Env, f frame) error {
		fused.CrossEntropyGrad(env, floats(f, dx.Operand), floats(f, logits.Operand), data[int32](f, labels.Operand), floats(f, dy.Operand), rows, length)
		return nil
	}})
	return c.narrowed(n, dx)
}

func normOf(o op.Norm, x *value) fused.Norm {
	rows, length := rowsOf(x)
	return fused.Norm{Rows: rows, N: length, Eps: float32(o.Eps), Center: o.Center}
}

func lowerNorm(c *compiler, n *graph.Node, args []*value) []*value {
	args = list.Map(args, c.denseF32)
	x, scale := args[0], args[1]
	y, norm := c.result(tensor.F32, x.Shape, nil), normOf(n.Op.(op.Norm), x)
	norm.Streamed = c.streams(n.Results[0])
	c.emit(step{reads: slots(args...), writes: slots(y), overwrites: [][]int{slots(x)}, run: func(env device.Env, f frame) error {
		var bias []float32
		if len(args) > 2 {
			bias = floats(f, args[2].Operand)
		}
		norm.Forward(env, floats(f, y.Operand), floats(f, x.Operand), floats(f, scale.Operand), bias)
		return nil
	}})
	return c.narrowed(n, y)
}

func lowerNormGrad(c *compiler, n *graph.Node, args []*value) []*value {
	x, scale, dy := c.denseF32(args[0]), c.denseF32(args[1]), c.denseF32(args[2])
	dx, dscale := c.result(tensor.F32, x.Shape, nil), c.result(tensor.F32, scale.Shape, nil)
	norm := normOf(op.Norm(n.Op.(op.NormGrad)), x)
	c.emit(step{reads: slots(x, scale, dy), writes: slots(dx, dscale), overwrites: [][]int{slots(dy, x)}, run: func(env device.Env, f frame) error {
		norm.Backward(env, floats(f, dx.Operand), floats(f, dscale.Operand), floats(f, x.Operand), floats(f, scale.Operand), floats(f, dy.Operand))
		return nil
	}})
	return c.narrowed(n, dx, dscale)
}
