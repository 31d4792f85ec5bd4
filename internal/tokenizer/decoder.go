package tokenizer

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tlua/tlua/internal/limit"
)

// decoder rewrites tokens, in place, so that together they are the text. That need not be UTF-8 yet.
type decoder func(d decoding, tokens []string) []string

type decoding struct {
	guard *limit.Guard
	// isPartial says that more tokens may follow, which could complete a character.
	isPartial bool
}

func newDecoder(c component) (decoder, error) {
	switch c.Type {
	case "":
		return func(_ decoding, tokens []string) []string { return []string{strings.Join(tokens, " ")} }, nil
	case "Sequence":
		parts, err := buildAll(c.Decoders, newDecoder)
		return chainDecoders(parts...), err
	case "Fuse":
		return fuse, nil
	case "ByteFallback":
		return joinByteTokens, nil
	case "ByteLevel":
		return chainDecoders(eachToken(func(t tokenAt) string { return fromByteLevel(t.text) }), fuse), nil
	case "Replace":
		matches, err := c.Pattern.compile()
		return eachToken(func(t tokenAt) string { return matches.replaceAll(t.guard, t.text, c.Content) }), err
	case "Strip":
		return eachToken(c.strip), nil
	case "WordPiece":
		return eachToken(c.joinWordPiece), nil
	case "BPEDecoder":
		return eachToken(c.endWord), nil
	case "Metaspace":
		return metaspaceDecoder(c)
	default:
		return nil, unsupported("decoder", c.Type)
	}
}

func chainDecoders(parts ...decoder) decoder {
	return func(d decoding, tokens []string) []string {
		for _, decode := range parts {
			tokens = decode(d, tokens)
		}
		return tokens
	}
}

func fuse(_ decoding, tokens []string) []string { return []string{strings.Join(tokens, "")} }

// tokenAt is a token with its place among the others.
type tokenAt struct {
	decoding
	text            string
	isFirst, isLast bool
}

func eachToken(rewrite func(tokenAt) string) decoder {
	return func(d decoding, tokens []string) []string {
		for i, token := range tokens {
			d.guard.Work(1 + len(token))
			tokens[i] = rewrite(tokenAt{d, token, i == 0, i == len(tokens)-1})
			d.guard.Reserve(len(tokens[i]) - len(token))
		}
		return tokens
	}
}

// strip removes up to so many copies of a character from each end.
func (c component) strip(t tokenAt) string {
	text := t.text
	for range min(c.Start, len(text)) {
		text = strings.TrimPrefix(text, c.Content)
	}
	for range min(c.Stop, len(text)) {
		text = strings.TrimSuffix(text, c.Content)
	}
	return text
}

// englishSpacing is the spaces that WordPiece's decoder removes, as what it finds and what it writes.
var englishSpacing = [][2]string{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"}, {" n't", "n't"}, {" 'm", "'m"},
	{" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
}

// joinWordPiece puts a space before each word: un ##aff ##able is "unaffable".
func (c component) joinWordPiece(t tokenAt) string {
	text := t.text
	if !t.isFirst {
		var continuesWord bool
		text, continuesWord = strings.CutPrefix(text, c.Prefix)
		if !continuesWord {
			text = " " + text
		}
	}
	if c.Cleanup {
		for _, rule := range englishSpacing {
			text = strings.ReplaceAll(text, rule[0], rule[1])
		}
	}
	return text
}

// endWord makes a space of the suffix that ends a word, such as </w>.
func (c component) endWord(t tokenAt) string {
	if t.isLast {
		return strings.ReplaceAll(t.text, c.Suffix, "")
	}
	return strings.ReplaceAll(t.text, c.Suffix, " ")
}

func metaspaceDecoder(c component) (decoder, error) {
	scheme, err := c.prependScheme()
	marker := c.marker()
	return eachToken(func(t tokenAt) string {
		if t.isFirst && scheme != "never" {
			return strings.ReplaceAll(t.text, marker, "")
		}
		return strings.ReplaceAll(t.text, marker, " ")
	}), err
}

// joinByteTokens makes one token of each run such as <0xC3> <0xA9>. A run that is not UTF-8 is a U+FFFD for each byte.
func joinByteTokens(d decoding, tokens []string) []string {
	var out []string
	var run []byte
	flush := func() {
		switch {
		case len(run) == 0:
		case d.isPartial || utf8.Valid(run):
			out = append(out, string(run))
		default:
			out = append(out, strings.Repeat("\uFFFD", len(run)))
		}
		run = run[:0]
	}
	for _, token := range tokens {
		d.guard.Work(1)
		if b, ok := parseByteToken(token); ok {
			run = append(run, b)
		} else {
			flush()
			out = append(out, token)
		}
	}
	flush()
	return out
}

func parseByteToken(token string) (byte, bool) {
	if len(token) != len("<0x00>") || !strings.HasPrefix(token, "<0x") || !strings.HasSuffix(token, ">") {
		return 0, false
	}
	b, err := strconv.ParseUint(token[3:5], 16, 8)
	return byte(b), err == nil
}
