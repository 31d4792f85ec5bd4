package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

func productOps() lowerings {
	einsum := func(s step) *value {
		operands := list.Map(s.args, func(x *value) any { return s.cast(x, s.result().DType) })
		return s.call("einsum", append([]any{s.text("einsum_config")}, operands...)...)[0]
	}
	return lowerings{
		"stablehlo.dot_general":  single(2, dotGeneral),
		"stablehlo.convolution":  single(2, convolution),
		"chlo.ragged_dot":        single(3, raggedDot),
		"stablehlo.einsum":       single(2, einsum),
		"stablehlo.unary_einsum": single(1, einsum),
		"stablehlo.dot": single(2, func(s step) *value {
			s.require(s.args[0].Rank() > 0 && s.args[1].Rank() > 0, "the operands must be vectors or matrices")
			return s.dot(op.Dot{Contract: [2][]int{{s.args[0].Rank() - 1}, {0}}}, s.args[0], s.args[1])
		}),
	}
}

func (s step) dotAxes() (o op.Dot) {
	for side, name := range []string{"lhs", "rhs"} {
		o.Batch[side], o.Contract[side] = s.ints(name+"_batching_dimensions"), s.ints(name+"_contracting_dimensions")
		s.distinct("the batching and contracting dimensions", s.args[side].Rank(), o.Batch[side], o.Contract[side])
	}
	return o
}

func dotGeneral(s step) *value {
	return s.dot(s.within("dot_dimension_numbers").dotAxes(), s.args[0], s.args[1])
}

// raggedDot gives each group a copy of the first operand, with zeros outside the group's own rows. JAX
// writes the same for a CPU.
func raggedDot(s step) *value {
	numbers, x, y, sizes := s.within("ragged_dot_dimension_numbers"), s.args[0], s.args[1], s.cast(s.args[2], tensor.I64)
	o, ragged, groups := numbers.dotAxes(), numbers.axes("lhs_ragged_dimensions", x.Rank()), numbers.axes("rhs_group_dimensions", y.Rank())
	s.require(len(ragged) == 1 && sizes.Rank() == 1, "it needs one ragged dimension and a vector of group sizes")
	if slices.Contains(o.Batch[0], ragged[0]) {
		return s.dot(o, x, y)
	}
	repeated := func(v *value) *value {
		return s.broadcast(v, slices.Concat(v.Shape, sizes.Shape), axesOf(v))
	}
	x, last := repeated(x), x.Rank()
	ends, rows := s.apply(op.CumSum{}, sizes), s.iota(tensor.I64, x.Shape, ragged[0])
	along := func(bounds *value) *value { return s.broadcast(bounds, x.Shape, []int{last}) }
	x = s.where(s.and(s.each("ge", rows, along(s.sub(ends, sizes))), s.each("lt", rows, along(ends))), x, 0)
	if slices.Contains(o.Contract[0], ragged[0]) { // The groups are the first axis of the result.
		o.Batch = [2][]int{append([]int{last}, o.Batch[0]...), append([]int{y.Rank()}, o.Batch[1]...)}
		return s.dot(o, x, repeated(y))
	}
	s.require(len(groups) == 1, "it needs one group dimension")
	o.Contract = [2][]int{append(o.Contract[0], last), append(o.Contract[1], groups[0])}
	s.distinct("the batching, contracting and group dimensions", y.Rank(), o.Batch[1], o.Contract[1])
	return s.dot(o, x, y)
}

// dot keeps narrow floats narrow, so that they are priced and moved as such.
func (s step) dot(o op.Dot, x, y *value) *value {
	o.DType = s.result().DType
	if x.DType != y.DType || !x.DType.IsFloat() || !o.DType.IsFloat() {
		x, y = s.cast(x, o.DType), s.cast(y, o.DType)
	}
	return s.apply(o, x, y)
}

func convolution(s step) *value {
	rank, d, numbers := s.args[0].Rank(), s.result().DType, s.within("dimension_numbers")
	s.require(s.args[1].Rank() == rank, "the images %v and the kernel %v differ in rank", s.args[0].Type, s.args[1].Type)
	order := func(operand, first, second string) []int {
		outer := []int{numbers.axis(operand+first+"_dimension", rank), numbers.axis(operand+second+"_dimension", rank)}
		return s.permutation("the "+operand+"dimensions", rank, outer, numbers.ints(operand+"spatial_dimensions"))
	}
	x := s.transpose(s.cast(s.args[0], d), order("input_", "batch", "feature"))
	w := s.transpose(s.cast(s.args[1], d), order("kernel_", "output_feature", "input_feature"))
	space := rank - 2
	o := op.Conv{
		Stride: s.sizes("window_strides", space, 1), Dilation: s.sizes("rhs_dilation", space, 1),
		InputDilation: s.sizes("lhs_dilation", space, 1), Groups: s.int("feature_group_count", 1, maxSetting),
	}
	o.PadBefore, o.PadAfter = s.padding(space)
	for i := range space { // They refuse what would overflow.
		s.dilated(x.Shape[2+i], o.InputDilation[i])
		s.dilated(w.Shape[2+i], o.Dilation[i])
	}
	reversal := s.sizes("window_reversal", space, 0)
	w = s.reverse(w, list.Filter(list.Range(2, rank), func(axis int) bool { return reversal[axis-2] != 0 }))
	if groups := s.int("batch_group_count", 1, maxSetting); groups > 1 { // Groups of images become groups of channels.
		s.require(o.Groups == 1 && x.Shape[0]%groups == 0, "a batch of %d does not make %d groups", x.Shape[0], groups)
		batch := x.Shape[0] / groups
		grouped := s.transpose(s.reshape(x, []int{groups, batch}, x.Shape[1:]), []int{1, 0}, list.Range(2, rank+1))
		x, o.Groups = s.reshape(grouped, []int{batch, groups * x.Shape[1]}, x.Shape[2:]), groups
	}
	if slices.Contains(w.Shape, 0) {
		return op.Zeros(s.Builder, tensor.Type{DType: d, Shape: s.result().Shape})
	}
	return s.transpose(s.apply(o, x, w), list.Invert(order("output_", "batch", "feature")))
}
