package tokenizer

import (
	"context"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/tlua/tlua/internal/limit"
)

// Decode returns the text of some ids, in which bytes that are no character become U+FFFD. It skips an id that has no
// token, as many models have more rows of logits than tokens.
func (t *Tokenizer) Decode(ctx context.Context, memory limit.Memory, ids []int32, special bool) (string, error) {
	var tokens []string
	for _, id := range ids {
		if token, ok := t.spelling(id, special); ok {
			tokens = append(tokens, token)
		}
	}
	text, err := t.join(ctx, memory, tokens, false)
	return repairUTF8(text), err
}

// spelling returns what the decoder is given for an id, unless that is left out of the text.
func (t *Tokenizer) spelling(id int32, special bool) (string, bool) {
	if added, ok := t.added.byID[id]; ok {
		return added.spelling, special || !added.Special
	}
	return t.vocabulary.token(id)
}

// join runs the decoder, which overwrites the tokens.
func (t *Tokenizer) join(ctx context.Context, memory limit.Memory, tokens []string, partial bool) (string, error) {
	const copies = 4 // Each stage of a decoder makes one.
	size := 0
	for _, token := range tokens {
		size += len(token)
	}
	var text string
	err := limit.Run(ctx, memory, func(guard *limit.Guard) error {
		guard.Check(limit.StepsOf(ctx).Spend(int64(size)))
		guard.Reserve(copies * size)
		text = strings.Join(t.decode(decoding{guard, partial}, tokens), "")
		return nil
	})
	return text, err
}

// repairUTF8 writes a U+FFFD for each broken character, as Python and Rust do. strings.ToValidUTF8 would write one
// for a whole run of them.
func repairUTF8(text string) string {
	repaired, _ := unicode.UTF8.NewDecoder().String(text) // It cannot fail.
	return repaired
}

// Stream decodes ids one at a time, as a model produces them. Its pieces are whole UTF-8, and together they are what
// [Tokenizer.Decode] gives. The one difference is in a run of byte tokens that is not UTF-8: Decode blots out all of
// the run, and a stream only the broken characters.
type Stream struct {
	*Tokenizer
	special bool
	// previous is the token before, if there was one. It decides whether the next starts with a space.
	previous []string
	// pending is the first bytes of a character.
	pending string
}

// NewStream returns a stream that leaves out special tokens, unless special is set.
func (t *Tokenizer) NewStream(special bool) *Stream { return &Stream{Tokenizer: t, special: special} }

// Add returns the text that an id completes, which may be empty.
func (s *Stream) Add(ctx context.Context, memory limit.Memory, id int32) (string, error) {
	token, ok := s.spelling(id, s.special)
	if !ok {
		return "", nil
	}
	both := append(append([]string{}, s.previous...), token)
	without, err := s.join(ctx, memory, append([]string{}, s.previous...), true)
	if err != nil {
		return "", err
	}
	with, err := s.join(ctx, memory, both, true)
	if err != nil {
		return "", err
	}
	text := s.pending + strings.TrimPrefix(with, without)
	whole := wholeCharacters(text)
	s.previous, s.pending = []string{token}, text[whole:]
	return repairUTF8(text[:whole]), nil
}

// Finish returns what is left of a character that was never completed, and starts the stream afresh.
func (s *Stream) Finish() string {
	rest := repairUTF8(s.pending)
	s.previous, s.pending = nil, ""
	return rest
}

// wholeCharacters returns the length of a text without a last character that more bytes could complete.
func wholeCharacters(text string) int {
	for start := max(0, len(text)-utf8.UTFMax+1); start < len(text); start++ {
		if !utf8.FullRuneInString(text[start:]) {
			return start
		}
	}
	return len(text)
}
