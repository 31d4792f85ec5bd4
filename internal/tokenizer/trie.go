package tokenizer

import (
	"iter"

	"github.com/tlua/tlua/internal/limit"
)

// trie finds the tokens that a text starts with. The zero value is empty.
type trie struct {
	// starts spares any lookup where no token starts with a byte.
	starts [256]bool
	// edges leads from a node, by a byte, to the next. The root is node 0.
	edges map[trieEdge]trieNode
}

type trieEdge struct{ from, label int32 }

// trieNode has the id of the token that ends at it, or none.
type trieNode struct{ number, id int32 }

// insert replaces any token of the same spelling.
func (t *trie) insert(guard *limit.Guard, token string, id int32) {
	if t.edges == nil {
		t.edges = map[trieEdge]trieNode{}
	}
	guard.Work(len(token))
	from := int32(0)
	for i, label := range []byte(token) {
		edge := trieEdge{from, int32(label)}
		node, exists := t.edges[edge]
		if !exists {
			node = trieNode{int32(len(t.edges) + 1), none}
		}
		isLast := i == len(token)-1
		if isLast {
			node.id, t.starts[token[0]] = id, true
		}
		if isLast || !exists {
			t.edges[edge] = node
		}
		from = node.number
	}
}

// prefixes yields the length and the id of each token that a text starts with, the shortest first.
func (t *trie) prefixes(guard *limit.Guard, text string) iter.Seq2[int, int32] {
	return func(yield func(length int, id int32) bool) {
		from := int32(0)
		for i := 0; i < len(text) && t.starts[text[0]]; i++ {
			guard.Work(1)
			node, ok := t.edges[trieEdge{from, int32(text[i])}]
			if !ok || node.id != none && !yield(i+1, node.id) {
				return
			}
			from = node.number
		}
	}
}
