package tokenizer

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"

	"github.com/tlua/tlua/internal/limit"
)

// pattern is a literal text or a regular expression, as tokenizer.json has it.
type pattern struct{ String, Regex string }

// matcher yields the byte offsets at which each match in a text starts and ends.
type matcher func(guard *limit.Guard, text string) iter.Seq2[int, int]

func (p pattern) compile() (matcher, error) {
	if p.Regex != "" {
		return regexMatcher(p.Regex)
	}
	return literalMatcher(p.String), nil
}

func literalMatcher(literal string) matcher {
	return func(guard *limit.Guard, text string) iter.Seq2[int, int] {
		return func(yield func(start, end int) bool) {
			for at := 0; literal != ""; at += len(literal) {
				skipped := strings.Index(text[at:], literal)
				at += skipped
				if skipped < 0 || !yield(at, at+len(literal)) {
					return
				}
				guard.Work(1 + skipped)
			}
		}
	}
}

// characterMatcher matches single characters.
func characterMatcher(matches func(rune) bool) matcher {
	return func(guard *limit.Guard, text string) iter.Seq2[int, int] {
		return func(yield func(start, end int) bool) {
			for at, r := range text {
				guard.Work(1)
				if matches(r) && !yield(at, at+utf8.RuneLen(r)) {
					return
				}
			}
		}
	}
}

// maxMatchTime ends an expression that backtracks without end, as a context cannot stop the engine within one match.
// Those of published tokenizers are linear in the text.
const maxMatchTime = 5 * time.Second

// regexMatcher does not use package regexp, because nearly every tokenizer's expression has a lookahead.
func regexMatcher(expression string) (matcher, error) {
	// Files are written for Oniguruma. These parts of its syntax would compile here, but mean something else.
	for _, foreign := range []string{"&&", "[:", `\h`, "(?m"} {
		if strings.Contains(strings.ReplaceAll(expression, `\\`, ""), foreign) {
			return nil, fmt.Errorf("%s in the regular expression %.80q is not supported", foreign, expression)
		}
	}
	compiled, err := regexp2.Compile(expression, regexp2.Multiline)
	if err != nil {
		return nil, err
	}
	compiled.MatchTimeout = maxMatchTime
	return func(guard *limit.Guard, text string) iter.Seq2[int, int] {
		return func(yield func(start, end int) bool) {
			runes := []rune(text)
			var runeIndex, byteIndex int
			advanceTo := func(target int) int {
				guard.Work(1 + target - runeIndex)
				for ; runeIndex < target; runeIndex++ {
					byteIndex += utf8.RuneLen(runes[runeIndex])
				}
				return byteIndex
			}
			err := compiled.FindRunesMatches(runes, 0, func(match regexp2.MatchView) bool {
				index, length, _ := match.GroupRange(0)
				return yield(advanceTo(index), advanceTo(index+length))
			})
			if errors.Is(err, regexp2.ErrMatchTimeout) || errors.Is(err, regexp2.ErrBacktrackingStackLimit) {
				err = limit.Errorf(limit.ErrExceeded, "the regular expression %.80q backtracks too much", expression)
			}
			guard.Check(err)
		}
	}, nil
}

// replaceAll replaces each match with a literal text.
func (m matcher) replaceAll(guard *limit.Guard, text, replacement string) string {
	var out strings.Builder
	taken, reserved := 0, len(text)
	for start, end := range m(guard, text) {
		out.WriteString(text[taken:start])
		out.WriteString(replacement)
		taken = end
		if out.Len() > 2*reserved {
			reserved = out.Len()
			guard.Reserve(2 * reserved)
		}
	}
	if out.Len() == 0 {
		return text[taken:]
	}
	out.WriteString(text[taken:])
	return out.String()
}
