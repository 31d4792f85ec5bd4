package tokenizer

import (
	"strings"
	"unicode"

	"github.com/tlua/tlua/internal/limit"
)

// normalizer rewrites text before it is cut into words.
type normalizer func(guard *limit.Guard, text string) string

func newNormalizer(c component) (normalizer, error) {
	switch c.Type {
	case "", "Sequence":
		parts, err := buildAll(c.Normalizers, newNormalizer)
		return chainNormalizers(parts), err
	case "NFC", "NFD", "NFKC", "NFKD":
		return normalForm(c.Type), nil
	case "BertNormalizer":
		return bertNormalizer(c), nil
	case "Precompiled":
		return newCharacterMap(c.CharacterMap)
	case "Lowercase":
		return lowercase, nil
	case "StripAccents":
		return removing(isCombiningMark), nil
	case "ByteLevel":
		return func(_ *limit.Guard, text string) string { return toByteLevel(text) }, nil
	case "Prepend":
		return prepending(c.Prepend), nil
	case "Strip":
		return stripping(c.StripLeft, c.StripRight), nil
	case "Replace":
		matches, err := c.Pattern.compile()
		return func(guard *limit.Guard, text string) string { return matches.replaceAll(guard, text, c.Content) }, err
	default:
		return nil, unsupported("normalizer", c.Type)
	}
}

func chainNormalizers(parts []normalizer) normalizer {
	return func(guard *limit.Guard, text string) string {
		for _, normalize := range parts {
			before := len(text)
			text = normalize(guard, text)
			guard.Work(len(text))
			guard.Reserve(workingBytes * (len(text) - before))
		}
		return text
	}
}

// mapping replaces each character with another, or drops it for a negative one.
func mapping(replace func(rune) rune) normalizer {
	return func(guard *limit.Guard, text string) string {
		return strings.Map(func(r rune) rune {
			guard.Work(1)
			return replace(r)
		}, text)
	}
}

func removing(isUnwanted func(rune) bool) normalizer {
	return mapping(func(r rune) rune {
		if isUnwanted(r) {
			return -1
		}
		return r
	})
}

// lowercase takes each character alone, so a final Σ is σ. İ is the one letter whose lower case is two characters.
func lowercase(guard *limit.Guard, text string) string {
	return mapping(unicode.ToLower)(guard, strings.ReplaceAll(text, "İ", "i\u0307"))
}

func prepending(prefix string) normalizer {
	return func(_ *limit.Guard, text string) string {
		if text == "" {
			return ""
		}
		return prefix + text
	}
}

func stripping(left, right bool) normalizer {
	return func(_ *limit.Guard, text string) string {
		if left {
			text = strings.TrimLeftFunc(text, unicode.IsSpace)
		}
		if right {
			text = strings.TrimRightFunc(text, unicode.IsSpace)
		}
		return text
	}
}

func bertNormalizer(c component) normalizer {
	var parts []normalizer
	if c.CleanText {
		parts = append(parts, mapping(cleanCharacter))
	}
	if c.SpaceChinese {
		parts = append(parts, spaceChinese)
	}
	if orDefault(c.StripAccents, c.Lowercase) {
		parts = append(parts, normalForm("NFD"), removing(isNonspacingMark))
	}
	if c.Lowercase {
		parts = append(parts, lowercase)
	}
	return chainNormalizers(parts)
}

// cleanCharacter drops control characters, and makes a plain space of any other.
func cleanCharacter(r rune) rune {
	switch {
	case r == '\t' || r == '\n' || r == '\r':
		return ' '
	case r == unicode.ReplacementChar || isControl(r):
		return -1
	case unicode.IsSpace(r):
		return ' '
	default:
		return r
	}
}

// spaceChinese makes each Chinese character a word of its own.
func spaceChinese(guard *limit.Guard, text string) string {
	var out strings.Builder
	taken := 0
	for start, end := range characterMatcher(isChinese)(guard, text) {
		out.WriteString(text[taken:start] + " " + text[start:end] + " ")
		taken = end
	}
	return out.String() + text[taken:]
}
