package cpu

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/gemm"
	"github.com/tlua/tlua/devices/cpu/internal/gemm64"
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/op"
	"github.com/tlua/tlua/runtime/tensor"
)

func lowerDot(c *compiler, n *graph.Node, args []*value) []*value {
	o := n.Op.(op.Dot)
	var result *value
	switch {
	case !args[0].DType.IsFloat():
		result = wideDot(c, n, args, tensor.I64, kernel.DotsInt64)
	case args[0].DType == tensor.F64 || o.DType == tensor.F64:
		result = wideDot(c, n, args, tensor.F64, kernel.DotsFloat64)
	case len(o.Contract[0]) == 0:
		result = c.outer(o, n.Results[0].Shape, c.cast(args[0], tensor.F32), c.cast(args[1], tensor.F32))
	default:
		result = c.dot(n, c.cast(args[0], tensor.F32), c.cast(args[1], tensor.F32))
	}
	return []*value{c.cast(result, o.DType)}
}

// outer computes a product that sums nothing as the elementwise op that it is.
func (c *compiler) outer(o op.Dot, shape tensor.Shape, factors ...*value) *value {
	next := len(o.Batch[0])
	for side, x := range factors {
		x, free := c.stored(x), o.Free(side, x.Rank())
		axes := slices.Concat(list.Range(0, len(o.Batch[side])), list.Range(next, next+len(free)))
		factors[side] = x.viewed(shape, x.Permute(slices.Concat(o.Batch[side], free)).Spread(axes, len(shape)))
		next += len(free)
	}
	return c.elementwise(op.Pointwise("mul"), tensor.Type{DType: tensor.F32, Shape: shape}, factors...)
}

func (c *compiler) dot(n *graph.Node, x, y *value) *value {
	o, shape := n.Op.(op.Dot), n.Results[0].Shape
	free := [2][]int{o.Free(0, x.Rank()), o.Free(1, y.Rank())}
	a, b := c.matrices(x, o.Batch[0], free[0], o.Contract[0]), c.matrices(y, o.Batch[1], o.Contract[1], free[1])

	axes, firstCol := list.Range(0, len(shape)), len(shape)-len(free[1])
	batch, rows, cols := axes[:len(o.Batch[0])], axes[len(o.Batch[0]):firstCol], axes[firstCol:]
	result := c.result(tensor.F32, shape, c.orders[n.Results[0]])
	out, ok := asMatrices(result, batch, rows, cols)
	if !ok {
		result.View = layout(shape, nil)
		out, _ = asMatrices(result, batch, rows, cols)
	}
	if out.colStride != 1 {
		out, a, b = out.transposed(), b.transposed(), a.transposed()
	}
	count, p := shape[:len(batch)].Size(), &product{value: result}
	c.emit(step{reads: slots(a.value, b.value), writes: slots(result), run: func(env device.Env, f frame) error {
		switch {
		case p.adds:
			gemm.MultiplyAdd(env, out.at(f, 0), a.at(f, 0), b.at(f, 0), a.rows, a.cols, b.cols)
		case count == 1:
			gemm.Multiply(env, out.at(f, 0), a.at(f, 0), b.at(f, 0), a.rows, a.cols, b.cols)
		default:
			at := func(i int) (_, _, _ gemm.Matrix) { return out.at(f, i), a.at(f, i), b.at(f, i) }
			gemm.Batch(env, count, at, a.rows, a.cols, b.cols)
		}
		return nil
	}})
	if p.step = len(c.steps) - 1; count == 1 && o.DType == tensor.F32 {
		c.noteProduct(n.Results[0], p)
	}
	return result
}

// A product is the float32 result of one matrix multiplication, or of a sum that ends in one.
type product struct {
	*value
	step int
	adds bool // the step adds to its result, which an earlier product has left there
}

func (c *compiler) noteProduct(v *graph.Value, p *product) {
	if c.uses[v] == 1 {
		c.products[v] = p
	}
}

// sumOfProducts makes the later of two products add to the earlier, if the node is their sum and
// their only reader. The gradient of any value that feeds several products is such a sum.
func (c *compiler) sumOfProducts(n *graph.Node) *value {
	first, second := c.products[n.Args[0]], c.products[n.Args[len(n.Args)-1]]
	if n.Op != op.Pointwise("add") || first == nil || second == nil {
		return nil
	}
	if first.step > second.step {
		first, second = second, first
	}
	if second.adds || !slices.Equal(first.Strides, second.Strides) {
		return nil
	}
	s := &c.steps[second.step]
	s.reads, s.writes = append(s.reads, first.Slot), nil
	second.Slot, second.adds = first.Slot, true
	c.noteProduct(n.Results[0], second)
	return second.value
}

// wideDot computes in d, which T stores.
func wideDot[T int64 | float64](c *compiler, n *graph.Node, args []*value, d tensor.DType, dots func(*kernel.Block[T])) *value {
	o := n.Op.(op.Dot)
	rowsOf := func(side int) (*value, int) {
		x, free := c.stored(c.cast(args[side], d)), o.Free(side, args[side].Rank())
		return c.dense(x.permuted(slices.Concat(o.Batch[side], free, o.Contract[side]))), list.Pick(x.Shape, free).Size()
	}
	a, rows := rowsOf(0)
	b, cols := rowsOf(1)
	out := c.result(d, n.Results[0].Shape, nil)
	multiplication := gemm64.Product[T]{Count: out.Shape[:len(o.Batch[0])].Size(), M: rows, K: list.Pick(args[0].Shape, o.Contract[0]).Size(), N: cols, Dots: dots}
	c.emit(step{reads: slots(a, b), writes: slots(out), run: func(env device.Env, f frame) error {
		multiplication.Run(env, data[T](f, out.Operand), data[T](f, a.Operand), data[T](f, b.Operand))
		return nil
	}})
	return out
}
