package tokenizer

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// bpe is byte-pair encoding (Sennrich et al., 2016). A word starts as its characters. Of the neighbours that the list
// of merges can join, those that come first in it are joined, again and again.
type bpe struct {
	*modelSpec
	merges map[[2]int32]merge
	// bytes is nil without byte fallback.
	bytes *byteTokens
}

type merge struct{ rank, joined int32 }

func newBPE(m *modelSpec) (model, error) {
	if m.Dropout != 0 {
		return nil, fmt.Errorf("BPE with a dropout of %v is not supported: its ids are random", m.Dropout)
	}
	b := &bpe{modelSpec: m, merges: make(map[[2]int32]merge, len(m.Merges))}
	if m.ByteFallback {
		b.bytes = m.Vocab.byteTokens()
	}
	for rank, pair := range m.Merges {
		var ids [3]int32
		for i, token := range [3]string{pair[0], pair[1], pair[0] + strings.TrimPrefix(pair[1], m.Prefix)} {
			id, ok := m.Vocab.ids[token]
			if !ok {
				return nil, fmt.Errorf("merge %d needs the token %.40q, which the vocabulary lacks", rank+1, token)
			}
			ids[i] = id
		}
		b.merges[[2]int32{ids[0], ids[1]}] = merge{int32(rank), ids[2]}
	}
	m.Merges = nil
	return b, nil
}

// symbol is a token in a doubly linked list, which shrinks as symbols are merged.
type symbol struct{ id, previous, next int32 }

// none is the neighbour of a symbol at either end, and the id of one that was merged into the one before it.
const none = -1

func (b *bpe) encode(e *encoder, word string) {
	if b.IgnoreMerges {
		if id, ok := b.Vocab.ids[word]; ok {
			e.ids = append(e.ids, id)
			return
		}
	}
	b.spell(e, word)
	if len(e.symbols) == 0 {
		return
	}
	b.mergeAll(e)
	for at := int32(0); at != none; at = e.symbols[at].next {
		e.ids = append(e.ids, e.symbols[at].id)
	}
}

// spell makes a symbol of each character of a word.
func (b *bpe) spell(e *encoder, word string) {
	e.symbols = e.symbols[:0]
	push := func(id int32) {
		at := int32(len(e.symbols))
		e.symbols = append(e.symbols, symbol{id, at - 1, at + 1})
	}
	afterUnknown := false
	for start, r := range word {
		e.guard.Work(1)
		end := start + utf8.RuneLen(r)
		token := word[start:end]
		if start > 0 && b.Prefix != "" {
			token = b.Prefix + token
		}
		if end == len(word) && b.Suffix != "" {
			token += b.Suffix
		}
		id, isKnown := b.Vocab.ids[token]
		isUnknown := !isKnown && !b.bytes.canSpell(token)
		switch {
		case isKnown:
			push(id)
		case !isUnknown:
			for _, each := range []byte(token) {
				push(b.bytes[each])
			}
		case b.UnknownToken == nil: // The model was trained with such characters dropped.
		case !afterUnknown || !b.FuseUnknown:
			unknown, err := b.unknownID()
			e.guard.Check(err)
			push(unknown)
		}
		afterUnknown = isUnknown
	}
	if len(e.symbols) > 0 {
		e.symbols[len(e.symbols)-1].next = none
	}
}

// mergeAll takes merges from a priority queue, so that a word of n characters costs n log n.
func (b *bpe) mergeAll(e *encoder) {
	symbols := e.symbols
	mergeAt := func(left int32) (merge, bool) {
		if left == none || symbols[left].next == none {
			return merge{}, false
		}
		m, ok := b.merges[[2]int32{symbols[left].id, symbols[symbols[left].next].id}]
		return m, ok
	}
	offer := func(left int32) {
		e.guard.Work(1)
		if m, ok := mergeAt(left); ok {
			e.merges.push(m.rank, left)
		}
	}
	for left := range symbols {
		offer(int32(left))
	}
	for len(e.merges) > 0 {
		rank, left := e.merges.pop()
		m, ok := mergeAt(left)
		if !ok || m.rank != rank {
			continue // One of the two has been merged with another since.
		}
		right := &symbols[symbols[left].next]
		symbols[left].id, symbols[left].next = m.joined, right.next
		if right.next != none {
			symbols[right.next].previous = left
		}
		right.id = none
		offer(symbols[left].previous)
		offer(left)
	}
}

// mergeQueue is a binary heap of merges: the lowest rank first, and of equal ranks the leftmost. Package container/heap
// would allocate for every entry.
type mergeQueue []uint64

func (q *mergeQueue) push(rank, position int32) {
	entry := uint64(rank)<<32 | uint64(position)
	heap := append(*q, entry)
	at := len(heap) - 1
	for at > 0 && heap[(at-1)/2] > entry {
		heap[at] = heap[(at-1)/2]
		at = (at - 1) / 2
	}
	heap[at] = entry
	*q = heap
}

func (q *mergeQueue) pop() (rank, position int32) {
	heap := *q
	size := len(heap) - 1
	first, last := heap[0], heap[size]
	at := 0
	for child := 1; child < size; child = 2*at + 1 {
		if child+1 < size && heap[child+1] < heap[child] {
			child++
		}
		if last <= heap[child] {
			break
		}
		heap[at] = heap[child]
		at = child
	}
	heap[at] = last
	*q = heap[:size]
	return int32(first >> 32), int32(first)
}
