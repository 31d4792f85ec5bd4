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

// matrices is a view as a batch of matrices.
type matrices struct {
	*value
	batch                []int // its axes
	rows, cols           int
	rowStride, colStride int
}

// asMatrices fails unless one stride walks the rows, one walks the columns, and either is 1.
func asMatrices(v *value, batch, rows, cols []int) (matrices, bool) {
	m := matrices{value: v, batch: batch, rows: list.Pick(v.Shape, rows).Size(), cols: list.Pick(v.Shape, cols).Size()}
	rowStride, rowsFit := v.stride(rows)
	colStride, colsFit := v.stride(cols)
	m.rowStride, m.colStride = rowStride, colStride
	return m, rowsFit && colsFit && (rowStride == 1 || colStride == 1)
}

// matrices copies v if it is no batch of matrices as it lies.
func (c *compiler) matrices(v *value, batch, rows, cols []int) matrices {
	m, ok := asMatrices(c.stored(v), batch, rows, cols)
	if !ok {
		order := slices.Concat(batch, rows, cols)
		m, _ = asMatrices(c.copied(v.permuted(order)).permuted(list.Invert(order)), batch, rows, cols)
	}
	return m
}

func (m matrices) transposed() matrices {
	return matrices{m.value, m.batch, m.cols, m.rows, m.colStride, m.rowStride}
}

// at returns matrix i of the batch.
func (m *matrices) at(f frame, i int) gemm.Matrix {
	start := 0
	for _, axis := range slices.Backward(m.batch) {
		start += i % m.Shape[axis] * m.Strides[axis]
		i /= m.Shape[axis]
	}
	return gemm.Matrix{Data: floats(f, m.Operand)[start:], RowStride: m.rowStride, ColStride: m.colStride}
}

func lowerDot(c *compiler, n *graph.Node, args []*value) []*value {
	o := n.Op.(op.Dot)
	var product *value
	switch {
	case !args[0].DType.IsFloat():
		product = wideDot(c, n, args, tensor.I64, kernel.DotsInt64)
	case args[0].DType == tensor.F64 || o.DType == tensor.F64:
		product = wideDot(c, n, args, tensor.F64, kernel.DotsFloat64)
	case len(o.Contract[0]) == 0:
		product = c.outer(o, n.Results[0].Shape, c.cast(args[0], tensor.F32), c.cast(args[1], tensor.F32))
	default:
		product = c.dot(n, c.cast(args[0], tensor.F32), c.cast(args[1], tensor.F32))
	}
	return []*value{c.cast(product, o.DType)}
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
	count := shape[:len(batch)].Size()
	c.emit(step{reads: slots(a.value, b.value), writes: slots(result), run: func(env device.Env, f frame) error {
		if count == 1 {
			gemm.Multiply(env, out.at(f, 0), a.at(f, 0), b.at(f, 0), a.rows, a.cols, b.cols)
			return nil
		}
		at := func(i int) (_, _, _ gemm.Matrix) { return out.at(f, i), a.at(f, i), b.at(f, i) }
		gemm.Batch(env, count, at, a.rows, a.cols, b.cols)
		return nil
	}})
	return result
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
	product := gemm64.Product[T]{Count: out.Shape[:len(o.Batch[0])].Size(), M: rows, K: list.Pick(args[0].Shape, o.Contract[0]).Size(), N: cols, Dots: dots}
	c.emit(step{reads: slots(a, b), writes: slots(out), run: func(env device.Env, f frame) error {
		product.Run(env, data[T](f, out.Operand), data[T](f, a.Operand), data[T](f, b.Operand))
		return nil
	}})
	return out
}
