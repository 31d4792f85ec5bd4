package sim

import (
	"cmp"
	"fmt"

	"github.com/tlua/tlua/runtime/tensor"
)

// Kernel is one launch on one device: an op on the device's blocks, with the ops that are fused into it.
type Kernel struct {
	// Op is a name such as "dot", "attention" or that of a custom op. It is empty for a plain pass over memory.
	Op string
	Cost
	// DType is that of the factors of a [Matrix] or [Attention] kernel, and of the result of any other.
	DType tensor.DType
	// Bytes is what it reads and writes of the device's memory.
	Bytes float64
	// Flash is the generation of FlashAttention that the framework has, from 1 to 3, or 0 for the best there is.
	Flash int
	// Sustained says that the device has long been busy, as in training.
	Sustained bool
}

// Format is the arithmetic that the kernel asks for: that of its dtype, unless its precision is coarser.
func (k Kernel) Format() Format { return FormatOf(k.DType).coarser(k.Precision) }

// String describes the kernel for an error, as in "dot in fp8 (2e+09 flops, 4e+06 bytes)".
func (k Kernel) String() string {
	name := cmp.Or(k.Op, "a pass over memory")
	if k.Class.UsesMatrixUnits() {
		name += " in " + k.Format().String()
	}
	return fmt.Sprintf("%s (%.3g flops, %.3g bytes)", name, k.Flops, k.Bytes)
}

// Cost is what an op says of its own work.
type Cost struct {
	Class Class
	// Precision, unless zero, is a format that the factors may be rounded to.
	Precision Format
	// RoundedAlready says that an earlier product has done so.
	RoundedAlready bool
	Flops          float64
	// Product is the shape of a [Matrix] op, and Scores that of an [Attention]. Either is zero where it is not known.
	Product Product
	Scores  Scores
	// UnreadBytes is how much of its arguments it skips, such as the experts that no token visits. The Bytes of a
	// [Kernel] are without them.
	UnreadBytes float64
}

// Product is the shape of a batched matmul: [Batch, Rows, Depth] by [Batch, Depth, Columns].
type Product struct {
	Batch   int `json:"batch"`
	Rows    int `json:"rows"`
	Depth   int `json:"depth"`
	Columns int `json:"columns"`
}

// Cost is that of a [Matrix] op that is this product.
func (p Product) Cost() Cost {
	multiplyAdds := float64(p.Batch) * float64(p.Rows) * float64(p.Depth) * float64(p.Columns)
	return Cost{Class: Matrix, Flops: 2 * multiplyAdds, Product: p}
}

// Scores is the shape of an attention. Four causal queries on their own four keys have 4 MostKeys and 2.5 MeanKeys.
type Scores struct {
	Batch   int `json:"batch"`
	Heads   int `json:"heads"`
	KVHeads int `json:"kv_heads"`
	Queries int `json:"queries"`
	// MostKeys is the most that one query sees, and MeanKeys the mean over the queries.
	MostKeys int     `json:"most_keys"`
	MeanKeys float64 `json:"mean_keys"`
	// Backward marks the gradient. Its flops are those of four products, without the scores that it computes again.
	Backward bool `json:"backward"`
}

// Class says what limits the speed of a kernel.
type Class uint8

// The classes of kernel.
const (
	Streaming   Class = iota // reads its arguments and writes its results once
	Elementwise              // fuses with neighbouring ops
	Reindexing               // only changes how its one argument is indexed
	Matrix                   // runs on the matrix units
	Attention                // runs on the matrix units, with softmax between the matmuls
)

// UsesMatrixUnits reports whether the class is [Matrix] or [Attention].
func (c Class) UsesMatrixUnits() bool { return c == Matrix || c == Attention }

// String is the name that scripts use, such as "matrix".
func (c Class) String() string {
	return [...]string{"streaming", "elementwise", "reindexing", "matrix", "attention"}[c]
}
