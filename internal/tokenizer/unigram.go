package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/tlua/tlua/internal/limit"
)

// unigram is SentencePiece's model (Kudo, 2018). Each token has a log probability, and a word is cut into the tokens
// with the highest sum, which the Viterbi algorithm finds.
type unigram struct {
	*vocabulary
	index trie
	// unknown is none if the model has no such token.
	unknown      int32
	unknownScore float64
	// bytes is nil without byte fallback.
	bytes *byteTokens
}

func newUnigram(guard *limit.Guard, m *modelSpec) (model, error) {
	if len(m.Vocab.scores) == 0 {
		return nil, errors.New("the vocabulary of a Unigram model must list tokens with their scores")
	}
	const unknownPenalty = 10 // As in SentencePiece.
	u := &unigram{vocabulary: &m.Vocab, unknown: none, unknownScore: slices.Min(m.Vocab.scores) - unknownPenalty}
	if m.UnknownID != nil {
		u.unknown = *m.UnknownID
		if _, ok := u.token(u.unknown); !ok {
			return nil, fmt.Errorf("the vocabulary lacks its unk_id %d", u.unknown)
		}
	}
	if m.ByteFallback {
		u.bytes = m.Vocab.byteTokens()
	}
	const usualNodesPerToken = 3
	u.index.edges = make(map[trieEdge]trieNode, usualNodesPerToken*len(u.tokens))
	for id, token := range u.tokens {
		u.index.insert(guard, token, int32(id))
	}
	return u, nil
}

// latticeNode is the best way found to cut a word up to some byte. Its last token has an id, and a length in bytes
// that is 0 until a way is found.
type latticeNode struct {
	score      float64
	id, length int32
}

func (u *unigram) encode(e *encoder, word string) {
	best := u.viterbi(e, word)
	before := len(e.ids)
	for end := len(word); end > 0; {
		start := end - int(best[end].length)
		if best[end].id == u.unknown {
			for start > 0 && best[start].id == u.unknown {
				start -= int(best[start].length)
			}
			u.appendUnknownBackward(e, word[start:end])
		} else {
			e.ids = append(e.ids, best[end].id)
		}
		end = start
	}
	slices.Reverse(e.ids[before:])
}

// viterbi returns a node for each byte offset of a word, and one for its end.
func (u *unigram) viterbi(e *encoder, word string) []latticeNode {
	e.lattice = append(e.lattice[:0], make([]latticeNode, len(word)+1)...)
	best := e.lattice
	offer := func(start, end int, id int32, score float64) {
		score += best[start].score
		if best[end].length == 0 || score > best[end].score {
			best[end] = latticeNode{score, id, int32(end - start)}
		}
	}
	for start, r := range word {
		e.guard.Work(1)
		characterEnd := start + utf8.RuneLen(r)
		isKnown := false
		for length, id := range u.index.prefixes(e.guard, word[start:]) {
			offer(start, start+length, id, u.scores[id])
			isKnown = isKnown || start+length == characterEnd
		}
		if !isKnown {
			offer(start, characterEnd, u.unknown, u.unknownScore)
		}
	}
	return best
}

// appendUnknownBackward appends the ids for a run of unknown characters, the last first.
func (u *unigram) appendUnknownBackward(e *encoder, text string) {
	if u.unknown == none {
		e.guard.Check(fmt.Errorf("the vocabulary cannot spell %.40q, and has no unk_id", text))
	}
	id, isToken := u.ids[text]
	switch {
	case isToken:
		e.ids = append(e.ids, id)
	case u.bytes.canSpell(text):
		for _, each := range slices.Backward([]byte(text)) {
			e.ids = append(e.ids, u.bytes[each])
		}
	default:
		e.ids = append(e.ids, u.unknown)
	}
}
