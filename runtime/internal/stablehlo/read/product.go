package read

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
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
	s.ignore("algorithm") // It lets the operands be rounded. Like XLA on a CPU, we keep all their bits.
	s.require(s.has("dot_dimension_numbers"), "it needs the attribute dot_dimension_numbers")
	x, y := s.args[0], s.args[1]
	return s.dot(s.within("dot_dimension_numbers").dotAxes(x, y), x, y)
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

// dot keeps narrow floats narrow, so that they are priced and moved as such.
func (s statement) dot(o op.Dot, x, y *value) *value {
	o.DType = s.result().DType
	allFloats := x.DType.IsFloat() && o.DType.IsFloat()
	if x.DType != y.DType || !allFloats {
		x, y = s.cast(x, o.DType), s.cast(y, o.DType)
	}
	o.Rounding = s.rounding(x.DType)
	return s.apply(o, x, y)
}

// rounding reads how far an accelerator may round factors of f32, so that the product is priced as XLA would run it.
// An algorithm overrides the precision, and is priced as if it kept every bit.
func (s statement) rounding(factors tensor.DType) op.Rounding {
	precisions, _ := s.dict.Peek("precision_config").([]any)
	asksFor := func(name string) bool {
		return slices.ContainsFunc(precisions, func(precision any) bool { return fmt.Sprint(precision) == name })
	}
	switch {
	case factors != tensor.F32 || asksFor("HIGHEST") || s.dict.Peek("algorithm") != nil:
		return op.Rounding{}
	case asksFor("HIGH"):
		return op.Rounding{Precision: sim.TF32}
	}
	return op.Rounding{Precision: sim.FastF32}
}

// raggedDot gives each group a copy of the first operand, with zeros outside the group's own rows. JAX
// writes the same for a CPU.
func raggedDot(s statement) *value {
	x, y, sizes := s.args[0], s.args[1], s.cast(s.args[2], tensor.I64)
	numbers := s.within("ragged_dot_dimension_numbers")
	o := numbers.dotAxes(x, y)
	ragged, groupOfY := numbers.axes("lhs_ragged_dimensions", x.Rank()), numbers.axes("rhs_group_dimensions", y.Rank())
	s.require(len(ragged) == 1 && sizes.Rank() == 1, "it needs one ragged dimension and a vector of group sizes")
	if slices.Contains(o.Batch[0], ragged[0]) {
		return s.dot(o, x, y)
	}
	// The copies go along a new last axis.
	copies := func(v *value) *value { return s.broadcast(v, slices.Concat(v.Shape, sizes.Shape), axesOf(v)) }
	groupOfX := x.Rank()
	x = copies(x)
	perGroup := func(bounds *value) *value { return s.broadcast(bounds, x.Shape, []int{groupOfX}) }
	ends, rows := s.apply(op.CumSum{}, sizes), s.iota(tensor.I64, x.Shape, ragged[0])
	x = s.where(s.inRange(rows, perGroup(s.sub(ends, sizes)), perGroup(ends)), x, 0)
	if slices.Contains(o.Contract[0], ragged[0]) { // The groups are the first axis of the result.
		o.Batch = [2][]int{slices.Insert(o.Batch[0], 0, groupOfX), slices.Insert(o.Batch[1], 0, y.Rank())}
		return s.dot(o, x, copies(y))
	}
	s.require(len(groupOfY) == 1, "it needs one group dimension")
	o.Contract = [2][]int{append(o.Contract[0], groupOfX), append(o.Contract[1], groupOfY[0])}
	s.distinct("the batching, contracting and group dimensions", y.Rank(), o.Batch[1], o.Contract[1])
	return s.dot(o, x, y)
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
		Rounding:      s.rounding(d),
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
