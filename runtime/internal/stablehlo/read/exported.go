package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/tensor"
)

// The attributes that package write puts on parameters and results make a module the computation that
// it was written from.

func exportedName(attrs mlir.Dict) string {
	name, _ := attrs.Get("tlua.name").(string)
	return name
}

// isStream reports whether a parameter or a result is the random stream.
func (r *reader) isStream(attrs mlir.Dict, t tensor.Type) bool {
	marked := attrs.Get("tlua.random_stream") == true
	if marked && !t.Equal(tensor.Type{DType: tensor.U64}) {
		r.Fail("the random stream must be a 0-d u64, got %v", t)
	}
	return marked
}

// unpadded returns the type that a parameter or a result has without the padding that makes its blocks equal.
func (r *reader) unpadded(attrs mlir.Dict, t tensor.Type) tensor.Type {
	if attrs.Get("tlua.shape") == nil {
		return t
	}
	items, _ := attrs.Get("tlua.shape").([]any)
	within := func(item any, padded int) bool {
		size, ok := item.(int)
		return ok && size >= 0 && size <= padded
	}
	if !slices.EqualFunc(items, t.Shape, within) {
		r.Fail("tlua.shape must be a shape that fits in %v", t)
	}
	return tensor.Type{DType: t.DType, Shape: list.Map(items, func(item any) int { return item.(int) })}
}

// refit pads or cuts the end of each axis of x.
func (r *reader) refit(x *value, shape tensor.Shape) *value {
	switch start, step := make([]int, x.Rank()), ones(x.Rank()); slices.Compare(x.Shape, shape) {
	case -1:
		return r.apply(op.Pad{Start: start, Step: step, Shape: shape}, x)
	case 1:
		return r.apply(op.Slice{Start: start, Step: step, Shape: shape}, x)
	}
	return x
}

// unpadResults takes the padding off the results of f.
func (r *reader) unpadResults(f *mlir.Func, results []*value) []*value {
	at := 0
	for i, v := range f.Body.Return.Operands {
		for _, t := range v.Type.Tensors {
			results[at] = r.refit(results[at], r.unpadded(f.ResultAttrs[i], t).Shape)
			at++
		}
	}
	return results
}
