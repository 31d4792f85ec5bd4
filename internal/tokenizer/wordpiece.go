package tokenizer

import "unicode/utf8"

// wordPiece is BERT's model. It takes the longest token that starts the rest of a word, again and again: "unaffable"
// is un ##aff ##able. A word with any part that no token fits is one unknown token.
type wordPiece struct {
	*modelSpec
	unknown int32
}

func newWordPiece(m *modelSpec) (model, error) {
	unknown, err := m.unknownID()
	return &wordPiece{m, unknown}, err
}

func (w *wordPiece) encode(e *encoder, word string) {
	if utf8.RuneCountInString(word) > w.MaxWordChars {
		e.ids = append(e.ids, w.unknown)
		return
	}
	before := len(e.ids)
	prefix := ""
	for word != "" {
		id, length := w.longestToken(e, prefix, word)
		if length == 0 {
			e.ids = append(e.ids[:before], w.unknown)
			return
		}
		e.ids = append(e.ids, id)
		word, prefix = word[length:], w.Prefix
	}
}

// longestToken finds the longest token that starts a text: "##" and "affable" give ##aff, and a length of 3.
func (w *wordPiece) longestToken(e *encoder, prefix, text string) (id int32, length int) {
	candidate := prefix + text[:min(len(text), w.Vocab.longest)]
	for end := len(candidate); end > len(prefix); end-- {
		e.guard.Work(end)
		if id, ok := w.Vocab.ids[candidate[:end]]; ok {
			return id, end - len(prefix)
		}
	}
	return 0, 0
}

// wordLevel has one token for each word that it knows.
type wordLevel struct{ unknown int32 }

func newWordLevel(m *modelSpec) (model, error) {
	unknown, err := m.unknownID()
	return wordLevel{unknown}, err
}

func (w wordLevel) encode(e *encoder, word string) {
	id, ok := e.vocabulary.ids[word]
	if !ok {
		id = w.unknown
	}
	e.ids = append(e.ids, id)
}
