package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/tlua/tlua/internal/limit"
)

// preTokenizer cuts a piece into words, which no token crosses. It yields no empty word.
type preTokenizer func(guard *limit.Guard, p piece, yield func(piece))

func newPreTokenizer(c component) (preTokenizer, error) {
	switch c.Type {
	case "", "Sequence":
		parts, err := buildAll(c.PreTokenizers, newPreTokenizer)
		return chainPreTokenizers(parts...), err
	case "ByteLevel":
		return byteLevelPreTokenizer(c)
	case "Metaspace":
		return metaspacePreTokenizer(c)
	case "Split":
		matches, err := c.Pattern.compile()
		if err != nil {
			return nil, err
		}
		return namedSplitter(matches, c.Behavior, c.Invert)
	case "Punctuation":
		return namedSplitter(characterMatcher(isPunctuation), cmp.Or(c.Behavior, "Isolated"), false)
	case "Digits":
		if c.IndividualDigits {
			return splitOn(unicode.IsNumber, isolated), nil
		}
		return splitOn(unicode.IsNumber, contiguous), nil
	case "CharDelimiterSplit":
		return splitter(literalMatcher(c.Delimiter), removed, false), nil
	case "WhitespaceSplit":
		return splitOn(unicode.IsSpace, removed), nil
	case "Whitespace":
		return chainPreTokenizers(splitOn(unicode.IsSpace, removed), splitOn(isWordCharacter, contiguous)), nil
	case "BertPreTokenizer":
		return chainPreTokenizers(splitOn(unicode.IsSpace, removed), splitOn(isPunctuation, isolated)), nil
	default:
		return nil, unsupported("pre_tokenizer", c.Type)
	}
}

// chainPreTokenizers gives each word of one part to the next part.
func chainPreTokenizers(parts ...preTokenizer) preTokenizer {
	return func(guard *limit.Guard, p piece, yield func(piece)) {
		for _, part := range slices.Backward(parts) {
			next := yield
			yield = func(p piece) { part(guard, p, next) }
		}
		yield(p)
	}
}

// behavior is what becomes of the matches that a text is split at. The examples split "a--b" at "-".
type behavior int

const (
	removed            behavior = iota // a b
	isolated                           // a - - b
	mergedWithPrevious                 // a- - b
	mergedWithNext                     // a - -b
	contiguous                         // a -- b
)

var behaviorNames = []string{"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"}

// joins reports whether two neighbours, each either a match or the text between matches, belong to one word.
func (b behavior) joins(leftMatches, rightMatches bool) bool {
	switch b {
	case mergedWithPrevious:
		return !leftMatches && rightMatches
	case mergedWithNext:
		return leftMatches && !rightMatches
	case contiguous:
		return leftMatches == rightMatches
	default:
		return false
	}
}

// splitter splits at the matches, or if inverted at the text between them.
func splitter(matches matcher, b behavior, inverted bool) preTokenizer {
	return func(guard *limit.Guard, p piece, yield func(piece)) {
		// The word so far is p.text[start:end].
		var start, end int
		var endsInMatch bool
		flush := func() {
			if start < end && (b != removed || !endsInMatch) {
				yield(p.slice(start, end))
			}
			start = end
		}
		extendTo := func(newEnd int, isMatch bool) {
			if !b.joins(endsInMatch, isMatch) {
				flush()
			}
			end, endsInMatch = newEnd, isMatch
		}
		for matchStart, matchEnd := range matches(guard, p.text) {
			if end < matchStart {
				extendTo(matchStart, inverted)
			}
			extendTo(matchEnd, !inverted)
		}
		if end < len(p.text) {
			extendTo(len(p.text), inverted)
		}
		flush()
	}
}

func splitOn(matches func(rune) bool, b behavior) preTokenizer {
	return splitter(characterMatcher(matches), b, false)
}

func namedSplitter(matches matcher, name string, inverted bool) (preTokenizer, error) {
	index := slices.Index(behaviorNames, name)
	if index < 0 {
		return nil, unsupported("behavior", name)
	}
	return splitter(matches, behavior(index), inverted), nil
}

// rewriting is a pre-tokeniser that changes a piece, and does not cut it.
func rewriting(rewrite func(piece) string) preTokenizer {
	return func(guard *limit.Guard, p piece, yield func(piece)) {
		text := rewrite(p)
		guard.Reserve(len(text))
		yield(piece{text, p.isFirst})
	}
}

func byteLevelPreTokenizer(c component) (preTokenizer, error) {
	var parts []preTokenizer
	if orDefault(c.AddPrefixSpace, true) {
		parts = append(parts, rewriting(func(p piece) string { return " " + strings.TrimPrefix(p.text, " ") }))
	}
	if orDefault(c.UseRegex, true) {
		words, err := regexMatcher(gpt2Words)
		if err != nil {
			return nil, err
		}
		parts = append(parts, splitter(words, isolated, false))
	}
	parts = append(parts, rewriting(func(p piece) string { return toByteLevel(p.text) }))
	if len(parts) == 1 {
		return parts[0], nil // It runs for every word, so it should not pay for a chain.
	}
	return chainPreTokenizers(parts...), nil
}

// metaspacePreTokenizer writes a space as SentencePiece does: "a b" is "▁a▁b".
func metaspacePreTokenizer(c component) (preTokenizer, error) {
	scheme, err := c.prependScheme()
	marker := c.marker()
	mark := rewriting(func(p piece) string {
		text := strings.ReplaceAll(p.text, " ", marker)
		if scheme == "always" || scheme == "first" && p.isFirst {
			return marker + strings.TrimPrefix(text, marker)
		}
		return text
	})
	if orDefault(c.Split, true) {
		return chainPreTokenizers(mark, splitter(literalMatcher(marker), mergedWithNext, false)), err
	}
	return mark, err
}

// spaceMarker is SentencePiece's sign for a space, U+2581.
const spaceMarker = "▁"

// marker returns the one character that a Metaspace writes for a space.
func (c component) marker() string { return string([]rune(c.Replacement + spaceMarker)[0]) }

// prependScheme says which pieces a Metaspace starts with a space: "always", "first" or "never".
func (c component) prependScheme() (string, error) {
	if !orDefault(c.AddPrefixSpace, true) {
		return "never", nil
	}
	scheme := cmp.Or(c.PrependScheme, "always")
	if !slices.Contains([]string{"always", "first", "never"}, scheme) {
		return "", unsupported("prepend_scheme", scheme)
	}
	return scheme, nil
}
