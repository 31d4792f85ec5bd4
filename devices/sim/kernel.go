package sim

import (
	"cmp"
	"math"

	"github.com/tlua/tlua/internal/hardware"
)

// Compute is a roofline with a rounded corner: a kernel is bound by its matrix arithmetic or by its
// memory traffic, and fails to hide a share of the other.
func (c *Cluster) Compute(k hardware.Kernel) float64 {
	memory, arithmetic := k.Bytes/(c.share(c.chip.MemoryBandwidth)*c.chip.MemoryEfficiency), 0.0
	switch peak := c.PeakFlops(k.DType); k.Class {
	case hardware.Matrix:
		arithmetic = k.Flops / (peak * c.chip.MatmulEfficiency * c.occupancy(k.Product))
	case hardware.Attention:
		efficiencies := c.chip.AttentionEfficiency
		arithmetic = k.Flops / (peak * efficiencies[cmp.Or(k.Flash, len(efficiencies))-1])
	}
	return c.chip.KernelLatency + max(memory, arithmetic) + c.chip.Unhidden*min(memory, arithmetic)
}

// occupancy is the share of the matrix units' work that a product has a use for. A systolic array pads
// what it holds, the depth and the columns, to its side. A GPU cuts the result into tiles, and runs
// them in waves of one for each multiprocessor. Tiles at the edge may be a quarter as wide.
func (c *Cluster) occupancy(p hardware.Product) float64 {
	if p.Batch == 0 || p.Rows == 0 || p.Depth == 0 || p.Columns == 0 {
		return 1
	}
	tile, long, short := float64(c.chip.Tile), float64(max(p.Rows, p.Columns)), float64(min(p.Rows, p.Columns))
	filled := func(size, unit float64) float64 { return size / (math.Ceil(size/unit) * unit) }
	if c.chip.Multiprocessors == 0 {
		return filled(float64(p.Depth), tile) * max(filled(long, tile)*filled(short, 8), filled(short, tile)*filled(long, 8))
	}
	tiles := float64(p.Batch) * math.Ceil(long/tile) * math.Ceil(short/tile)
	return filled(long, tile/4) * filled(short, tile/4) * filled(tiles, float64(c.chip.Multiprocessors))
}
