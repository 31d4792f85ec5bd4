package sim

import (
	"cmp"
	"math"

	"github.com/tlua/tlua/runtime/tensor"
)

// kernelLibrary holds the constants of a GPU's kernels that are taken to be the same on every chip.
type kernelLibrary struct {
	// TileBandwidth is the bytes a second that one multiprocessor loads from the chip's cache.
	TileBandwidth float64 `json:"tile_bandwidth"`
	// TileDepth is the time to start a matmul's tile and to store it, as so many more steps of the sum.
	TileDepth float64 `json:"tile_depth"`
	// RoundingEfficiency is the share of the bandwidth that rounding to fp8 or fp4 gets, as it finds scales too.
	RoundingEfficiency float64 `json:"rounding_efficiency"`
	// PrefillLatencies and DecodeLatencies are the fixed cost of an attention, in the chip's kernel latencies.
	PrefillLatencies float64 `json:"prefill_latencies"`
	DecodeLatencies  float64 `json:"decode_latencies"`
	// Imbalance is how often an attention waits for what its longest tile takes beyond the mean one.
	Imbalance float64 `json:"imbalance"`
	// DecodeKeys is the shortest run of keys that decoding hands to one multiprocessor.
	DecodeKeys float64 `json:"decode_keys"`
}

// Compute implements [Model].
func (c *Cluster) Compute(k Kernel) float64 {
	switch k.Class {
	case Matrix:
		return c.chip.KernelLatency + c.roofline(k, c.productSeconds(k))
	case Attention:
		return c.attentionSeconds(k)
	}
	efficiency := c.chip.MemoryEfficiency
	rounds := k.Class == Elementwise && (k.Format() == FP8 || k.Format() == FP4)
	if rounds && c.chip.isGPU() {
		efficiency = min(efficiency, c.kernels.RoundingEfficiency)
	}
	return c.chip.KernelLatency + max(k.Bytes/(c.spec.MemoryBandwidth*efficiency), c.vectorSeconds(k))
}

// vectorSeconds is the time of arithmetic off the matrix units, which is in f32 or f64. It exceeds the memory traffic
// only in a kernel such as a factorisation, which uses each element many times.
func (c *Cluster) vectorSeconds(k Kernel) float64 {
	if k.Class != Streaming {
		return 0
	}
	format := F32
	if k.DType == tensor.F64 {
		format = F64
	}
	return k.Flops / c.spec.Peaks.Rate(format)
}

// roofline has a rounded corner: a kernel on the matrix units is bound by its arithmetic or by its memory traffic, and
// fails to hide a share of the other.
func (c *Cluster) roofline(k Kernel, arithmetic float64) float64 {
	efficiency := max(c.chip.StreamEfficiency, c.chip.MemoryEfficiency)
	memory := k.Bytes / (c.spec.MemoryBandwidth * efficiency)
	if k.Sustained {
		arithmetic /= cmp.Or(c.chip.SustainedEfficiency, 1)
	}
	return max(memory, arithmetic) + c.chip.Unhidden*min(memory, arithmetic)
}

// peak is the rate of the matrix units on a kernel. Power and the scales keep a narrow format from its nominal one.
func (c *Cluster) peak(k Kernel) float64 {
	nominal := c.spec.Peaks.Rate(k.Format())
	if nominal <= c.spec.Peaks.Flops {
		return nominal
	}
	doublings := math.Log2(nominal / c.spec.Peaks.Flops)
	return nominal * math.Pow(cmp.Or(c.chip.NarrowEfficiency, 1), doublings)
}

// filled is the share of whole units that a size takes up: 192 fills 0.75 of two units of 128.
func filled(size, unit float64) float64 { return size / (math.Ceil(size/unit) * unit) }
