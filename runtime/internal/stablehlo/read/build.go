package read

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// The small formulas that lowerings are written in. An operand of type any is a *value or a number.

func (r *reader) apply(o graph.Op, args ...*value) *value { return r.Apply(o, args...)[0] }

// call adds an op of the table that scripts use.
func (r *reader) call(name string, args ...any) []*value {
	def, err := op.Lookup(name)
	if err != nil {
		r.Fail("%w", err)
	}
	return def.Call(r.Builder, args...)
}

func (r *reader) pointwise(name op.Pointwise, operands ...any) *value {
	return r.elementwise(name, r.literals(operands...)...)
}

func (r *reader) add(x, y any) *value { return r.pointwise("add", x, y) }
func (r *reader) sub(x, y any) *value { return r.pointwise("sub", x, y) }
func (r *reader) mul(x, y any) *value { return r.pointwise("mul", x, y) }
func (r *reader) div(x, y any) *value { return r.pointwise("div", x, y) }
func (r *reader) abs(x *value) *value { return r.pointwise("abs", x) }
func (r *reader) neg(x *value) *value { return r.pointwise("neg", x) }

func (r *reader) eq(x, y any) *value { return r.pointwise("eq", x, y) }
func (r *reader) lt(x, y any) *value { return r.pointwise("lt", x, y) }
func (r *reader) gt(x, y any) *value { return r.pointwise("gt", x, y) }
func (r *reader) ge(x, y any) *value { return r.pointwise("ge", x, y) }

func (r *reader) and(x, y any) *value { return r.pointwise("bitwise_and", x, y) }
func (r *reader) or(x, y any) *value  { return r.pointwise("bitwise_or", x, y) }
func (r *reader) xor(x, y any) *value { return r.pointwise("bitwise_xor", x, y) }
func (r *reader) not(x *value) *value { return r.pointwise("bitwise_not", x) }

func (r *reader) shiftLeft(x, bits any) *value  { return r.pointwise("left_shift", x, bits) }
func (r *reader) shiftRight(x, bits any) *value { return r.pointwise("right_shift", x, bits) }

// inRange is true where start <= x < end.
func (r *reader) inRange(x *value, start, end any) *value { return r.and(r.ge(x, start), r.lt(x, end)) }

func (r *reader) clamp(x *value, low, high any) *value {
	return r.pointwise("minimum", r.pointwise("maximum", x, low), high)
}

func (r *reader) where(condition *value, x, y any) *value {
	return r.elementwise(op.Select{}, append([]*value{condition}, r.literals(x, y)...)...)
}

// whereEach chooses between the counterparts in two lists.
func (r *reader) whereEach(condition *value, xs, ys []*value) []*value {
	r.requireSameTypes("the two sides of a choice", xs, ys)
	return list.Map(list.Range(0, len(xs)), func(i int) *value { return r.where(condition, xs[i], ys[i]) })
}

// gradientOnlyWhere returns x, whose gradient is dropped where a condition is false.
func (r *reader) gradientOnlyWhere(condition, x *value) *value {
	if !x.DType.IsFloat() || scalarOf(x) != nil {
		return x
	}
	return r.where(condition, x, r.call("stop_gradient", x)[0])
}

func (r *reader) cast(x *value, d tensor.DType) *value {
	if x.DType == d {
		return x
	}
	return r.elementwise(op.Convert{To: d}, x)
}

func (r *reader) bitcast(x *value, d tensor.DType) *value {
	differInSignOnly := x.DType.IsInteger() && d.IsInteger() && x.DType.Size() == d.Size()
	if x.DType == d || differInSignOnly {
		return r.cast(x, d)
	}
	return r.apply(op.Bitcast{To: d}, x)
}

// splat repeats a 0-d x over a shape. An x that has that shape already stays as it is.
func (r *reader) splat(x *value, shape tensor.Shape) *value { return r.broadcast(x, shape, nil) }

