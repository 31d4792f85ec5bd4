package write

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// combiner returns the region that combines two terms.
func (b *block) combiner(c mesh.Combiner, d tensor.DType) string {
	return b.region([]tensor.Type{{DType: d}, {DType: d}}, func(b *block, terms []value) []value {
		return []value{b.pointwise(op.Combining(c), terms...)}
	})
}

func (b *block) reduce(o op.Reduce, t tensor.Type, x value) value {
	x = b.widen(x)
	identity, wide := b.constant(op.Identity(o.Combiner, x.DType)), withShape(x.Type, t.Shape)
	combining, _ := op.Combining(o.Combiner).StableHLO([]tensor.Type{x.Type})
	total := b.define(wide, "stablehlo.reduce(%s init: %s) applies %s across dimensions = %s : %s",
		x.name, identity.name, combining, intList(o.Axes), signature([]value{x, identity}, wide))
	return b.convert(total, t.DType)
}

// cumSum is a window as long as the axis, which XLA knows to compute in linear time.
func (b *block) cumSum(o op.CumSum, x value) value {
	terms, length := b.widen(x), x.Shape[o.Axis]
	beforeAndAfter := []int{length - 1, 0}
	if o.Reverse {
		slices.Reverse(beforeAndAfter)
	}
	padding := list.With(slices.Repeat([][]int{{0, 0}}, x.Rank()), o.Axis, beforeAndAfter)
	window := list.With(ones(x.Rank()), o.Axis, length)
	settings := fmt.Sprintf("padding = %s, window_dimensions = %s", matrix(padding), array(window))
	args := []value{terms, b.full(tensor.Type{DType: terms.DType}, 0)}
	sums := b.generic("stablehlo.reduce_window", typesOf(args[:1]), args, settings, b.combiner(mesh.Sum, terms.DType))
	return b.convert(sums[0], x.DType)
}
