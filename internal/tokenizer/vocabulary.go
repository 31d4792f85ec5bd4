package tokenizer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
)

// vocabulary is the tokens of a model, without the added ones.
type vocabulary struct {
	ids map[string]int32
	// tokens is by id, with "" for an id that is not in use.
	tokens []string
	// scores is by id. Only a Unigram model has these log probabilities.
	scores []float64
	// longest is the most bytes in a token.
	longest int
}

func (v *vocabulary) token(id int32) (string, bool) {
	if id < 0 || int(id) >= len(v.tokens) {
		return "", false
	}
	return v.tokens[id], v.tokens[id] != ""
}

// add gives a token the next id.
func (v *vocabulary) add(token string) {
	v.ids[token] = int32(len(v.tokens))
	v.tokens = append(v.tokens, token)
	v.longest = max(v.longest, len(token))
}

// UnmarshalJSON reads an object of ids by token, or Unigram's list of [token, score].
func (v *vocabulary) UnmarshalJSON(text []byte) error {
	if text[0] == '[' {
		return v.readScored(text)
	}
	if err := json.Unmarshal(text, &v.ids); err != nil {
		return err
	}
	const maxUnusedIDs = 1 << 18
	size := 0
	for token, id := range v.ids {
		if id < 0 || int(id) > len(v.ids)+maxUnusedIDs {
			return fmt.Errorf("the token %.40q has the id %d, in a vocabulary of %d", token, id, len(v.ids))
		}
		size = max(size, int(id)+1)
	}
	v.tokens = make([]string, size)
	for token, id := range v.ids {
		v.tokens[id] = max(v.tokens[id], token) // Of tokens that share an id, the same one wins each time.
		v.longest = max(v.longest, len(token))
	}
	return nil
}

func (v *vocabulary) readScored(text []byte) error {
	var entries [][2]any
	if err := json.Unmarshal(text, &entries); err != nil {
		return err
	}
	*v = vocabulary{ids: make(map[string]int32, len(entries))}
	for id, entry := range entries {
		token, isToken := entry[0].(string)
		score, isScore := entry[1].(float64)
		if !isToken || !isScore {
			return fmt.Errorf("entry %d of the vocabulary is not a token and a score", id)
		}
		v.add(token)
		v.scores = append(v.scores, score)
	}
	return nil
}

// parseVocabulary reads vocab.txt, where a token's id is the number of its line.
func parseVocabulary(text string) vocabulary {
	v := vocabulary{ids: map[string]int32{}}
	for line := range strings.Lines(strings.TrimRightFunc(text, unicode.IsSpace)) {
		v.add(strings.TrimRightFunc(line, unicode.IsSpace))
	}
	return v
}

// parseMerges reads lines of two tokens, as merges.txt has them.
func parseMerges(lines []string) (mergeList, error) {
	merges := make(mergeList, 0, len(lines))
	for i, line := range lines {
		line = strings.TrimRight(line, " ")
		if line == "" || strings.HasPrefix(line, "#version") {
			continue
		}
		left, right, ok := strings.Cut(line, " ")
		if !ok || strings.Contains(right, " ") {
			return nil, fmt.Errorf("merge %d is %.40q, and not two tokens with a space between", i+1, line)
		}
		merges = append(merges, [2]string{left, right})
	}
	return merges, nil
}

// firstByteInList returns the byte that starts the first item of a JSON list.
func firstByteInList(text []byte) byte {
	if items := bytes.TrimSpace(text[1:]); len(items) > 0 {
		return items[0]
	}
	return 0
}

// byteTokens has the id of each byte's token, such as <0x0A>, or -1. They spell what has no token of its own.
type byteTokens [256]int32

func (v *vocabulary) byteTokens() *byteTokens {
	var tokens byteTokens
	for b := range tokens {
		id, ok := v.ids[fmt.Sprintf("<0x%02X>", b)]
		if !ok {
			id = -1
		}
		tokens[b] = id
	}
	return &tokens
}

// canSpell reports whether every byte of a text has a token. Nil spells nothing.
func (b *byteTokens) canSpell(text string) bool {
	if b == nil {
		return false
	}
	for _, each := range []byte(text) {
		if b[each] < 0 {
			return false
		}
	}
	return true
}

// unknownID returns the id that stands for text which the model has no token for.
func (m *modelSpec) unknownID() (int32, error) {
	if m.UnknownToken == nil {
		return 0, fmt.Errorf("the %s model has no unk_token", m.kind())
	}
	id, ok := m.Vocab.ids[*m.UnknownToken]
	if !ok {
		return 0, fmt.Errorf("the vocabulary lacks its unk_token %.40q", *m.UnknownToken)
	}
	return id, nil
}