// broadcast makes axis i of x axis axes[i] of a shape. The axes ascend.
func (r *reader) broadcast(x *value, shape tensor.Shape, axes []int) *value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	if unsplat(x).Rank() == 0 {
		return r.apply(op.Broadcast{Shape: shape}, unsplat(x))
	}
	keepsAxes := len(axes) == x.Rank() && slices.Equal(list.Pick(shape, axes), x.Shape)
	if keepsAxes && x.Shape.Size() == shape.Size() { // The new axes all have size 1.
		return r.reshape(x, shape)
	}
	return r.apply(op.Broadcast{Shape: shape, Axes: axes}, x)
}

// reshape takes the new shape in any number of parts.
func (r *reader) reshape(x *value, parts ...[]int) *value {
	shape := tensor.Shape(slices.Concat(parts...))
	if _, ok := x.Producer().(op.Reshape); ok {
		x = x.Node.Args[0]
	}
	switch {
	case slices.Equal(x.Shape, shape):
		return x
	case unsplat(x).Rank() == 0 && x.Shape.Size() == shape.Size():
		return r.splat(unsplat(x), shape)
	}
	return r.apply(op.Reshape{Shape: shape}, x)
}

// transpose takes the permutation in any number of parts.
func (r *reader) transpose(x *value, parts ...[]int) *value {
	perm := slices.Concat(parts...)
	if slices.IsSorted(perm) {
		return x
	}
	return r.apply(op.Transpose{Perm: perm}, x)
}

// moveAxis takes an axis out of x, and puts it back at another place.
func (r *reader) moveAxis(x *value, from, to int) *value {
	return r.transpose(x, slices.Insert(otherAxes(x.Rank(), []int{from}), to, from))
}

// slice takes count indices of one axis.
func (r *reader) slice(x *value, axis, start, count, step int) *value {
	if count == x.Shape[axis] {
		return x
	}
	return r.apply(op.Slice{
		Start: list.With(zeros(x.Rank()), axis, start),
		Step:  list.With(ones(x.Rank()), axis, step),
		Shape: list.With(x.Shape, axis, count),
	}, x)
}

func (r *reader) sliceEach(xs []*value, axis, start, count, step int) []*value {
	return list.Map(xs, func(x *value) *value { return r.slice(x, axis, start, count, step) })
}

// index takes one index of an axis, and drops the axis.
func (r *reader) index(x *value, axis, index int) *value {
	return r.reshape(r.slice(x, axis, index, 1, 1), x.Shape[:axis], x.Shape[axis+1:])
}

func (r *reader) concat(axis int, xs ...*value) *value {
	if len(xs) == 1 {
		return xs[0]
	}
	return r.apply(op.Concat{Axis: axis}, xs...)
}

// stack joins values along a new axis.
func (r *reader) stack(axis int, xs ...*value) *value {
	unsqueeze := func(x *value) *value { return r.reshape(x, x.Shape[:axis], []int{1}, x.Shape[axis:]) }
	return r.concat(axis, list.Map(xs, unsqueeze)...)
}

func (r *reader) iota(d tensor.DType, shape tensor.Shape, axis int) *value {
	return r.apply(op.Iota{Type: tensor.Type{DType: d, Shape: shape}, Axis: axis})
}

func (r *reader) arange(d tensor.DType, count int) *value { return r.iota(d, tensor.Shape{count}, 0) }

// indexType is the dtype of indices into an axis of a size.
func indexType(size int) tensor.DType {
	if size < 1<<31 {
		return tensor.I32
	}
	return tensor.I64
}

// indexingAlong indexes one axis of x, and leaves the others in their places. The indices have the given axes.
func indexingAlong(x *value, axis int, indexAxes ...int) op.Indexing {
	return op.Indexing{Axis: axis, TableAxes: list.With(axesOf(x), axis, -1), IndexAxes: indexAxes}
}

func axesOf(x *value) []int                { return list.Range(0, x.Rank()) }
func otherAxes(rank int, axes []int) []int { return list.Without(list.Range(0, rank), axes) }
func zeros(n int) []int                    { return make([]int, n) }
func ones(n int) []int                     { return slices.Repeat([]int{1}, n) }
