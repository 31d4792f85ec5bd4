package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/tlua/tlua/internal/limit"
)

// normalForm returns NFC, NFD, NFKC or NFKD, by the steps of Unicode's annex 15.
//
// It asks package norm only about single characters and pairs. On a whole text, that package would insert a joiner
// after every 30 accents in a row, and change characters that are newer than [normalFormsVersion].
func normalForm(name string) normalizer {
	form := map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}[name]
	decomposition := norm.NFD
	if strings.Contains(name, "K") {
		decomposition = norm.NFKD
	}
	composes := strings.HasSuffix(name, "C")
	return func(guard *limit.Guard, text string) string {
		var out strings.Builder
		var characters []character
		for {
			normal := form.QuickSpanString(text)
			if normal == len(text) {
				return out.String() + text
			}
			out.WriteString(text[:normal])
			// Nothing combines with a space that follows it, so the slow steps can stop there.
			word, _, _ := strings.Cut(text[normal+1:], " ")
			end := normal + 1 + len(word)
			characters = decompose(guard, characters[:0], decomposition, text[normal:end])
			sortMarks(characters)
			if composes {
				characters = compose(guard, characters)
			}
			for _, c := range characters {
				out.WriteRune(c.rune)
			}
			text = text[end:]
		}
	}
}

type character struct {
	rune
	// class is the canonical combining class. It orders accents, and is 0 for a starter, which accents attach to.
	class uint8
}

// decompose appends the parts of each character: é is e and U+0301.
func decompose(guard *limit.Guard, characters []character, form norm.Form, text string) []character {
	for at, r := range text {
		guard.Work(1)
		if r < utf8.RuneSelf || !existsIn(normalFormsVersion, r) {
			characters = append(characters, character{r, 0})
			continue
		}
		parts := form.String(text[at : at+utf8.RuneLen(r)])
		for i, part := range parts {
			characters = append(characters, character{part, form.PropertiesString(parts[i:]).CCC()})
		}
	}
	return characters
}

// sortMarks orders each run of accents by class.
func sortMarks(characters []character) {
	for start := 0; start < len(characters); start++ {
		end := start
		for end < len(characters) && characters[end].class != 0 {
			end++
		}
		slices.SortStableFunc(characters[start:end], func(a, b character) int { return cmp.Compare(a.class, b.class) })
		start = end
	}
}

// compose joins each character to the starter before it, where the two have a joint form and nothing blocks them.
func compose(guard *limit.Guard, characters []character) []character {
	out := characters[:0]
	starter := -1
	for _, c := range characters {
		guard.Work(1)
		isNextToStarter := starter == len(out)-1
		if starter >= 0 && (isNextToStarter || out[len(out)-1].class < c.class) {
			if joint, ok := jointForm(out[starter].rune, c.rune); ok {
				out[starter].rune = joint
				continue
			}
		}
		if c.class == 0 {
			starter = len(out)
		}
		out = append(out, c)
	}
	return out
}

func jointForm(starter, next rune) (rune, bool) {
	if next < utf8.RuneSelf || norm.NFC.PropertiesString(string(next)).BoundaryBefore() {
		return 0, false
	}
	joined := norm.NFC.String(string(starter) + string(next))
	joint, size := utf8.DecodeRuneInString(joined)
	return joint, size == len(joined) && existsIn(normalFormsVersion, joint)
}
