package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
)

func productOps() lowerings {
	return lowerings{
		"stablehlo.dot_general":  single(2, dotGeneral),
		"stablehlo.dot":          single(2, matmul),
		"stablehlo.einsum":       single(2, einsum),
		"stablehlo.unary_einsum": single(1, einsum),
		"stablehlo.convolution":  single(2, convolution),
		"chlo.ragged_dot":        single(3, raggedDot),
	}
}

// dotAxes reads the dimension numbers of a product of x and y.
func (a attributes) dotAxes(x, y *value) (o op.Dot) {
	for side, name := range []string{"lhs", "rhs"} {
		o.Batch[side] = a.ints(name + "_batching_dimensions")
		o.Contract[side] = a.ints(name + "_contracting_dimensions")
		rank := []*value{x, y}[side].Rank()
		a.distinct("the batching and contracting dimensions", rank, o.Batch[side], o.Contract[side])
	}
	return o
}

func dotGeneral(s statement) *value {
	s.require(s.has("dot_dimension_numbers"), "it needs the attribute dot_dimension_numbers")
	x, y := s.args[0], s.args[1]
	o := s.within("dot_dimension_numbers").dotAxes(x, y)
	if product := s.expandedRaggedDot(o, x, y); product != nil {
		return product
	}
	return s.dot(o, x, y)
}

func matmul(s statement) *value {
	x, y := s.args[0], s.args[1]
	s.require(x.Rank() > 0 && y.Rank() > 0, "the operands must be vectors or matrices")
	return s.dot(op.Dot{Contract: [2][]int{{x.Rank() - 1}, {0}}}, x, y)
}

func einsum(s statement) *value {
	operands := list.Map(s.args, func(x *value) any { return s.cast(x, s.result().DType) })
	return s.call("einsum", append([]any{s.text("einsum_config")}, operands...)...)[0]
}

func (s statement) dot(o op.Dot, x, y *value) *value {
	o.DType = s.result().DType
	x, y, o.Rounding = s.factors(x, y)
	return s.apply(o, x, y)
}

// factors brings those of a product to one dtype. Narrow floats stay narrow, so that they are priced and moved as such.
func (s statement) factors(x, y *value) (_, _ *value, rounding op.Rounding) {
	d := s.result().DType
	if x.DType == y.DType && x.DType.IsFloat() && d.IsFloat() {
		d = x.DType
	}
	return s.cast(x, d), s.cast(y, d), s.rounding(x, y, d)
}

// convolution transposes its operands to our order, in which the batch and the features come before space.
func convolution(s statement) *value {
	x, kernel, d := s.args[0], s.args[1], s.result().DType
	rank, spatial := x.Rank(), x.Rank()-2
	s.require(kernel.Rank() == rank, "the images %v and the kernel %v differ in rank", x.Type, kernel.Type)
	numbers := s.within("dimension_numbers")
	order := func(operand, first, second string) []int {
		axis := func(role string) int { return numbers.axis(operand+"_"+role+"_dimension", rank) }
		return s.permutation("the "+operand+" dimensions", rank,
			[]int{axis(first), axis(second)}, numbers.ints(operand+"_spatial_dimensions"))
	}
	x = s.transpose(s.cast(x, d), order("input", "batch", "feature"))
	kernel = s.transpose(s.cast(kernel, d), order("kernel", "output_feature", "input_feature"))
	outputOrder := order("output", "batch", "feature")
	o := op.Conv{
		Stride:        s.sizes("window_strides", spatial, 1),
		Dilation:      s.sizes("rhs_dilation", spatial, 1),
		InputDilation: s.sizes("lhs_dilation", spatial, 1),
		Groups:        s.int("feature_group_count", 1, maxSetting),
		Rounding:      s.rounding(x, kernel, d),
	}
	o.PadBefore, o.PadAfter = s.padding(spatial)
	for i := range spatial { // They refuse what would overflow.
		s.dilated(x.Shape[2+i], o.InputDilation[i])
		s.dilated(kernel.Shape[2+i], o.Dilation[i])
	}
	reversal := s.sizes("window_reversal", spatial, 0)
	kernel = s.reverse(kernel, list.Filter(list.Range(2, rank), func(axis int) bool { return reversal[axis-2] != 0 }))
	batchGroups := s.int("batch_group_count", 1, maxSetting)
	if batchGroups > 1 {
		s.require(o.Groups == 1 && x.Shape[0]%batchGroups == 0,
			"a batch of %d does not make %d groups", x.Shape[0], batchGroups)
		x, o.Groups = s.batchGroupsAsFeatures(x, batchGroups), batchGroups
	}
	if slices.Contains(kernel.Shape, 0) {
		return op.Zeros(s.Builder, s.result())
	}
	return s.transpose(s.apply(o, x, kernel), list.Invert(outputOrder))
}

// batchGroupsAsFeatures makes [groups·batch, features, ...] into [batch, groups·features, ...].
func (r *reader) batchGroupsAsFeatures(x *value, groups int) *value {
	batch, features := x.Shape[0]/groups, x.Shape[1]
	grouped := r.moveAxis(r.reshape(x, []int{groups, batch}, x.Shape[1:]), 0, 1)
	return r.reshape(grouped, []int{batch, groups * features}, x.Shape[2:])
}
