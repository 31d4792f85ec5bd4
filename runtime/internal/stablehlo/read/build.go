package read

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// The small formulas that lowerings are written in.

func (r *reader) apply(o graph.Op, args ...*value) *value { return r.Apply(o, args...)[0] }

// call adds an op of the table that scripts use.
func (r *reader) call(name string, args ...any) []*value {
	def, err := op.Lookup(name)
	if err != nil {
		r.Fail("%w", err)
	}
	return def.Call(r.Builder, args...)
}

func (r *reader) constant(x *tensor.Tensor) *value { return r.apply(op.Constant{Value: x}) }

// literal returns an int or a float64 as a 0-d tensor, and a tensor as it is.
func (r *reader) literal(operand any, d tensor.DType) *value {
	if v, ok := operand.(*value); ok {
		return v
	}
	x := tensor.New(tensor.Type{DType: d})
	if n, ok := operand.(int); ok {
		x.SetInts([]int64{int64(n)})
	} else {
		x.SetFloats([]float64{operand.(float64)})
	}
	return r.constant(x)
}

// literals gives the numbers among some operands the dtype of the first tensor.
func (r *reader) literals(operands ...any) []*value {
	first := slices.IndexFunc(operands, func(x any) bool { _, ok := x.(*value); return ok })
	return list.Map(operands, func(x any) *value { return r.literal(x, operands[first].(*value).DType) })
}

// filler returns the 0-d value that x repeats, or else x.
func filler(x *value) *value {
	if _, ok := x.Producer().(op.Broadcast); ok && x.Node.Args[0].Rank() == 0 {
		return x.Node.Args[0]
	}
	return x
}

// scalarOf returns the constant that x repeats, or nil.
func scalarOf(x *value) *tensor.Tensor {
	if c, ok := filler(x).Producer().(op.Constant); ok && c.Value.Type().Rank() == 0 {
		return c.Value
	}
	return nil
}

// integerOf returns the whole number that x repeats, if it is known and of a modest size.
func integerOf(x *value) (n int, ok bool) {
	c := scalarOf(x)
	if c == nil || c.DType().IsFloat() {
		return 0, false
	}
	n = int(c.Ints()[0])
	return n, n <= maxSetting && n >= -maxSetting && (n >= 0 || !c.DType().IsUnsigned())
}

func holds(x *value, c *tensor.Tensor) bool {
	own := scalarOf(x)
	return own != nil && slices.Equal(tensor.Data[byte](own), tensor.Data[byte](c))
}

func isZero(x *value) bool { return holds(x, tensor.New(tensor.Type{DType: x.DType})) }

// evaluate computes an elementwise op on known tensors, or returns nil if one is not known.
func evaluate(o graph.Op, args []*tensor.Tensor) *tensor.Tensor {
	if slices.Contains(args, nil) {
		return nil
	}
	types, err := o.Infer(list.Map(args, (*tensor.Tensor).Type))
	if err != nil {
		return nil
	}
	result := tensor.New(types[0])
	if o.(graph.Primitive).Eval(nil, []*tensor.Tensor{result}, args) != nil {
		return nil
	}
	return result
}

// elementwise applies an op that takes 0-d arguments beside whole ones. StableHLO has to broadcast
// its scalars; this takes them back, and computes what it can at once, so that constants stay in sight.
func (r *reader) elementwise(o graph.Op, args ...*value) *value {
	types, err := o.Infer(graph.Types(args))
	if err != nil {
		r.Fail("%w", err)
	}
	args = list.Map(args, filler)
	var y *value
	if x := evaluate(o, list.Map(args, r.known)); x == nil {
		y = r.apply(o, args...)
	} else if x.Type().Rank() == 0 {
		y = r.constant(x)
	} else {
		y = r.perDevice(x)
	}
	return r.fill(y, types[0].Shape)
}

func (r *reader) each(name op.Pointwise, operands ...any) *value {
	return r.elementwise(name, r.literals(operands...)...)
}

func (r *reader) add(x, y any) *value { return r.each("add", x, y) }
func (r *reader) sub(x, y any) *value { return r.each("sub", x, y) }
func (r *reader) mul(x, y any) *value { return r.each("mul", x, y) }
func (r *reader) div(x, y any) *value { return r.each("div", x, y) }
func (r *reader) and(x, y any) *value { return r.each("bitwise_and", x, y) }
func (r *reader) or(x, y any) *value  { return r.each("bitwise_or", x, y) }
func (r *reader) not(x *value) *value { return r.each("bitwise_not", x) }

