package fused

import (
	"iter"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// diagonalBlock is the height of the blocks that the causal diagonal crosses.
// Lower blocks follow it more closely, but are less efficient.
const diagonalBlock = 32

// A Mask is a [batch, head, query, key] tensor that is true where a query may
// see a key. Strides may be zero. Nil Data hides nothing.
type Mask struct {
	Data    []bool
	Strides [4]int
}

// start returns the index of the first query of s and the given key.
func (m *Mask) start(s span, key int) int {
	return s.batch*m.Strides[0] + s.head*m.Strides[1] + s.first*m.Strides[2] + key*m.Strides[3]
}

// holds reports whether value occurs in b.
func (m *Mask) holds(b block, value bool) bool {
	queries := b.queries.count
	if m.Strides[2] == 0 {
		queries = 1
	}
	start := m.start(b.queries, b.key)
	for i := range queries {
		for j := range b.keys {
			if m.Data[start+i*m.Strides[2]+j*m.Strides[3]] == value {
				return true
			}
		}
	}
	return false
}

// A block pairs consecutive keys with the queries of a span that might see them.
type block struct {
	key, keys int
	queries   span
	skip      int // how many queries at the start of the span were left out
}

// visibleBlocks yields blocks that cover what s sees of the keys [lo, hi).
func (p *Attention) visibleBlocks(s span, lo, hi int) iter.Seq[block] {
	return func(yield func(block) bool) {
		for b := p.blockAt(s, lo, hi); b.keys > 0; b = p.blockAt(s, b.key+b.keys, hi) {
			if (p.Mask.Data == nil || p.Mask.holds(b, true)) && !yield(b) {
				return
			}
		}
	}
}

// blockAt returns the block that starts at key. It has no keys if s sees no
// more of them below end.
func (p *Attention) blockAt(s span, key, end int) block {
	b := block{key: key, keys: min(keyBlock, end-key), queries: s}
	if !p.Causal {
		return b
	}
	// Query i of the span sees the keys of the block up to number reach+i.
	reach := p.reach(b)
	b.keys = min(b.keys, reach+s.count, (max(reach, 0)/diagonalBlock+1)*diagonalBlock)
	b.skip = max(-reach, 0) / scratch.Line * scratch.Line
	b.queries.first += b.skip
	b.queries.count -= b.skip
	return b
}

// reach is the last key that causality shows b's first query, counted from b.key.
func (p *Attention) reach(b block) int {
	return b.queries.first + min(max(p.Diagonal, -p.Queries), p.Keys) - b.key
}

// hide sets the scores of b to -Inf where a query does not see a key.
func (p *Attention) hide(scores []float32, b block) {
	if p.Causal {
		reach := p.reach(b)
		for j := max(reach+1, 0); j < b.keys; j++ {
			kernel.Fill(scores[j*queryBlock:][:j-reach], -infinity)
		}
	}
	m := &p.Mask
	if m.Data == nil || !m.holds(b, false) {
		return
	}
	start, hidden := m.start(b.queries, b.key), -infinity
	for j := range b.keys {
		row := scores[j*queryBlock:][:b.queries.count]
		for i := range row {
			if !m.Data[start+i*m.Strides[2]+j*m.Strides[3]] {
				row[i] = hidden
			}
		}
	}
}
