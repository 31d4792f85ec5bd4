package write

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// productDTypes returns the dtypes that the factors and the sums of a product must have for XLA to compute it as we do.
// XLA sums in the dtype of the result, or in a wider one of its own choice if that is a narrow float.
func productDTypes(operands, result tensor.DType) (factors, sums tensor.DType) {
	switch {
	case result == tensor.F64:
		return tensor.F64, tensor.F64
	case operands.IsNarrowFloat() && result != operands:
		return operands, tensor.F32
	case operands.IsFloat():
		return operands, operands
	case result.IsFloat():
		return result.Accumulator(), result.Accumulator()
	case result == tensor.Bool:
		return tensor.I32, tensor.I32
	}
	return result, result
}

// product has write add a matmul or a convolution of type t, with the casts around it that XLA needs.
func (b *block) product(t tensor.Type, x, y value, write func(sums tensor.Type, x, y value) value) value {
	if x.Shape.Size() == 0 || y.Shape.Size() == 0 {
		return b.full(t, 0)
	}
	factors, sums := productDTypes(x.DType, t.DType)
	result := write(tensor.Type{DType: sums, Shape: t.Shape}, b.convert(x, factors), b.convert(y, factors))
	return b.convert(result, t.DType)
}

// precision keeps accelerators from rounding f32 factors to fewer bits, as they do by default, unless the product
// allows it. XLA has no precision coarser than its default.
func precision(factors tensor.DType, allowed op.Rounding) string {
	isWideFloat := factors.IsFloat() && !factors.IsNarrowFloat()
	switch {
	case isWideFloat && allowed.Precision == 0:
		return "HIGHEST"
	case isWideFloat && allowed.Precision == sim.TF32:
		return "HIGH"
	}
	return "DEFAULT"
}

func (b *block) dot(o op.Dot, t tensor.Type, x, y value) value {
	return b.product(t, x, y, func(t tensor.Type, x, y value) value {
		settings := ""
		if len(o.Batch[0]) > 0 {
			settings = fmt.Sprintf(", batching_dims = %s x %s", intList(o.Batch[0]), intList(o.Batch[1]))
		}
		settings += fmt.Sprintf(", contracting_dims = %s x %s", intList(o.Contract[0]), intList(o.Contract[1]))
		settings += fmt.Sprintf(", precision = [%s, %[1]s]", precision(x.DType, o.Rounding))
		return b.pretty("stablehlo.dot_general", t, settings, x, y)
	})
}

func (b *block) conv(o op.Conv, t tensor.Type, images, kernel value) value {
	return b.product(t, images, kernel, func(t tensor.Type, images, kernel value) value {
		// XLA's partitioner aborts on negative padding before dilated images. So whole strides are added to make it
		// positive, and the extra results that they give are cut off.
		extra, longer := zeros(t.Rank()), withShape(t, slices.Clone(t.Shape))
		var padding [][]int
		space := ""
		for i, stride := range o.Stride {
			extra[2+i] = (max(-o.PadBefore[i], 0) + stride - 1) / stride
			longer.Shape[2+i] += extra[2+i]
			padding = append(padding, []int{o.PadBefore[i] + extra[2+i]*stride, o.PadAfter[i]})
			space += fmt.Sprint(", ", i)
		}
		axes := fmt.Sprintf("[b, f%s]x[o, i%[1]s]->[b, f%[1]s]", space)
		window := fmt.Sprintf("stride = %s, pad = [%s], lhs_dilate = %s, rhs_dilate = %s",
			intList(o.Stride), joined(padding, intList), intList(o.InputDilation), intList(o.Dilation))
		groups := fmt.Sprintf("batch_group_count = 1 : i64, feature_group_count = %d : i64", o.Groups)
		each := "#stablehlo<precision " + precision(images.DType, o.Rounding) + ">"
		precisions := fmt.Sprintf("[%s, %[1]s]", each)

		args := []value{images, kernel}
		const format = "stablehlo.convolution(%s) dim_numbers = %s, window = {%s} {%s, precision_config = %s} : %s"
		y := b.define(longer, format, names(args), axes, window, groups, precisions, signature(args, longer))
		return b.slice(y, extra, ones(t.Rank()), t.Shape)
	})
}
