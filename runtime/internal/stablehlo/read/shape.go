package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/tensor"
)

func shapeOps() lowerings {
	return lowerings{
		"stablehlo.constant": single(0, constant),
		"chlo.constant":      single(0, constant),
		"sdy.constant":       single(0, constant),
		"arith.constant":     single(0, constant),

		"stablehlo.broadcast": single(1, broadcastLeading),
		"stablehlo.slice":     single(1, slice),
		"stablehlo.pad":       single(2, pad),

		"stablehlo.reverse": single(1, func(s statement) *value {
			return s.reverse(s.args[0], s.axes("dimensions", s.args[0].Rank()))
		}),
		"stablehlo.concatenate": single(variadic, func(s statement) *value {
			return s.concat(s.axis("dimension", s.first().Rank()), s.args...)
		}),
		"stablehlo.get_dimension_size": single(1, func(s statement) *value {
			return s.literal(s.args[0].Shape[s.axis("dimension", s.args[0].Rank())], tensor.I32)
		}),
	}
}

// addDynamicForms adds the ops that have the shape of their result as a last operand. Its type says the same.
func addDynamicForms(table lowerings) {
	for _, name := range []string{"iota", "reshape", "broadcast_in_dim"} {
		static := table["stablehlo."+name]
		table["stablehlo.dynamic_"+name] = lowering{static.operands + 1, 0, func(s statement) []*value {
			s.ignore("known_expanding_dimensions", "known_nonexpanding_dimensions") // The types say which grow.
			s.args = s.args[:static.operands]
			return static.lower(s)
		}}
	}
}

func constant(s statement) *value {
	dense := required[*mlir.Dense](s.attributes, "value", "a tensor")
	x := dense.Values
	if x.Shape().Size() == 1 {
		x = x.View(tensor.Type{DType: x.DType()}, 0)
	}
	return s.splat(s.constant(x), dense.Type.Tensors[0].Shape)
}

func (r *reader) reverse(x *value, axes []int) *value {
	if len(axes) == 0 {
		return x
	}
	return r.apply(op.Reverse{Axes: axes}, x)
}

func broadcastLeading(s statement) *value {
	x, leading := s.args[0], s.ints("broadcast_sizes")
	shape := slices.Concat(leading, x.Shape)
	return s.broadcast(x, shape, list.Range(len(leading), len(shape)))
}

// broadcastInDim makes axis i of x axis axes[i] of a shape. Unlike in our broadcast, the axes may be in any
// order, and those of size 1 may grow.
func (r *reader) broadcastInDim(x *value, shape tensor.Shape, axes []int) *value {
	misfits := func(i int) bool { return x.Shape[i] != 1 && x.Shape[i] != shape[axes[i]] }
	if len(axes) != x.Rank() || slices.ContainsFunc(axesOf(x), misfits) {
		r.Fail("cannot broadcast %v to axes %v of %v", x.Type, axes, shape)
	}
	kept := list.Filter(axesOf(x), func(i int) bool { return x.Shape[i] == shape[axes[i]] })
	x, axes = r.reshape(x, list.Pick(x.Shape, kept)), list.Pick(axes, kept)
	order := slices.SortedFunc(slices.Values(axesOf(x)), func(i, j int) int { return axes[i] - axes[j] })
	return r.broadcast(r.transpose(x, order), shape, list.Pick(axes, order))
}

func slice(s statement) *value {
	x := s.args[0]
	o := op.Slice{Start: s.sizes("start_indices", x.Rank(), 0), Step: s.sizes("strides", x.Rank(), 1)}
	for axis, limit := range s.sizes("limit_indices", x.Rank(), 0) {
		if o.Start[axis] > limit || limit > x.Shape[axis] {
			s.Fail("%d:%d is not a range of axis %d of %v", o.Start[axis], limit, axis, x.Type)
		}
		o.Shape = append(o.Shape, stepsBelow(limit-o.Start[axis], o.Step[axis]))
	}
	if slices.Equal(o.Shape, x.Shape) {
		return x
	}
	return s.apply(o, x)
}

// stepsBelow counts the numbers 0, step, 2·step, ... that are below a limit.
func stepsBelow(limit, step int) int { return max(limit+step-1, 0) / step }

// dilated is the length that size elements take up with a step from each to the next: 3 in steps of 2 take 5.
func (r *reader) dilated(size, step int) int {
	if size > 1<<60/step {
		r.Fail("%d elements in steps of %d are too many", size, step)
	}
	return max((size-1)*step+1, 0)
}

func pad(s statement) *value {
	rank := s.args[0].Rank()
	before, after := s.sizes("edge_padding_low", rank, -maxSetting), s.sizes("edge_padding_high", rank, -maxSetting)
	steps := list.Map(s.sizes("interior_padding", rank, 0), func(gap int) int { return gap + 1 })
	return s.pad(s.args[0], s.args[1], before, after, steps)
}

// pad spaces out x, and adds a 0-d fill around it. A negative width takes elements away.
// [a b c] in steps of 2, with -1 before and 1 after, is [fill b fill c fill].
func (r *reader) pad(x, fill *value, before, after, steps []int) *value {
	r.require(isScalar(fill, x.DType), "%v cannot be padded with %v", x.Type, fill.Type)
	o := op.Pad{Start: zeros(x.Rank()), Step: steps, Shape: zeros(x.Rank())}
	for axis, step := range steps {
		size := x.Shape[axis]
		o.Shape[axis] = before[axis] + r.dilated(size, step) + after[axis]
		if o.Shape[axis] < 0 {
			r.Fail("the padding takes away more than axis %d of %v has", axis, x.Type)
		}
		// The elements from first up to end land inside the result.
		first := min(stepsBelow(-before[axis], step), size)
		end := min(stepsBelow(o.Shape[axis]-before[axis], step), size)
		x = r.slice(x, axis, first, max(end-first, 0), 1)
		o.Start[axis] = before[axis] + first*step
	}
	switch {
	case x.Shape.Size() == 0:
		return r.splat(fill, o.Shape)
	case slices.Equal(x.Shape, o.Shape):
		return x
	case isZero(fill):
		return r.apply(o, x)
	}
	return r.replaceZeroPadding(r.apply(o, x), o, x.Shape, fill)
}

// replaceZeroPadding puts a fill where a pad of a tensor of some shape has put zeros.
func (r *reader) replaceZeroPadding(padded *value, o op.Pad, shape tensor.Shape, fill *value) *value {
	for axis, size := range o.Shape {
		if size == shape[axis] {
			continue
		}
		step := o.Step[axis]
		offset := r.sub(r.arange(indexType(max(size, step)), size), o.Start[axis])
		isElement := r.inRange(offset, 0, r.dilated(shape[axis], step))
		if step > 1 {
			isElement = r.and(isElement, r.eq(r.pointwise("rem", offset, step), 0))
		}
		padded = r.where(r.broadcast(isElement, o.Shape, []int{axis}), padded, fill)
	}
	return padded
}
