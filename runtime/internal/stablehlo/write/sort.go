package write

import (
	"fmt"
	"math"

	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

func (b *block) argSort(o op.ArgSort, t tensor.Type, keys value) value {
	kind := comparisonType(keys.DType)
	if keys.DType.IsFloat() {
		keys, kind = b.canonical(keys), "TOTALORDER"
	}
	isTopK := o.Descending && o.Axis == keys.Rank()-1 && o.Count < keys.Shape[o.Axis]
	if isTopK && t.DType == tensor.I32 && keys.DType != tensor.Bool {
		results := []tensor.Type{withShape(keys.Type, t.Shape), t}
		const format = "chlo.top_k(%s, k = %d) : %s -> (%s)"
		return b.defineAll(results, format, keys.name, o.Count, typeText(keys.Type), joined(results, typeText))[1]
	}
	comesBefore := op.Pointwise("lt")
	if o.Descending {
		comesBefore = "gt"
	}
	key, index := tensor.Type{DType: keys.DType}, tensor.Type{DType: t.DType}
	comparator := b.region([]tensor.Type{key, key, index, index}, func(b *block, pairs []value) []value {
		return []value{b.compare(comesBefore, pairs[0], pairs[1], kind)}
	})
	args := []value{keys, b.iota(withShape(t, keys.Shape), o.Axis)}
	settings := fmt.Sprintf("dimension = %d : i64, is_stable = true", o.Axis)
	order := b.generic("stablehlo.sort", typesOf(args), args, settings, comparator)[1]
	return b.truncate(order, t.Shape)
}

// canonical gives floats one zero and one NaN, so that XLA's total order is ours. That order tells -0 from 0, and puts
// a NaN first if its sign is set.
func (b *block) canonical(x value) value {
	zero := b.full(x.Type, 0)
	x = b.where(b.pointwise("eq", x, zero), zero, x)
	return b.where(b.pointwise("ne", x, x), b.full(x.Type, math.NaN()), x)
}
