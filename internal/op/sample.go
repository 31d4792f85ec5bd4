package op

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// Sample stands for a tensor among the sample arguments of an op.
type Sample struct {
	typ  tensor.Type
	draw func(r *rand.Rand, values []float64)
}

// Tensor draws values on which the op is defined. A floating sample takes the given dtype.
func (s Sample) Tensor(r *rand.Rand, float tensor.DType) *tensor.Tensor {
	t := s.typ
	if t.DType.IsFloat() {
		t.DType = float
	}
	x, values := tensor.New(t), make([]float64, t.Shape.Size())
	s.draw(r, values)
	x.SetFloats(values)
	return x
}

// Fill returns sample arguments with what next gives in place of each [Sample], always in the same order.
func Fill[T any](args []any, next func(Sample) T) []any {
	var fill func(arg any) any
	fill = func(arg any) any {
		switch arg := arg.(type) {
		case Sample:
			return next(arg)
		case []any:
			return list.Map(arg, fill)
		case map[string]any:
			options := map[string]any{}
			for _, key := range slices.Sorted(maps.Keys(arg)) {
				options[key] = fill(arg[key])
			}
			return options
		}
		return arg
	}
	return list.Map(args, fill)
}

// samples is shorthand for the argument lists of a row.
type samples = [][]any

func between(d tensor.DType, low, high float64, shape []int) Sample {
	return Sample{tensor.Type{DType: d, Shape: shape}, func(r *rand.Rand, values []float64) {
		for i := range values {
			values[i] = low + (high-low)*r.Float64()
			if !d.IsFloat() {
				values[i] = math.Floor(values[i])
			}
		}
	}}
}

// ascending draws lines that are sorted along the last axis.
func ascending(shape ...int) Sample {
	unsorted := floats(shape...)
	return Sample{unsorted.typ, func(r *rand.Rand, values []float64) {
		unsorted.draw(r, values)
		for line := range slices.Chunk(values, shape[len(shape)-1]) {
			slices.Sort(line)
		}
	}}
}

func floats(shape ...int) Sample    { return between(tensor.F32, -1.4, 1.4, shape) }
func positives(shape ...int) Sample { return between(tensor.F32, 0.4, 2, shape) }
func bools(shape ...int) Sample     { return between(tensor.Bool, 0, 2, shape) }
func ints(low, high int, shape ...int) Sample {
	return between(tensor.I32, float64(low), float64(high), shape)
}
