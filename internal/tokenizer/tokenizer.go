// Package tokenizer turns text into a model's token ids and back, from the files of a Hugging Face model. It gives the
// ids that AutoTokenizer gives in transformers 5.
//
// Encoding has five stages, each in a file of its own: added tokens are cut out of the text, the rest is normalised
// and pre-tokenised into words, a model (BPE, WordPiece or Unigram) turns each word into ids, and a post-processor
// puts special tokens around them.
package tokenizer

import (
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/tlua/tlua/internal/limit"
)

// Tokenizer is safe for concurrent use. Its methods take a budget for their working memory, which may be nil.
type Tokenizer struct {
	// MaxLength is the most ids that the model takes, or 0 if the files do not say.
	MaxLength int
	// PadsLeft says that the model expects padding before the text.
	PadsLeft bool

	vocabulary   vocabulary
	added        addedTokens
	normalize    normalizer
	preTokenize  preTokenizer
	model        model
	postProcess  postProcessor
	decode       decoder
	truncateLeft bool
	splitSpecial bool
	// named has the text of the tokens with a role, by names such as "eos_token".
	named map[string]string
	// chatTemplates has the source of each template by name. Most models have only "default".
	chatTemplates map[string]string
	// files are what the tokenizer was read from, by name.
	files map[string][]byte
	// listsAdded says that tokenizer_config.json has the added tokens, so the older files for those are not read.
	listsAdded bool
}

// model appends the ids of one word to those that an encoder has so far.
type model interface {
	encode(e *encoder, word string)
}

// EncodeOptions change what [Tokenizer.Encode] does. The zero value encodes one text whole, as the files ask.
type EncodeOptions struct {
	// Pair, unless nil, is a second text.
	Pair *string
	// MaxLength, unless 0, truncates the texts so that there are at most this many ids, special tokens included.
	MaxLength int
	// Bare leaves out the special tokens that go around the texts.
	Bare bool
	// SplitSpecial encodes the name of a special token in the text as ordinary text.
	SplitSpecial bool
	// Lowercase comes before the tokenizer's own normaliser. Some sentence-transformers models ask for it.
	Lowercase bool
}

// Encoding is the ids of a text or a pair. Types has the segment of each id, which is 1 for BERT's second text.
type Encoding struct{ IDs, Types []int32 }

// Encode returns the ids of a text, which must be UTF-8.
func (t *Tokenizer) Encode(
	ctx context.Context, memory limit.Memory, text string, options EncodeOptions,
) (encoding Encoding, err error) {
	options.SplitSpecial = options.SplitSpecial || t.splitSpecial
	texts := []string{text}
	if options.Pair != nil {
		texts = append(texts, *options.Pair)
	}
	err = limit.Run(ctx, memory, func(guard *limit.Guard) error {
		sequences := make([][]int32, len(texts))
		for i, text := range texts {
			guard.Check(checkUTF8(text))
			guard.Check(limit.StepsOf(ctx).Spend(int64(len(text))))
			e := encoder{Tokenizer: t, guard: guard, options: options}
			e.encode(text)
			sequences[i] = e.ids
		}
		layout := t.postProcess.layoutFor(len(texts), options.Bare)
		if options.MaxLength > 0 {
			guard.Check(truncate(sequences, options.MaxLength, layout.specialCount(), t.truncateLeft))
		}
		encoding = layout.fill(guard, sequences)
		return nil
	})
	return encoding, err
}

func checkUTF8(text string) error {
	if utf8.ValidString(text) {
		return nil
	}
	at := 0
	for {
		r, size := utf8.DecodeRuneInString(text[at:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("the text is not UTF-8: byte %d is 0x%02X", at+1, text[at])
		}
		at += size
	}
}

// workingBytes is what encoding takes for each byte of a text that is all one word, which is the worst case.
const workingBytes = 64

// encoder is the state of encoding one text.
type encoder struct {
	*Tokenizer
	guard   *limit.Guard
	options EncodeOptions
	ids     []int32
	// These are used again for each word.
	symbols []symbol
	merges  mergeQueue
	lattice []latticeNode
}

// piece is a part of the text on its way to becoming words.
type piece struct {
	text string
	// isFirst says that it starts the whole text.
	isFirst bool
}

func (p piece) slice(start, end int) piece { return piece{p.text[start:end], p.isFirst && start == 0} }

func (e *encoder) encode(text string) {
	encodeWord := func(word piece) {
		e.guard.Work(len(word.text))
		e.model.encode(e, word.text)
	}
	e.extractAll(text, func(rest piece) { e.preTokenize(e.guard, rest, encodeWord) })
}

// extractAll appends the id of each added token in a text, and calls between with the rest, normalised.
func (e *encoder) extractAll(text string, between func(piece)) {
	e.guard.Reserve(workingBytes * len(text))
	e.extract(&e.added.raw, piece{text, true}, func(p piece) {
		if e.options.Lowercase {
			p.text = lowercase(e.guard, p.text)
		}
		p.text = e.normalize(e.guard, p.text)
		e.extract(&e.added.normalized, p, between)
	})
}

// ID returns the id of a token, spelled as in the vocabulary.
func (t *Tokenizer) ID(token string) (int32, bool) {
	if added, ok := t.added.byContent[token]; ok {
		return added.id, true
	}
	id, ok := t.vocabulary.ids[token]
	return id, ok
}

// RoleID returns the id of the token with a role, such as "eos_token".
func (t *Tokenizer) RoleID(role string) (int32, bool) {
	if content, ok := t.named[role]; ok {
		return t.ID(content)
	}
	return 0, false
}

// Token returns the spelling of an id in the vocabulary.
func (t *Tokenizer) Token(id int32) (string, bool) {
	if added, ok := t.added.byID[id]; ok {
		return added.Content, true
	}
	return t.vocabulary.token(id)
}

// Size is one more than the largest id.
func (t *Tokenizer) Size() int { return max(len(t.vocabulary.tokens), int(t.added.nextID)) }

// Bytes estimates the memory that the tokenizer holds.
func (t *Tokenizer) Bytes() (bytes int64) {
	for _, contents := range t.files {
		bytes += heldBytes * int64(len(contents))
	}
	return bytes
}
