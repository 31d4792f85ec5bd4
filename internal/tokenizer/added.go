package tokenizer

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tlua/tlua/internal/limit"
)

// addedToken is a token that is found in the text as it stands, and never cut up by the model.
type addedToken struct {
	Content string
	// FileID only orders the tokens. As in Hugging Face's library, each gets the next id that is free.
	FileID int `json:"id"`
	// SingleWord matches only where no word character is next to the token.
	SingleWord bool `json:"single_word"`
	// LStrip and RStrip swallow the white space before and after the token.
	LStrip, RStrip bool
	// Normalized matches after the text is normalised. By default, only tokens that are not special do.
	Normalized *bool
	// Special tokens are left out of decoded text.
	Special bool

	id int32
	// spelling is what the token matches and decodes to: its content, normalised if it asks for that.
	spelling string
}

// UnmarshalJSON also takes a string, which is how tokenizer_config.json names a special token.
func (a *addedToken) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		a.Special = true
		return json.Unmarshal(text, &a.Content)
	}
	type fields addedToken
	return json.Unmarshal(text, (*fields)(a))
}

func (a *addedToken) isNormalized() bool { return orDefault(a.Normalized, !a.Special) }

func (a *addedToken) sameFlags(b *addedToken) bool {
	sameStrips := a.LStrip == b.LStrip && a.RStrip == b.RStrip
	return sameStrips && a.SingleWord == b.SingleWord && a.Special == b.Special && a.isNormalized() == b.isNormalized()
}

type addedTokens struct {
	byContent map[string]*addedToken
	byID      map[int32]*addedToken
	nextID    int32
	// raw has the tokens that are found before the text is normalised, and normalized the others.
	raw, normalized trie
}

func newAddedTokens(v *vocabulary) addedTokens {
	return addedTokens{byContent: map[string]*addedToken{}, byID: map[int32]*addedToken{}, nextID: int32(len(v.ids))}
}

// addToken adds a token, or gives new flags to one that is there. One that has been special stays so.
func (t *Tokenizer) addToken(token addedToken) {
	if token.Content == "" {
		return
	}
	id, exists := t.ID(token.Content)
	if !exists {
		id = t.added.nextID
	}
	token.id = id
	token.Normalized = new(token.isNormalized())
	if old := t.added.byContent[token.Content]; old != nil {
		token.Special = token.Special || old.Special
	}
	t.added.nextID = max(t.added.nextID, id+1)
	t.added.byContent[token.Content], t.added.byID[id] = &token, &token
}

// indexAddedTokens makes the tokens ready to be found, once all are added.
func (t *Tokenizer) indexAddedTokens(guard *limit.Guard) {
	for _, id := range slices.Sorted(maps.Keys(t.added.byID)) {
		token := t.added.byID[id]
		token.spelling = token.Content
		index := &t.added.raw
		if token.isNormalized() {
			token.spelling, index = t.normalize(guard, token.Content), &t.added.normalized
		}
		index.insert(guard, token.spelling, id)
	}
}

// extract appends the id of each added token in a piece, and calls between with the text before, between and after.
func (e *encoder) extract(tokens *trie, p piece, between func(piece)) {
	text := p.text
	taken := 0
	for at := 0; at < len(text); {
		var token *addedToken
		for _, id := range tokens.prefixes(e.guard, text[at:]) {
			token = e.added.byID[id] // The longest wins.
		}
		if token == nil {
			at++
			continue
		}
		start, end := at, at+len(token.spelling)
		at = end
		if token.Special && e.options.SplitSpecial || token.SingleWord && touchesWord(text, start, end) {
			continue
		}
		if token.LStrip && taken < start {
			start = taken + len(strings.TrimRightFunc(text[taken:start], unicode.IsSpace))
		}
		if token.RStrip {
			end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
			e.guard.Work(end - at)
		}
		if taken < start {
			between(p.slice(taken, start))
		}
		e.ids = append(e.ids, token.id)
		taken = end
	}
	if taken < len(text) {
		between(p.slice(taken, len(text)))
	}
}

func touchesWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return isWordCharacter(before) || isWordCharacter(after)
}
