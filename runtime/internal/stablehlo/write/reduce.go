package write

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func combining(c mesh.Combiner, d tensor.DType) string { return scalarOp(op.Combining(c).Name(), d) }

// combiner returns the region that combines two terms.
func (b *block) combiner(c mesh.Combiner, d tensor.DType) string {
	return b.region([]tensor.Type{{DType: d}, {DType: d}}, func(b *block, terms []value) []value {
		return []value{b.same(combining(c, d), terms...)}
	})
}

func (b *block) reduce(o op.Reduce, t tensor.Type, x value) value {
	x = b.widen(x)
	identity, wide := b.constant(op.Identity(o.Combiner, x.DType)), shaped(x.Type, t.Shape)
	return b.convert(b.define(wide, "stablehlo.reduce(%s init: %s) applies stablehlo.%s across dimensions = %s : %s",
		x.name, identity.name, combining(o.Combiner, x.DType), numbers(o.Axes), signature([]value{x, identity}, wide)), t.DType)
}

// cumSum is a window as long as the axis, which XLA knows to compute in linear time.
func (b *block) cumSum(o op.CumSum, x value) value {
	terms, length := b.widen(x), x.Shape[o.Axis]
	reach := []int{length - 1, 0}
	if o.Reverse {
		slices.Reverse(reach)
	}
	padding := list.With(slices.Repeat([][]int{{0, 0}}, x.Rank()), o.Axis, reach)
	settings := fmt.Sprintf("padding = %s, window_dimensions = %s", table(padding), array(list.With(ones(x.Rank()), o.Axis, length)))
	args := []value{terms, b.fill(tensor.Type{DType: terms.DType}, 0)}
	return b.convert(b.generic("reduce_window", typesOf(args[:1]), args, settings, b.combiner(mesh.Sum, terms.DType))[0], x.DType)
}

// product converts the factors and the result of a product that XLA would compute in the wrong dtype.
// Write is told its precision: without one, accelerators round F32 factors to fewer bits.
func (b *block) product(t tensor.Type, x, y value, write func(t tensor.Type, precision string, x, y value) value) value {
	if x.Shape.Size() == 0 || y.Shape.Size() == 0 {
		return b.fill(t, 0)
	}
	factors, sums, precision := x.DType, x.DType, "DEFAULT"
	switch half := x.DType.IsNarrowFloat(); {
	case half && t.DType != x.DType:
		sums = tensor.F32
	case x.DType.IsFloat():
	case t.DType.IsFloat():
		factors, sums = t.DType.Accumulator(), t.DType.Accumulator()
	case t.DType == tensor.Bool:
		factors, sums = tensor.I32, tensor.I32
	default:
		factors, sums = t.DType, t.DType
	}
	if t.DType == tensor.F64 {
		factors, sums = tensor.F64, tensor.F64
	}
	if factors.IsFloat() && !factors.IsNarrowFloat() {
		precision = "HIGHEST"
	}
	return b.convert(write(tensor.Type{DType: sums, Shape: t.Shape}, precision, b.convert(x, factors), b.convert(y, factors)), t.DType)
}

func (b *block) dot(o op.Dot, t tensor.Type, x, y value) value {
	return b.product(t, x, y, func(t tensor.Type, precision string, x, y value) value {
		settings := ""
		if len(o.Batch[0]) > 0 {
			settings = fmt.Sprintf(", batching_dims = %s x %s", numbers(o.Batch[0]), numbers(o.Batch[1]))
		}
		settings += fmt.Sprintf(", contracting_dims = %s x %s, precision = [%s, %[3]s]", numbers(o.Contract[0]), numbers(o.Contract[1]), precision)
		return b.apply("dot_general", t, settings, x, y)
	})
}

func (b *block) conv(o op.Conv, t tensor.Type, x, kernel value) value {
	return b.product(t, x, kernel, func(t tensor.Type, precision string, x, kernel value) value {
		// XLA's partitioner aborts on negative padding before dilated images, so that is cut off the result.
		space, padding := "", make([][]int, len(o.Stride))
		extra, longer := make([]int, t.Rank()), shaped(t, slices.Clone(t.Shape))
		for i, stride := range o.Stride {
			extra[2+i] = (max(-o.PadBefore[i], 0) + stride - 1) / stride
			longer.Shape[2+i] += extra[2+i]
			space, padding[i] = fmt.Sprint(space, ", ", i), []int{o.PadBefore[i] + extra[2+i]*stride, o.PadAfter[i]}
		}
		window := fmt.Sprintf("stride = %s, pad = [%s], lhs_dilate = %s, rhs_dilate = %s",
			numbers(o.Stride), joined(padding, numbers), numbers(o.InputDilation), numbers(o.Dilation))
		settings := fmt.Sprintf("batch_group_count = 1 : i64, feature_group_count = %d : i64, "+
			"precision_config = [#stablehlo<precision %s>, #stablehlo<precision %[2]s>]", o.Groups, precision)
		y := b.define(longer, "stablehlo.convolution(%s, %s) dim_numbers = [b, f%s]x[o, i%[3]s]->[b, f%[3]s], window = {%s} {%s} : %s",
			x.name, kernel.name, space, window, settings, signature([]value{x, kernel}, longer))
		return b.slice(y, extra, ones(t.Rank()), t.Shape)
	})
}
