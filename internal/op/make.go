package op

import (
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

func makers() []Def {
	filled := func(fill float64) func(c *call) *value {
		return func(c *call) *value { return full(c.Builder, c.shape("shape"), fill, c.dtype(tensor.F32)) }
	}
	like := func(fill float64) func(c *call) *value {
		return func(c *call) *value {
			x := c.tensor("x")
			return ShardedLike(full(c.Builder, x.Shape, fill, c.dtype(x.DType)), x)
		}
	}
	return []Def{{
		Name:      "tensor",
		Signature: "data, dtype?, {attr}",
		build:     fromData,
		Doc:       "A tensor from a number, a boolean or nested lists of them: f32, or bool for booleans.",
		Samples:   samples{{[]any{[]int{1, 2}, []int{3, 4}}}, {[]any{true, false}}, {7, "i8"}},
	}, {
		Name:      "from_bytes",
		Signature: "text, dtype?, {attr}",
		build:     fromBytes,
		Doc:       "A vector from the little-endian bytes of a string; u8 by default.",
		Samples:   samples{{"tensor"}, {"tensor", "u16"}},
	}, {
		Name:      "zeros",
		Signature: "shape, dtype?, {attr}",
		build:     filled(0),
		Doc:       "A tensor of zeros.",
		Samples:   samples{{[]int{3, 4}}},
	}, {
		Name:      "ones",
		Signature: "shape, dtype?, {attr}",
		build:     filled(1),
		Doc:       "A tensor of ones.",
		Samples:   samples{{[]int{3, 4}, "i32"}},
	}, {
		Name:      "full",
		Signature: "shape, value, dtype?, {attr}",
		Doc:       "A tensor filled with a number, a boolean or a 0-d tensor.",
		Samples:   samples{{[]int{3, 4}, floats()}},
		build: func(c *call) *value {
			fill := c.operand("value")
			return full(c.Builder, c.shape("shape"), fill, c.dtype(literalType(fill)))
		},
	}, {
		Name:      "zeros_like",
		Signature: "x, dtype?",
		build:     like(0),
		Doc:       "Zeros with the shape, dtype and sharding of x.",
		Samples:   samples{{floats(5, 4)}},
	}, {
		Name:      "ones_like",
		Signature: "x, dtype?",
		build:     like(1),
		Doc:       "Ones with the shape, dtype and sharding of x.",
		Samples:   samples{{floats(5, 4)}},
	}, {
		Name:      "arange",
		Signature: "start, stop?, step?, {dtype, attr}",
		build:     arange,
		Doc: "The numbers from start up to but not including stop, or from 0 given one argument: i32 if all " +
			"are whole.",
		Samples: samples{{7}, {5, -3, -2}, {0, 1, 0.15}},
	}, {
		Name:      "linspace",
		Signature: "start, stop, count?, {dtype, attr}",
		build:     linspace,
		Doc:       "count (by default 50) evenly spaced numbers from start to stop, both included.",
		Samples:   samples{{-1, 2, 7}},
	}, {
		Name:      "eye",
		Signature: "rows, columns?, dtype?, {attr}",
		Doc:       "A matrix with ones on its diagonal.",
		Samples:   samples{{4}, {3, 5, "i32"}},
		build: func(c *call) *value {
			if name, ok := c.args["columns"].(string); ok && !c.has("dtype") {
				c.args["columns"], c.args["dtype"] = nil, name
			}
			rows := c.atLeast(0, "rows", 0)
			shape := tensor.Shape{rows, c.atLeast(0, "columns", rows)}
			onDiagonal := pointwise("eq", indicesAlong(c.Builder, shape, 0), indicesAlong(c.Builder, shape, 1))
			return cast(onDiagonal, c.dtype(tensor.F32))
		},
	}}
}

func full(b *graph.Builder, shape tensor.Shape, fill any, d tensor.DType) *value {
	return broadcastTo(literal(b, fill, d), shape)
}

// Zeros adds a tensor of zeros to a builder.
func Zeros(b *graph.Builder, t tensor.Type) *graph.Value { return full(b, t.Shape, 0, t.DType) }

// indicesAlong gives each element its index along an axis.
func indicesAlong(b *graph.Builder, shape tensor.Shape, axis int) *value {
	return b.Apply(Iota{Type: tensor.Type{DType: indexDType(shape[axis]), Shape: shape}, Axis: axis})[0]
}

// indexDType is the dtype of indices into an axis of the given size.
func indexDType(size int) tensor.DType {
	if size > math.MaxInt32 {
		return tensor.I64
	}
	return tensor.I32
}
