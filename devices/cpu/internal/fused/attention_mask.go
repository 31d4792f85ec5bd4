package fused

import (
	"bytes"
	"iter"
	"unsafe"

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
	var buffer [keyBlock]bool
	for i := range queries {
		if contains(m.row(&buffer, b, i), value) {
			return true
		}
	}
	return false
}

// contains is [slices.Contains] at the speed of a vectorised search for a byte.
func contains(bools []bool, value bool) bool {
	asBytes := unsafe.Slice((*byte)(unsafe.Pointer(&bools[0])), len(bools))
	return bytes.IndexByte(asBytes, *(*byte)(unsafe.Pointer(&value))) >= 0
}

// row returns what query i of b may see of its keys. It uses buffer if that is not contiguous.
func (m *Mask) row(buffer *[keyBlock]bool, b block, i int) []bool {
	data := m.Data[m.start(b.queries, b.key)+i*m.Strides[2]:]
	if m.Strides[3] == 1 {
		return data[:b.keys]
	}
	for j := range b.keys {
		buffer[j] = data[j*m.Strides[3]]
	}
	return buffer[:b.keys]
}

// hide sets the scores of b to -Inf where m is false.
func (m *Mask) hide(scores []float32, b block) {
	memory := scratch.Get(queryBlock*keyBlock, keyBlock*queryBlock, queryBlock)
	defer memory.Release()
	byQuery, byKey := memory.Take(queryBlock*keyBlock), memory.Take(keyBlock*queryBlock)
	hidden := memory.Take(queryBlock)
	queries, buffer := b.queries.count, new([keyBlock]bool)
	for i := range queries {
		kernel.WidenBool(byQuery[i*keyBlock:][:b.keys], m.row(buffer, b, i))
	}
	kernel.Transpose(byKey, queryBlock, byQuery, keyBlock, queries, b.keys)
	kernel.Fill(hidden, -infinity)
	for j := range b.keys {
		row := scores[j*queryBlock:][:queries]
		kernel.Select(row, byKey[j*queryBlock:], row, hidden)
	}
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
	seenByLastQuery := reach + s.count
	upToDiagonal := (max(reach, 0)/diagonalBlock + 1) * diagonalBlock
	b.keys = min(b.keys, seenByLastQuery, upToDiagonal)

	// The first queries may see none of these keys. Whole vectors of them are left out.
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
	if p.Mask.Data != nil && p.Mask.holds(b, false) {
		p.Mask.hide(scores, b)
	}
}
