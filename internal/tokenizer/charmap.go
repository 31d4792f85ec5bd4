package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2/syntax"

	"github.com/tlua/tlua/internal/limit"
)

// characterMap is SentencePiece's normaliser, which is NFKC with a few changes, compiled to a table. A file has the
// size of a trie in bytes, the trie, and then the replacements, each ended by a zero byte.
type characterMap struct {
	trie         []trieUnit
	replacements string
}

// trieUnit is a node of a double-array trie, in the layout of the Darts-clone library. The child of a node for a byte
// is at the exclusive or of the node's index, its offset and that byte.
type trieUnit uint32

func (u trieUnit) offset() uint32 { return uint32(u >> 10 << (u & (1 << 9) >> 6)) }
func (u trieUnit) label() uint32  { return uint32(u & (1<<31 | 0xFF)) }
func (u trieUnit) hasLeaf() bool  { return u&(1<<8) != 0 }
func (u trieUnit) value() int     { return int(u &^ (1 << 31)) }

func newCharacterMap(data []byte) (normalizer, error) {
	const unitBytes, maxReplacementBytes = 4, 255
	if len(data) == 0 {
		return chainNormalizers(nil), nil
	}
	damaged := errors.New("the precompiled_charsmap is damaged")
	if len(data) < unitBytes {
		return nil, damaged
	}
	size, data := binary.LittleEndian.Uint32(data), data[unitBytes:]
	if size < unitBytes || int64(size) > int64(len(data)) {
		return nil, damaged
	}
	m := &characterMap{trie: make([]trieUnit, size/unitBytes), replacements: string(data[size:])}
	for i := range m.trie {
		m.trie[i] = trieUnit(binary.LittleEndian.Uint32(data[unitBytes*i:]))
	}
	for replacement := range strings.SplitSeq(m.replacements, "\x00") {
		if len(replacement) > maxReplacementBytes || !utf8.ValidString(replacement) {
			return nil, damaged
		}
	}
	return m.normalize, nil
}

// normalize looks up each short grapheme cluster whole, and otherwise its characters one by one. That is what
// Hugging Face's library does, where SentencePiece itself would take the longest match.
func (m *characterMap) normalize(guard *limit.Guard, text string) string {
	const maxClusterBytes = 5
	var out strings.Builder
	runes := []rune(text)
	for start := 0; start < len(runes); {
		end := syntax.NextGraphemeClusterBoundary(runes, start)
		guard.Work(end - start)
		size := 0
		for _, r := range runes[start:end] {
			size += utf8.RuneLen(r)
		}
		cluster := text[:size]
		text, start = text[size:], end
		if replacement, ok := m.shortestMatch(cluster); ok && size <= maxClusterBytes {
			out.WriteString(replacement)
			continue
		}
		for at, r := range cluster {
			if replacement, ok := m.shortestMatch(cluster[at : at+utf8.RuneLen(r)]); ok {
				out.WriteString(replacement)
			} else {
				out.WriteRune(r)
			}
		}
	}
	return out.String()
}

// shortestMatch returns the replacement for the shortest key that a text starts with.
func (m *characterMap) shortestMatch(text string) (string, bool) {
	size := uint32(len(m.trie))
	at := m.trie[0].offset()
	for _, label := range []byte(text) {
		at ^= uint32(label)
		if label == 0 || at >= size || m.trie[at].label() != uint32(label) {
			break
		}
		unit := m.trie[at]
		at ^= unit.offset()
		if unit.hasLeaf() && at < size {
			return m.replacementAt(m.trie[at].value())
		}
	}
	return "", false
}

func (m *characterMap) replacementAt(start int) (string, bool) {
	if start >= len(m.replacements) || !utf8.RuneStart(m.replacements[start]) {
		return "", false
	}
	replacement, _, _ := strings.Cut(m.replacements[start:], "\x00")
	return replacement, true
}
