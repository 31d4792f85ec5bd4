package cpu

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/gemm"
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

func lowerDot(c *compiler, n *graph.Node, args []*value) []*value {
	o := n.Op.(op.Dot)
	var result *value
	switch {
	case !args[0].DType.IsFloat():
		result = dot[int64](c, n, args, tensor.I64, nil)
	case args[0].DType == tensor.F64 || o.DType == tensor.F64:
		result = dot[float64](c, n, args, tensor.F64, nil)
	case len(o.Contract[0]) == 0:
		result = c.outer(o, n.Results[0].Shape, c.cast(args[0], tensor.F32), c.cast(args[1], tensor.F32))
	default:
		result = dot(c, n, args, tensor.F32, halfWideners)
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

// wideners holds the dtypes that a product takes as they are, and widens a block at a time.
type wideners[T any] = map[tensor.DType]func(dst []T, x []uint16)

var halfWideners = wideners[float32]{tensor.BF16: kernel.WidenBF16, tensor.F16: kernel.WidenF16}

// dot computes in d, which T stores.
func dot[T kernel.Element](c *compiler, n *graph.Node, args []*value, d tensor.DType, widen wideners[T]) *value {
	operand := func(v *value) *value {
		if widen[v.DType] != nil {
			return v
		}
		return c.cast(v, d)
	}
	x, y := operand(args[0]), operand(args[1])
	o, shape := n.Op.(op.Dot), n.Results[0].Shape
	free := [2][]int{o.Free(0, x.Rank()), o.Free(1, y.Rank())}
	a, b := c.matrices(x, o.Batch[0], free[0], o.Contract[0]), c.matrices(y, o.Batch[1], o.Contract[1], free[1])

	axes, firstCol := list.Range(0, len(shape)), len(shape)-len(free[1])
	batch, rows, cols := axes[:len(o.Batch[0])], axes[len(o.Batch[0]):firstCol], axes[firstCol:]
	result := c.result(d, shape, c.orders[n.Results[0]])
	out, ok := asMatrices(result, batch, rows, cols)
	if !ok {
		result.View = layout(shape, nil)
		out, _ = asMatrices(result, batch, rows, cols)
	}
	if out.colStride != 1 {
		out, a, b = out.transposed(), b.transposed(), a.transposed()
	}
	count, p := shape[:len(batch)].Size(), &product{value: result}
	widenA, widenB := widen[a.DType], widen[b.DType]
	at := func(f frame, i int) (_, _, _ gemm.Matrix[T]) {
		return matrixAt[T](f, &out, i, nil), matrixAt(f, &a, i, widenA), matrixAt(f, &b, i, widenB)
	}
	c.emit(step{reads: slots(a.value, b.value), writes: slots(result), run: func(env device.Env, f frame) error {
		switch sums, left, right := at(f, 0); {
		case p.adds:
			gemm.MultiplyAdd(env, sums, left, right, a.rows, a.cols, b.cols)
		case count == 1:
			gemm.Multiply(env, sums, left, right, a.rows, a.cols, b.cols)
		default:
			gemm.Batch(env, count, func(i int) (_, _, _ gemm.Matrix[T]) { return at(f, i) }, a.rows, a.cols, b.cols)
		}
		return nil
	}})
	if p.step = len(c.steps) - 1; count == 1 && o.DType == d {
		c.noteProduct(n.Results[0], p)
	}
	return result
}

// A product is the result of one matrix multiplication, or of a sum that ends in one.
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
