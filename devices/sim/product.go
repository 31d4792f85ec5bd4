package sim

import "math"

// productSeconds is the time of a matmul's arithmetic.
func (c *Cluster) productSeconds(k Kernel) float64 {
	p, peak := k.Product, c.peak(k)
	sustained := k.Flops / (peak * c.chip.MatmulEfficiency)
	switch {
	case p.Batch == 0 || p.Rows == 0 || p.Depth == 0 || p.Columns == 0:
		return sustained
	case c.chip.isGPU():
		// The efficiency is that of a full chip at its power limit. Where some multiprocessors idle, the rest run at
		// their peak.
		factorBytes := c.spec.Peaks.Nearest(k.Format()).Bytes()
		return max(sustained, c.quickestTiling(p, peak, factorBytes))
	}
	return sustained / c.systolicOccupancy(p)
}

// systolicOccupancy is the share of a systolic array's work that is not padding. The array pads the operand that it
// holds to its own size. The other streams through, 8 rows at a time.
func (c *Cluster) systolicOccupancy(p Product) float64 {
	side, rows, columns := float64(c.chip.Tile), float64(p.Rows), float64(p.Columns)
	holdingRows := filled(rows, side) * filled(columns, 8)
	holdingColumns := filled(columns, side) * filled(rows, 8)
	return filled(float64(p.Depth), side) * max(holdingRows, holdingColumns)
}

// tileScales are the sides of the tiles that a GPU's library has, as multiples of the chip's Tile.
var tileScales = [...]float64{2, 1, 0.5, 0.25}

// quickestTiling cuts the result into square tiles, and runs them in waves of one for each multiprocessor. Like a
// library, it takes the best size: small tiles fill more of the chip, but load more for each flop. Where there are
// too few it also splits the sum (split-k), and pays one more launch to add up the parts.
func (c *Cluster) quickestTiling(p Product, peak, factorBytes float64) float64 {
	multiprocessors := float64(c.chip.Multiprocessors)
	rows, columns := float64(p.Rows), float64(p.Columns)
	best := math.Inf(1)
	for _, scale := range tileScales {
		side := scale * float64(c.chip.Tile)
		tiles := float64(p.Batch) * math.Ceil(rows/side) * math.Ceil(columns/side)

		// One step of the sum multiplies a column of the first factor by a row of the second.
		multiplying := 2 * side * side / (peak / multiprocessors)
		loading := (min(rows, side) + min(columns, side)) * factorBytes / c.kernels.TileBandwidth
		step := max(multiplying, loading)

		inParts := func(parts float64) float64 {
			waves := math.Ceil(tiles * parts / multiprocessors)
			return waves * (float64(p.Depth)/parts + c.kernels.TileDepth) * step
		}
		best = min(best, inParts(1))
		for parts := 2.0; tiles*parts <= 4*multiprocessors; parts *= 2 {
			best = min(best, inParts(parts)+c.chip.KernelLatency)
		}
	}
	return best
}
