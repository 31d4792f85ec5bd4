package cpu

import (
	"context"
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
	o, shape := n.Op.(op.Dot), n.Results[0].Shape
	var result *value
	if len(o.Contract[0]) == 0 && gemmDType(o, args[0].DType) == tensor.F32 {
		result = c.outerProduct(o, shape, c.cast(args[0], tensor.F32), c.cast(args[1], tensor.F32))
	} else {
		result = c.matmul(o, args[0], args[1], matmulResult{shape: shape, order: c.orders[n.Results[0]]})
	}
	return []*value{c.cast(result, o.DType)}
}

// gemmDType is the dtype in which the matrix kernel multiplies and adds, for operands of a dtype.
func gemmDType(o op.Dot, operands tensor.DType) tensor.DType {
	switch {
	case !operands.IsFloat():
		return tensor.I64
	case operands == tensor.F64 || o.DType == tensor.F64:
		return tensor.F64
	}
	return tensor.F32
}

// outerProduct computes a product that sums nothing as the elementwise op that it is.
func (c *compiler) outerProduct(o op.Dot, shape tensor.Shape, factors ...*value) *value {
	next := len(o.Batch[0]) // the result's axis at which the free axes of a factor start
	for side, x := range factors {
		x, free := c.stored(x), o.Free(side, x.Rank())
		axes := slices.Concat(list.Range(0, len(o.Batch[side])), list.Range(next, next+len(free)))
		batchFirst := x.Permute(slices.Concat(o.Batch[side], free))
		factors[side] = x.viewed(shape, batchFirst.Spread(axes, len(shape)))
		next += len(free)
	}
	return c.elementwise(op.Pointwise("mul"), tensor.Type{DType: tensor.F32, Shape: shape}, factors...)
}

// matmulResult says where a matmul puts its result.
type matmulResult struct {
	// addTo, unless nil, is a row-major value that takes it in place.
	addTo *value
	// Otherwise it goes in a new buffer of this shape, with its axes in this order if the kernel can write that.
	shape tensor.Shape
	order []int
}

// matmul returns x·y in the dtype of the matrix kernel.
func (c *compiler) matmul(o op.Dot, x, y *value, to matmulResult) *value {
	d := gemmDType(o, x.DType)
	x, y = c.gemmOperand(x, d), c.gemmOperand(y, d)
	freeOfX, freeOfY := o.Free(0, x.Rank()), o.Free(1, y.Rank())
	s := &matmulStep{
		a:          c.matrices(x, o.Batch[0], freeOfX, o.Contract[0]),
		b:          c.matrices(y, o.Batch[1], o.Contract[1], freeOfY),
		accumulate: to.addTo != nil,
	}

	// The result has the batch axes, then the free axes of x, and then those of y.
	firstRow := len(o.Batch[0])
	firstCol := firstRow + len(freeOfX)
	batch, rows := list.Range(0, firstRow), list.Range(firstRow, firstCol)
	cols := list.Range(firstCol, firstCol+len(freeOfY))

	var result *value
	if s.accumulate {
		result = to.addTo.viewed(to.addTo.Shape, to.addTo.View)
	} else {
		result = c.result(d, to.shape, to.order)
	}
	if _, writable := asMatrices(result, batch, rows, cols); !writable {
		result.View = layout(result.Shape, nil)
	}
	s.out, _ = asMatrices(result, batch, rows, cols)
	if s.out.colStride != 1 { // The kernel writes whole rows, so it computes bᵀ·aᵀ.
		s.out, s.a, s.b = s.out.transposed(), s.b.transposed(), s.a.transposed()
	}
	s.count = result.Shape[:firstRow].Size()
	c.emit(s)
	return result
}

// gemmOperand leaves a 16-bit float as it is, since the kernel widens it a block at a time.
func (c *compiler) gemmOperand(v *value, d tensor.DType) *value {
	if d == tensor.F32 && halfOf(v.DType) != 0 {
		return v
	}
	return c.cast(v, d)
}

// matmulStep sets out to a·b for each of count matrices, or with accumulate adds the one product to it.
type matmulStep struct {
	out, a, b  matrices
	count      int
	accumulate bool
}

func (s *matmulStep) buffers() bufferUse {
	if s.accumulate {
		return bufferUse{reads: slots(s.a.value, s.b.value, s.out.value)}
	}
	return bufferUse{reads: slots(s.a.value, s.b.value), writes: slots(s.out.value)}
}

func (s *matmulStep) run(_ context.Context, env device.Env, f frame) error {
	switch s.out.DType {
	case tensor.F32:
		multiply[float32](env, f, s)
	case tensor.F64:
		multiply[float64](env, f, s)
	default:
		multiply[int64](env, f, s)
	}
	return nil
}

func multiply[T kernel.Element](env device.Env, f frame, s *matmulStep) {
	m, k, n := s.a.rows, s.a.cols, s.b.cols
	if s.count > 1 {
		gemm.Batch(env, s.count, func(i int) (out, a, b gemm.Matrix[T]) {
			return matrixAt[T](f, &s.out, i), matrixAt[T](f, &s.a, i), matrixAt[T](f, &s.b, i)
		}, m, k, n)
		return
	}
	out, a, b := matrixAt[T](f, &s.out, 0), matrixAt[T](f, &s.a, 0), matrixAt[T](f, &s.b, 0)
	if s.accumulate {
		gemm.MultiplyAdd(env, out, a, b, m, k, n)
	} else {
		gemm.Multiply(env, out, a, b, m, k, n)
	}
}