func (r *reader) where(condition *value, x, y any) *value {
	return r.elementwise(op.Select{}, append([]*value{condition}, r.literals(x, y)...)...)
}

// whereEach chooses between the counterparts in two lists.
func (r *reader) whereEach(condition *value, xs, ys []*value) []*value {
	r.requireTypes("the two sides of a choice", xs, ys)
	return list.Map(list.Range(0, len(xs)), func(i int) *value { return r.where(condition, xs[i], ys[i]) })
}

func (r *reader) requireTypes(what string, xs, ys []*value) {
	if !slices.EqualFunc(graph.Types(xs), graph.Types(ys), tensor.Type.Equal) {
		r.Fail("%s differ in type: %v and %v", what, graph.Types(xs), graph.Types(ys))
	}
}

func (r *reader) cast(x *value, d tensor.DType) *value {
	if x.DType == d {
		return x
	}
	return r.elementwise(op.Convert{To: d}, x)
}

func (r *reader) bitcast(x *value, d tensor.DType) *value {
	if x.DType == d || x.DType.IsInteger() && d.IsInteger() && x.DType.Size() == d.Size() {
		return r.cast(x, d)
	}
	return r.apply(op.Bitcast{To: d}, x)
}

// fill repeats x over a shape, unless it has that shape already.
func (r *reader) fill(x *value, shape tensor.Shape) *value { return r.broadcast(x, shape, nil) }

func (r *reader) broadcast(x *value, shape tensor.Shape, axes []int) *value {
	switch {
	case slices.Equal(x.Shape, shape):
		return x
	case filler(x).Rank() == 0:
		return r.apply(op.Broadcast{Shape: shape}, filler(x))
	case len(axes) == x.Rank() && x.Shape.Size() == shape.Size() && slices.Equal(list.Pick(shape, axes), x.Shape):
		return r.reshape(x, shape)
	}
	return r.apply(op.Broadcast{Shape: shape, Axes: axes}, x)
}

func (r *reader) reshape(x *value, shape ...[]int) *value {
	to := tensor.Shape(slices.Concat(shape...))
	if _, ok := x.Producer().(op.Reshape); ok {
		x = x.Node.Args[0]
	}
	switch {
	case slices.Equal(x.Shape, to):
		return x
	case filler(x).Rank() == 0 && x.Shape.Size() == to.Size():
		return r.fill(filler(x), to)
	}
	return r.apply(op.Reshape{Shape: to}, x)
}

func (r *reader) transpose(x *value, perm ...[]int) *value {
	if all := slices.Concat(perm...); !slices.IsSorted(all) {
		return r.apply(op.Transpose{Perm: all}, x)
	}
	return x
}

// slice takes count indices of one axis.
func (r *reader) slice(x *value, axis, start, count, step int) *value {
	if count == x.Shape[axis] {
		return x
	}
	return r.apply(op.Slice{
		Start: list.With(make([]int, x.Rank()), axis, start), Step: list.With(ones(x.Rank()), axis, step), Shape: list.With(x.Shape, axis, count),
	}, x)
}

func (r *reader) sliceEach(xs []*value, axis, start, count, step int) []*value {
	return list.Map(xs, func(x *value) *value { return r.slice(x, axis, start, count, step) })
}

func (r *reader) concat(axis int, xs ...*value) *value {
	if len(xs) == 1 {
		return xs[0]
	}
	return r.apply(op.Concat{Axis: axis}, xs...)
}

// stack joins values along a new axis.
func (r *reader) stack(axis int, xs ...*value) *value {
	return r.concat(axis, list.Map(xs, func(x *value) *value { return r.reshape(x, x.Shape[:axis], []int{1}, x.Shape[axis:]) })...)
}

// row takes one index of an axis, and drops the axis.
func (r *reader) row(x *value, axis, index int) *value {
	return r.reshape(r.slice(x, axis, index, 1, 1), x.Shape[:axis], x.Shape[axis+1:])
}

func (r *reader) iota(d tensor.DType, shape tensor.Shape, axis int) *value {
	return r.apply(op.Iota{Type: tensor.Type{DType: d, Shape: shape}, Axis: axis})
}

// indexType is the dtype of indices into an axis of a size.
func indexType(size int) tensor.DType {
	if size < 1<<31 {
		return tensor.I32
	}
	return tensor.I64
}

func axesOf(x *value) []int { return list.Range(0, x.Rank()) }
func ones(n int) []int      { return slices.Repeat([]int{1}, n) }
