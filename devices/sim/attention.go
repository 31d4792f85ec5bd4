package sim

import (
	"cmp"
	"math"
)

// recomputedScores is the work of attention's gradient over its flops: five products, of which four are counted.
const recomputedScores = 5.0 / 4

// fewestRows is the height of a matrix unit's instruction, to which a GPU pads a tile of queries.
const fewestRows = 16

// attentionSeconds prices FlashAttention and its like, which store no scores.
func (c *Cluster) attentionSeconds(k Kernel) float64 {
	generation := cmp.Or(k.Flash, len(c.chip.AttentionEfficiency))
	arithmetic := k.Flops / (c.peak(k) * c.chip.AttentionEfficiency[generation-1])
	if k.Scores.Backward {
		arithmetic *= recomputedScores
	}
	if !c.chip.isGPU() || k.Scores.MeanKeys == 0 || k.Flops == 0 {
		return c.chip.KernelLatency + c.roofline(k, arithmetic)
	}
	return c.tiledAttentionSeconds(k, arithmetic)
}

// tiledAttentionSeconds gives each multiprocessor of a GPU a tile of queries at a time, for which it walks the keys.
// The heads that share a KV head share tiles. Arithmetic is the time of the scores on a full chip, with no padding.
func (c *Cluster) tiledAttentionSeconds(k Kernel, arithmetic float64) float64 {
	s, tile, multiprocessors := k.Scores, float64(c.chip.Tile), float64(c.chip.Multiprocessors)
	kvHeads := float64(s.Batch) * float64(s.KVHeads)
	rows := float64(s.Queries) * float64(s.Heads) / float64(s.KVHeads)
	scores := kvHeads * rows * s.MeanKeys
	// perKey is the time that one multiprocessor takes for a whole tile on one key.
	perKey := arithmetic / scores * tile * multiprocessors

	decodes := s.Queries < fewestRows
	if decodes {
		// There are too few tiles, so the keys are split among the multiprocessors too, in runs of some least length.
		oneRun := min(s.MeanKeys, c.kernels.DecodeKeys) * perKey
		padded := arithmetic / filled(rows, fewestRows)
		return c.kernels.DecodeLatencies*c.chip.KernelLatency + oneRun + c.roofline(k, padded)
	}
	waves := max(kvHeads*math.Ceil(rows/tile)/multiprocessors, 1)
	// Under a causal mask the tiles differ in length, and the last wave waits for the longest.
	waiting := c.kernels.Imbalance * max(float64(s.MostKeys)-s.MeanKeys, 0)
	walking := (waves*s.MeanKeys + waiting) * perKey
	return c.kernels.PrefillLatencies*c.chip.KernelLatency + c.roofline(k, walking)
}
