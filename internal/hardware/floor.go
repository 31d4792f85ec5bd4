package hardware

import (
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/runtime/tensor"
)

// Floor gives the least that kernels take on a backend. A search prunes by it, so it must never be too high.
type Floor struct {
	Backend *Backend
	// Kernel has the dtype, the precision, the generation of FlashAttention and the load that all the kernels have.
	Kernel sim.Kernel
}

// vast is so much work that the cost of starting a kernel vanishes.
const vast = 1e24

// A foreign model may need a real op and shape, and refuse an absurd one. These are large and still plausible.
const (
	largeSide  = 1 << 14
	largeHeads = 32
	headWidth  = 128
	largeBytes = 1 << 32
)

// PerProductFlop is the seconds of one flop of a matmul.
func (f Floor) PerProductFlop() float64 {
	return f.perFlop("dot", sim.Product{Batch: 1, Rows: largeSide, Depth: largeSide, Columns: largeSide}.Cost())
}

// PerAttentionFlop is the seconds of one flop of an attention.
func (f Floor) PerAttentionFlop() float64 {
	scores := sim.Scores{
		Batch: 1, Heads: largeHeads, KVHeads: largeHeads, Queries: largeSide, MostKeys: largeSide, MeanKeys: largeSide,
	}
	const flops = 4.0 * largeHeads * largeSide * largeSide * headWidth
	return f.perFlop("attention", sim.Cost{Class: sim.Attention, Flops: flops, Scores: scores})
}

// perFlop holds a foreign model to its peak, since nothing says which kernels it favours. If a large one beats even
// that, as when a script halves the usual prices, it goes by that kernel.
func (f Floor) perFlop(op string, large sim.Cost) float64 {
	if !f.Backend.Foreign {
		return f.seconds(op, sim.Cost{Class: large.Class, Flops: vast}, 0) / vast
	}
	atPeak := 1 / f.Backend.Model.Spec().Peaks.Rate(f.Kernel.Format())
	return min(atPeak, f.seconds(op, large, 0)/large.Flops)
}

// PerByte is the seconds of one byte of memory traffic.
func (f Floor) PerByte() float64 {
	model := f.Backend.Model
	switch bandwidth := model.Spec().MemoryBandwidth; {
	case !f.Backend.Foreign:
		return model.Compute(sim.Kernel{Bytes: vast}) / vast
	case bandwidth == 0:
		return 0
	default:
		return min(1/bandwidth, model.Compute(sim.Kernel{DType: tensor.F32, Bytes: largeBytes})/largeBytes)
	}
}

// Products returns a function for the seconds of a matmul.
func (f Floor) Products() func(sim.Product) float64 {
	if f.Backend.Foreign {
		perFlop := f.PerProductFlop()
		return func(p sim.Product) float64 { return p.Cost().Flops * perFlop }
	}
	return func(p sim.Product) float64 {
		rows, depth, columns := float64(p.Rows), float64(p.Depth), float64(p.Columns)
		elements := float64(p.Batch) * (rows*depth + depth*columns + rows*columns)
		return f.seconds("dot", p.Cost(), elements*float64(f.Kernel.DType.Size()))
	}
}

func (f Floor) seconds(op string, cost sim.Cost, bytes float64) float64 {
	k := f.Kernel
	cost.Precision = k.Precision
	k.Op, k.Cost, k.Bytes = op, cost, bytes
	return f.Backend.Model.Compute(k)
}
