package sim

import (
	"cmp"
	"math"

	"github.com/tlua/tlua/internal/hardware"
)

// Compute is a roofline with a rounded corner: a kernel is bound by its matrix arithmetic or by its
// memory traffic, and fails to hide a share of the other.
func (c *Cluster) Compute(k hardware.Kernel) float64 {
	memory := k.Bytes / (c.perDevice(c.chip.MemoryBandwidth) * c.chip.MemoryEfficiency)
	arithmetic := c.arithmeticSeconds(k)
	return c.chip.KernelLatency + max(memory, arithmetic) + c.chip.Unhidden*min(memory, arithmetic)
}

// arithmeticSeconds counts only the matrix units. Memory is what limits all other work.
func (c *Cluster) arithmeticSeconds(k hardware.Kernel) float64 {
	peak := c.PeakFlops(k.DType)
	switch k.Class {
	case hardware.Matrix:
		return k.Flops / (peak * c.chip.MatmulEfficiency * c.occupancy(k.Product))
	case hardware.Attention:
		generation := cmp.Or(k.Flash, len(c.chip.AttentionEfficiency))
		return k.Flops / (peak * c.chip.AttentionEfficiency[generation-1])
	}
	return 0
}

// occupancy is the share of the matrix units' work that is not padding, for a matmul of some shape.
func (c *Cluster) occupancy(p hardware.Product) float64 {
	if p.Batch == 0 || p.Rows == 0 || p.Depth == 0 || p.Columns == 0 {
		return 1
	}
	tile := float64(c.chip.Tile)
	long, short := float64(max(p.Rows, p.Columns)), float64(min(p.Rows, p.Columns))
	if c.chip.Multiprocessors == 0 {
		// A systolic array pads the operand that it holds to its own size. The other streams through, 8 rows at a time.
		holdingLong := filled(long, tile) * filled(short, 8)
		holdingShort := filled(short, tile) * filled(long, 8)
		return filled(float64(p.Depth), tile) * max(holdingLong, holdingShort)
	}
	// A GPU cuts the result into tiles, which at the edge may be a quarter as wide. It runs them in waves of one for
	// each multiprocessor.
	tiles := float64(p.Batch) * math.Ceil(long/tile) * math.Ceil(short/tile)
	return filled(long, tile/4) * filled(short, tile/4) * filled(tiles, float64(c.chip.Multiprocessors))
}

// filled is the share of whole units that a size takes up: 192 fills 0.75 of two units of 128.
func filled(size, unit float64) float64 { return size / (math.Ceil(size/unit) * unit) }
