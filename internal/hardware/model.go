package hardware

import "github.com/tlua/tlua/runtime/tensor"

// Model predicts what work costs on one kind of device.
type Model interface {
	// Memory is the capacity of one device, in bytes.
	Memory() int64
	// PeakFlops is the rate of its matrix units on a dtype.
	PeakFlops(d tensor.DType) float64
	// Compute returns the seconds that one kernel takes.
	Compute(k Kernel) float64
	// Communicate prices one collective or copy.
	Communicate(t Traffic) TrafficCost
}

// Kernel is one launch on one device.
type Kernel struct {
	Cost
	DType tensor.DType
	// Bytes is what it reads and writes of the device's memory.
	Bytes float64
	// Flash is the generation of FlashAttention, as in [Stack].
	Flash int
}

// Traffic is one collective, as one of its groups sees it.
type Traffic struct {
	// Kind is all_reduce, all_gather, reduce_scatter, all_to_all, permute or copy.
	Kind string
	// Bytes is the most that a device receives.
	Bytes float64
	// Group lists the ids of the devices. It is empty for a copy to or from the host.
	Group []int
}

// TrafficCost is what some traffic costs.
type TrafficCost struct {
	Seconds float64
	// Link names the slowest links that it crosses, such as "nvlink". Traffic on the same links cannot overlap.
	Link string
	// Drag is the share of its time that kernels lose by running beside it.
	Drag float64
}

// Cost is the arithmetic in a node, and the kind of kernel that does it.
type Cost struct {
	Class Class
	Flops float64
	// Product is the shape of the work of a [Matrix] op.
	Product Product
	// UnreadBytes is how much of its arguments it skips, such as the experts that no token visits.
	UnreadBytes float64
}

// Product is the shape of a batched matmul: [Batch, Rows, Depth] by [Batch, Depth, Columns].
type Product struct{ Batch, Rows, Depth, Columns int }

// Cost is that of a [Matrix] op that is this product.
func (p Product) Cost() Cost {
	multiplyAdds := float64(p.Batch) * float64(p.Rows) * float64(p.Depth) * float64(p.Columns)
	return Cost{Class: Matrix, Flops: 2 * multiplyAdds, Product: p}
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
