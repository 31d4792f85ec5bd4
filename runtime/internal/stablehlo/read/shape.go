package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/tensor"
)

// An op with "dynamic" in its name has a shape as an operand. The type of its result says the same.
func shapeOps() lowerings {
	constant := single(0, func(s step) *value {
		dense := attribute[*mlir.Dense](s, "value", "a tensor")
		x := dense.Values
		if x.Shape().Size() == 1 {
			x = x.View(tensor.Type{DType: x.DType()}, 0)
		}
		return s.fill(s.constant(x), dense.Type.Tensors[0].Shape)
	})
	iota := func(s step) *value {
		return s.iota(s.result().DType, s.result().Shape, s.axis("iota_dimension", s.result().Rank()))
	}
	reshape := func(s step) *value { return s.reshape(s.args[0], s.result().Shape) }
	broadcast := func(s step) *value {
		return s.spread(s.args[0], s.result().Shape, s.axes("broadcast_dimensions", s.result().Rank()))
	}
	return lowerings{
		"stablehlo.constant": constant, "chlo.constant": constant, "sdy.constant": constant, "arith.constant": constant,
		"stablehlo.iota": single(0, iota), "stablehlo.dynamic_iota": single(1, iota),
		"stablehlo.reshape": single(1, reshape), "stablehlo.dynamic_reshape": single(2, reshape),
		"stablehlo.broadcast_in_dim": single(1, broadcast), "stablehlo.dynamic_broadcast_in_dim": single(2, broadcast),

		"stablehlo.broadcast": single(1, func(s step) *value {
			x, leading := s.args[0], s.ints("broadcast_sizes")
			return s.broadcast(x, slices.Concat(leading, x.Shape), list.Range(len(leading), len(leading)+x.Rank()))
		}),
		"stablehlo.transpose": single(1, func(s step) *value {
			return s.transpose(s.args[0], s.permutation("permutation", s.args[0].Rank(), s.ints("permutation")))
		}),
		"stablehlo.reverse": single(1, func(s step) *value { return s.reverse(s.args[0], s.axes("dimensions", s.args[0].Rank())) }),
		"stablehlo.concatenate": single(variadic, func(s step) *value {
			return s.concat(s.axis("dimension", s.first().Rank()), s.args...)
		}),
		"stablehlo.get_dimension_size": single(1, func(s step) *value {
			return s.literal(s.args[0].Shape[s.axis("dimension", s.args[0].Rank())], tensor.I32)
		}),
		"stablehlo.slice": single(1, slice),
		"stablehlo.pad": single(2, func(s step) *value {
			rank := s.args[0].Rank()
			steps := list.Map(s.sizes("interior_padding", rank, 0), func(gap int) int { return gap + 1 })
			return s.pad(s.args[0], s.args[1], s.sizes("edge_padding_low", rank, -maxSetting), s.sizes("edge_padding_high", rank, -maxSetting), steps)
		}),
	}
}

func (r *reader) reverse(x *value, axes []int) *value {
	if len(axes) == 0 {
		return x
	}
	return r.apply(op.Reverse{Axes: axes}, x)
}

// spread makes axis i of x axis axes[i] of a shape. Unlike in a broadcast, the axes may be in any
// order, and those of size 1 may grow.
func (s step) spread(x *value, shape tensor.Shape, axes []int) *value {
	misfit := func(i int) bool { return x.Shape[i] != 1 && x.Shape[i] != shape[axes[i]] }
	if len(axes) != x.Rank() || slices.ContainsFunc(axesOf(x), misfit) {
		s.Fail("cannot broadcast %v to axes %v of %v", x.Type, axes, shape)
	}
	kept := list.Filter(axesOf(x), func(i int) bool { return x.Shape[i] == shape[axes[i]] })
	x, axes = s.reshape(x, list.Pick(x.Shape, kept)), list.Pick(axes, kept)
	order := sortedBy(axesOf(x), axes)
	return s.broadcast(s.transpose(x, order), shape, list.Pick(axes, order))
}

// sortedBy orders some indices by their keys.
func sortedBy(indices, keys []int) []int {
	return slices.SortedStableFunc(slices.Values(indices), func(i, j int) int { return keys[i] - keys[j] })
}

func slice(s step) *value {
	x := s.args[0]
	o := op.Slice{Start: s.sizes("start_indices", x.Rank(), 0), Step: s.sizes("strides", x.Rank(), 1)}
	for axis, limit := range s.sizes("limit_indices", x.Rank(), 0) {
		if o.Start[axis] > limit || limit > x.Shape[axis] {
			s.Fail("%d:%d is not a range of axis %d of %v", o.Start[axis], limit, axis, x.Type)
		}
		o.Shape = append(o.Shape, (limit-o.Start[axis]+o.Step[axis]-1)/o.Step[axis])
	}
	if slices.Equal(o.Shape, x.Shape) {
		return x
	}
	return s.apply(o, x)
}

// dilated is the length that size elements take up with a step from each to the next.
func (r *reader) dilated(size, step int) int {
	if size > 1<<60/step {
		r.Fail("%d elements in steps of %d are too many", size, step)
	}
	return max((size-1)*step+1, 0)
}

// pad spaces out x, and adds a 0-d fill around it. A negative width takes elements away.
func (r *reader) pad(x, fill *value, before, after, steps []int) *value {
	if fill.Rank() != 0 || fill.DType != x.DType {
		r.Fail("%v cannot be padded with %v", x.Type, fill.Type)
	}
	o := op.Pad{Start: make([]int, x.Rank()), Step: steps, Shape: make(tensor.Shape, x.Rank())}
	for axis, step := range steps {
		size := x.Shape[axis]
		if o.Shape[axis] = before[axis] + r.dilated(size, step) + after[axis]; o.Shape[axis] < 0 {
			r.Fail("the padding takes away more than axis %d of %v has", axis, x.Type)
		}
		first := min(max(step-1-before[axis], 0)/step, size)
		end := min(max(o.Shape[axis]-before[axis]+step-1, 0)/step, size)
		x, o.Start[axis] = r.slice(x, axis, first, max(end-first, 0), 1), before[axis]+first*step
	}
	switch {
	case x.Shape.Size() == 0:
		return r.fill(fill, o.Shape)
	case slices.Equal(x.Shape, o.Shape):
		return x
	}
	padded := r.apply(o, x)
	for axis, size := range o.Shape {
		if size == x.Shape[axis] || isZero(fill) {
			continue
		}
		offset := r.sub(r.iota(indexType(max(size, steps[axis])), tensor.Shape{size}, 0), o.Start[axis])
		inside := r.and(r.each("ge", offset, 0), r.each("lt", offset, r.dilated(x.Shape[axis], steps[axis])))
		if steps[axis] > 1 {
			inside = r.and(inside, r.each("eq", r.each("rem", offset, steps[axis]), 0))
		}
		padded = r.where(r.broadcast(inside, o.Shape, []int{axis}), padded, fill)
	}
	return padded
}
