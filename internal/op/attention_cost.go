package op

import (
	"cmp"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/runtime/tensor"
)

// Cost counts the scores that positions leave visible. A mask and lengths are data, so it takes them to hide nothing.
func (o Attention) Cost(args, _ []tensor.Type) sim.Cost {
	q, k, v := args[0], args[1], args[2]
	queries, keys := q.Shape[2], k.Shape[2]
	pairs := o.visiblePairs(queries, keys)
	scores := float64(q.Shape[:2].Size()) * pairs
	depths := float64(q.Shape[3] + v.Shape[3]) // Of q·kᵀ, and of the product with v.
	cost := sim.Cost{Class: sim.Attention, Flops: 2 * scores * depths}
	cost.Scores = sim.Scores{
		Batch: q.Shape[0], Heads: q.Shape[1], KVHeads: k.Shape[1], Queries: queries,
		MostKeys: o.mostKeys(queries, keys), MeanKeys: pairs / float64(max(queries, 1)),
	}
	if keys > 0 {
		passed := float64(o.firstVisibleKey()) / float64(keys)
		cost.UnreadBytes = min(passed, 1) * (float64(k.Bytes()) + float64(v.Bytes()))
	}
	return cost
}

// mostKeys is how many the query that sees most does, or a few more.
func (o Attention) mostKeys(queries, keys int) int {
	most := keys
	if o.Causal {
		most = min(most, max(o.Diagonal+queries, 0))
	}
	switch {
	case o.Window > 0 && o.Causal:
		most = min(most, o.Window)
	case o.Window > 0:
		most = min(most, 2*o.Window-1)
	}
	return min(most, cmp.Or(o.Chunk, most))
}

// firstVisibleKey is the first that any query sees. A step of decoding with a window reads none of the cache before it.
func (o Attention) firstVisibleKey() (key int) {
	if o.Window > 0 {
		key = max(key, o.Diagonal-o.Window+1)
	}
	if o.Chunk > 0 {
		key = max(key, o.Diagonal/o.Chunk*o.Chunk)
	}
	return key
}

// visiblePairs counts the pairs of a query and a key that it sees, in one head. Four causal queries on four keys have
// 1+2+3+4 of them, with a window of 2 they have 1+2+2+2, and with chunks of 2 they have 1+2+1+2.
func (o Attention) visiblePairs(queries, keys int) float64 {
	first, end := o.Diagonal, o.Diagonal+queries
	if o.Chunk == 0 {
		return o.pairsWithin(first, end, 0, keys)
	}
	first = max(first, 0)
	if end <= first {
		return 0
	}
	inChunk := func(chunk int) float64 {
		low, high := chunk*o.Chunk, (chunk+1)*o.Chunk
		return o.pairsWithin(max(first, low), min(end, high), min(low, keys), min(high, keys))
	}
	firstChunk, lastChunk := first/o.Chunk, (end-1)/o.Chunk
	if firstChunk == lastChunk {
		return inChunk(firstChunk)
	}
	// The chunks between those two are whole, and so all alike.
	return inChunk(firstChunk) + float64(lastChunk-firstChunk-1)*inChunk(firstChunk+1) + inChunk(lastChunk)
}

// pairsWithin is visiblePairs, without chunks, for the queries at positions [first, end) and the keys [low, high).
func (o Attention) pairsWithin(first, end, low, high int) float64 {
	// These are the sums, over the queries, of where their runs of visible keys start and stop, counted from low.
	starts, stops := 0.0, float64(end-first)*float64(high-low)
	shiftedBy := func(offset int) float64 {
		return clampedSum(end+offset-low, high-low) - clampedSum(first+offset-low, high-low)
	}
	if o.Window > 0 {
		starts, stops = shiftedBy(1-o.Window), shiftedBy(o.Window)
	}
	if o.Causal {
		stops = shiftedBy(1)
	}
	return stops - starts
}

// clampedSum is the sum of min(i, limit) for i in [0, n). For 5 and 2 it is 0+1+2+2+2.
func clampedSum(n, limit int) float64 {
	rising, level := float64(max(min(n, limit), 0)), float64(max(n-limit, 0))
	return rising*(rising-1)/2 + level*float64(limit)
}
