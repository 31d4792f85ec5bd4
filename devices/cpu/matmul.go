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
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func lowerDot(c *compiler, n *graph.Node, args []*value) []*value {
	o, shape := n.Op.(op.Dot), n.Results[0].Shape
	d := productDType(args[0].DType, o.DType)
	var result *value
	if c.suitsLoop(o, args[0], args[1]) {
		result = c.productByLoop(o, shape, c.cast(args[0], d), c.cast(args[1], d))
	} else {
		result = c.matmul(o, args[0], args[1], matmulResult{shape: shape, order: c.orders[n.Results[0]]})
	}
	return []*value{c.cast(result, o.DType)}
}

// productDType is the dtype in which the kernels multiply and add. Integers wrap around, so they need no more bits than
// their result has.
func productDType(operands, result tensor.DType) tensor.DType {
	switch {
	case operands == tensor.F64 || operands.IsFloat() && result == tensor.F64:
		return tensor.F64
	case operands.IsFloat():
		return tensor.F32
	case result.IsInteger() && result.Size() <= 4:
		return tensor.I32
	}
	return tensor.I64
}

// suitsLoop reports whether a product is better taken as an elementwise op and a sum. That is so if it sums nothing,
// or has no matrices, or has vectors for one factor and matrices that would have to be copied for the other.
func (c *compiler) suitsLoop(o op.Dot, factors ...*value) bool {
	isVector := func(side int) bool {
		return list.Pick(factors[side].Shape, o.Free(side, factors[side].Rank())).Size() == 1
	}
	isBatchInnermost := func(side int) bool {
		x := c.stored(factors[side])
		isContiguous := func(axis int) bool { return x.Shape[axis] > 1 && x.Strides[axis] == 1 }
		return slices.ContainsFunc(o.Batch[side], isContiguous)
	}
	switch {
	case len(o.Contract[0]) == 0:
		return true
	case isVector(0):
		return isVector(1) || isBatchInnermost(1)
	}
	return isVector(1) && isBatchInnermost(0)
}

// productByLoop spreads both factors over the axes of the result and then those that are summed.
func (c *compiler) productByLoop(o op.Dot, shape tensor.Shape, factors ...*value) *value {
	terms := slices.Concat(shape, list.Pick(factors[0].Shape, o.Contract[0]))
	batch, summed := list.Range(0, len(o.Batch[0])), list.Range(len(shape), len(terms))
	next := len(batch) // the result's axis at which the free axes of a factor start
	for side, x := range factors {
		x, free := c.stored(x), o.Free(side, x.Rank())
		ordered := x.Permute(slices.Concat(o.Batch[side], free, o.Contract[side]))
		axes := slices.Concat(batch, list.Range(next, next+len(free)), summed)
		factors[side] = x.viewed(terms, ordered.Spread(axes, len(terms)))
		next += len(free)
	}
	product := c.elementwise(op.Pointwise("mul"), tensor.Type{DType: factors[0].DType, Shape: terms}, factors...)
	if len(summed) == 0 {
		return product
	}
	return c.reduce(op.Reduce{Combiner: mesh.Sum, Axes: summed}, product, shape)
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
	d := productDType(x.DType, o.DType)
	if hasSmallMatrices(o, x, y) { // Their kernels take a whole run of them at once, and widen none.
		x, y = c.cast(x, d), c.cast(y, d)
	}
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
	s.batch = runsOf(&s.out, &s.a, &s.b)
	c.emit(s)
	return result
}

func hasSmallMatrices(o op.Dot, x, y *value) bool {
	const small = 32 * 32
	count := list.Pick(x.Shape, o.Batch[0]).Size()
	return count > 1 && max(x.Shape.Size(), y.Shape.Size()) <= count*small
}

// gemmOperand leaves a 16-bit float as it is, since the kernel widens it a block at a time.
func (c *compiler) gemmOperand(v *value, d tensor.DType) *value {
	if d == tensor.F32 && halfOf(v.DType) != 0 {
		return v
	}
	return c.cast(v, d)
}

// matmulStep sets out to a·b for each matrix of a batch, or with accumulate adds the one product to it.
type matmulStep struct {
	out, a, b  matrices
	batch      gemm.Runs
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
	case tensor.I32:
		multiply[int32](env, f, s)
	default:
		multiply[int64](env, f, s)
	}
	return nil
}

func multiply[T kernel.Element](env device.Env, f frame, s *matmulStep) {
	m, k, n := s.a.rows, s.a.cols, s.b.cols
	if s.batch.Count > 1 {
		gemm.Batch(env, s.batch, func(i int) (out, a, b gemm.Matrix[T]) {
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
