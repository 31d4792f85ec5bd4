package fused

import (
	"iter"
	"math"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// diagonalBlock is the height of the blocks that the causal diagonal crosses.
// Lower blocks follow it more closely, but are less efficient.
const diagonalBlock = 32

// A block pairs consecutive keys with the queries of a span that might see them.
type block struct {
	key, keys int
	queries   span
	skip      int // how many queries at the start of the span were left out
}

// row returns the part of a block of scores that is for key j of b.
func (b *block) row(scores []float32, j int) []float32 {
	return scores[j*queryBlock:][:b.queries.count]
}

// filled returns how many keys a row of the batch has.
func (p *Attention) filled(batch int) int {
	if p.Lengths.Data == nil {
		return p.Keys
	}
	return int(p.Lengths.Data[batch*p.Lengths.Strides[0]])
}

// position returns where the first query of s is among the keys.
func (p *Attention) position(s span) int {
	const farAway = 1 << 29 // Nothing that is added to it overflows.
	origin := min(max(p.Diagonal, -p.Queries-farAway), p.Keys+farAway) - (p.Keys - p.filled(s.batch))
	if p.headsAsQueries {
		return origin
	}
	return origin + s.first
}

// keysAround returns the run of keys [lo, hi) that a query at a position may see, if the mask lets it. Neither end
// moves back as the position grows. At position 5 a causal window of 3 gives [3, 6), and chunks of 4 give [4, 8).
func (p *Attention) keysAround(position, filled int) (lo, hi int) {
	hi = filled
	if p.Causal {
		hi = min(hi, position+1)
	}
	if p.Window > 0 {
		lo, hi = position-p.Window+1, min(hi, position+p.Window)
	}
	if p.Chunk > 0 {
		if position < 0 {
			return 0, 0
		}
		start := position / p.Chunk * p.Chunk
		lo, hi = max(lo, start), min(hi, start+p.Chunk)
	}
	return max(lo, 0), max(hi, 0)
}

// keysOfSpan returns the part of the keys [lo, hi) that the queries of s may see between them.
func (p *Attention) keysOfSpan(s span, lo, hi int) (int, int) {
	position, filled := p.position(s), p.filled(s.batch)
	first, end := p.keysAround(position, filled)
	if !p.headsAsQueries {
		_, end = p.keysAround(position+s.count-1, filled)
	}
	return max(lo, first), min(hi, end)
}

// visibleBlocks yields blocks that cover what s sees of the keys [lo, hi).
func (p *Attention) visibleBlocks(s span, lo, hi int) iter.Seq[block] {
	return func(yield func(block) bool) {
		for key, end := p.keysOfSpan(s, lo, hi); key < end; {
			b := p.blockAt(s, key, end)
			if (p.Mask.Data == nil || maskHolds(&p.Mask, b, true)) && !yield(b) {
				return
			}
			key += b.keys
		}
	}
}

// blockAt returns the block that starts at key, and stops at end or before.
func (p *Attention) blockAt(s span, key, end int) block {
	b := block{key: key, keys: min(keyBlock, end-key), queries: s}
	if !p.Causal || p.headsAsQueries {
		return b
	}
	// Query i of the span sees the keys of the block up to number reach+i.
	reach := p.position(s) - key
	upToDiagonal := (max(reach, 0)/diagonalBlock + 1) * diagonalBlock
	b.keys = min(b.keys, upToDiagonal)

	// The first queries may see none of these keys. Whole vectors of them are left out.
	b.skip = max(-reach, 0) / scratch.Line * scratch.Line
	b.queries.first += b.skip
	b.queries.count -= b.skip
	return b
}

// hideByPosition sets the scores of b to -Inf where a key is outside a query's run. For each key, the queries that
// see it are a run too, so this fills the two ends of its row.
func (p *Attention) hideByPosition(scores []float32, b *block) {
	position, count := p.position(b.queries), b.queries.count
	seenFrom, _ := p.queriesAround(b.key + b.keys - 1)
	_, seenUntil := p.queriesAround(b.key)
	allSeeAll := seenFrom <= position && position+count <= seenUntil
	if allSeeAll || p.headsAsQueries {
		return
	}
	for j := range b.keys {
		first, end := p.queriesAround(b.key + j)
		row := b.row(scores, j)
		if first > position {
			kernel.Fill(row[:min(first-position, count)], -infinity)
		}
		if end < position+count {
			kernel.Fill(row[max(end-position, 0):], -infinity)
		}
	}
}

// queriesAround is the converse of keysAround: the run of positions [lo, hi) from which a filled key may be seen.
func (p *Attention) queriesAround(key int) (lo, hi int) {
	lo, hi = math.MinInt, math.MaxInt
	if p.Window > 0 {
		lo, hi = key-p.Window+1, key+p.Window
	}
	if p.Causal {
		lo = key
	}
	if p.Chunk > 0 {
		start := key / p.Chunk * p.Chunk
		lo, hi = max(lo, start), min(hi, start+p.Chunk)
	}
	return lo, hi
}
