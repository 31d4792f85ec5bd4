package jinja

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	endOfTemplate tokenKind = iota
	plainText
	outputStart    // {{
	statementStart // {%
	tagEnd         // }} or %}
	word
	symbol
	literal
)

type token struct {
	kind tokenKind
	text string
	// value is that of a literal.
	value any
	line  int
}

type lexer struct {
	*rendering
	source string
	at     int
	tokens []token
}

func lex(r *rendering, source string) []token {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
	l := &lexer{rendering: r, source: strings.TrimSuffix(source, "\n")}
	for l.rest() != "" {
		l.textAndTag()
	}
	l.emit(endOfTemplate, 0, nil)
	return l.tokens
}

func (l *lexer) rest() string { return l.source[l.at:] }

func (l *lexer) skip(bytes int) {
	l.work(1)
	l.line += strings.Count(l.rest()[:bytes], "\n")
	l.at += bytes
}

func (l *lexer) skipSpace() { l.skip(len(l.rest()) - len(strings.TrimLeftFunc(l.rest(), isSpace))) }

// emit makes a token of the next bytes.
func (l *lexer) emit(kind tokenKind, bytes int, value any) {
	l.tokens = append(l.tokens, token{kind, l.rest()[:bytes], value, l.line})
	l.skip(bytes)
}

// textAndTag reads the text up to the next tag, and that tag.
func (l *lexer) textAndTag() {
	length := indexOfTag(l.rest())
	tag := l.rest()[length:]
	kept := len(l.trimBeforeTag(l.rest()[:length], tag))
	if kept > 0 {
		l.emit(plainText, kept, nil)
	}
	l.skip(length - kept)
	if tag == "" {
		return
	}
	opening := 2
	if strings.HasPrefix(tag[2:], "-") || strings.HasPrefix(tag[2:], "+") {
		opening++
	}
	switch tag[1] {
	case '#':
		l.skip(opening)
		l.comment()
	case '{':
		l.emit(outputStart, opening, nil)
		l.insideTag("}}")
	case '%':
		l.emit(statementStart, opening, nil)
		l.insideTag("%}")
	}
}

// indexOfTag returns where the first tag starts, or the length of a text that has none.
func indexOfTag(text string) int {
	for i := range len(text) - 1 {
		if text[i] == '{' && strings.IndexByte("{%#", text[i+1]) >= 0 {
			return i
		}
	}
	return len(text)
}

// trimBeforeTag removes all white space before "{%-" and its like, and the indentation before "{%" and "{#".
func (l *lexer) trimBeforeTag(text, tag string) string {
	switch {
	case tag == "" || strings.HasPrefix(tag[2:], "+"):
		return text
	case strings.HasPrefix(tag[2:], "-"):
		return strings.TrimRightFunc(text, isSpace)
	case tag[1] == '{':
		return text
	}
	lastLine := strings.LastIndexByte(text, '\n') + 1
	startsLine := lastLine > 0 || l.at == 0 || l.source[l.at-1] == '\n'
	if startsLine && strings.TrimFunc(text[lastLine:], isSpace) == "" {
		return text[:lastLine]
	}
	return text
}

// closeTag reads the end of a tag, if that is next, with the white space that it removes.
func (l *lexer) closeTag(closing string) bool {
	switch rest := l.rest(); {
	case strings.HasPrefix(rest, "-"+closing):
		l.skip(1 + len(closing))
		l.skipSpace()
	case closing != "}}" && strings.HasPrefix(rest, "+"+closing):
		l.skip(1 + len(closing))
	case closing != "}}" && strings.HasPrefix(rest, closing+"\n"):
		l.skip(len(closing) + 1)
	case strings.HasPrefix(rest, closing):
		l.skip(len(closing))
	default:
		return false
	}
	return true
}

func (l *lexer) comment() {
	for !l.closeTag("#}") {
		if l.rest() == "" {
			l.fail("a comment is not closed")
		}
		l.skip(1)
	}
}

func (l *lexer) insideTag(closing string) {
	// The braces of a dictionary, as in {{ {'a': {}} }}, do not close the tag.
	openBraces := 0
	for {
		l.skipSpace()
		line := l.line
		if openBraces == 0 && l.closeTag(closing) {
			l.tokens = append(l.tokens, token{kind: tagEnd, text: closing, line: line})
			return
		}
		first, _ := utf8.DecodeRuneInString(l.rest())
		switch {
		case l.rest() == "":
			l.fail("a tag is not closed with %s", closing)
		case first == '"' || first == '\'':
			l.stringLiteral(byte(first))
		case isDigit(first):
			l.number()
		case isWordCharacter(first):
			l.emit(word, lengthOfRun(l.rest(), isWordCharacter), nil)
		case first == '{':
			openBraces++
			l.symbol()
		case first == '}':
			openBraces--
			l.symbol()
		default:
			l.symbol()
		}
	}
}

func isDigit(r rune) bool         { return '0' <= r && r <= '9' }
func isWordCharacter(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// lengthOfRun returns the bytes at the start of a text whose characters are all of a kind.
func lengthOfRun(text string, ofKind func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, ofKind))
}

func (l *lexer) symbol() {
	for _, pair := range []string{"==", "!=", "<=", ">=", "//", "**"} {
		if strings.HasPrefix(l.rest(), pair) {
			l.emit(symbol, len(pair), nil)
			return
		}
	}
	if strings.IndexByte("+-*/%~()[]{}<>=.,:|", l.rest()[0]) < 0 {
		l.fail("unexpected %.1q", l.rest())
	}
	l.emit(symbol, 1, nil)
}

func (l *lexer) number() {
	rest := l.rest()
	end := lengthOfRun(rest, func(r rune) bool { return isDigit(r) || r == '_' })
	// extend takes a prefix and the digits after it, if there are any.
	extend := func(prefix string) {
		after, ok := strings.CutPrefix(rest[end:], prefix)
		if digits := lengthOfRun(after, isDigit); ok && digits > 0 {
			end += len(prefix) + digits
		}
	}
	if isIndex := l.source[l.at-1] == '.'; !isIndex { // As in rows.0.1
		for _, prefix := range []string{".", "e", "e-", "e+", "E", "E-", "E+"} {
			extend(prefix)
		}
	}
	digits := strings.ReplaceAll(rest[:end], "_", "")
	var value any
	var err error
	if strings.ContainsAny(digits, ".eE") {
		value, err = strconv.ParseFloat(digits, 64)
	} else {
		value, err = strconv.Atoi(digits)
	}
	if err != nil {
		l.fail("the number %.40s is out of range", digits)
	}
	l.emit(literal, end, value)
}

// stringLiteral reads escapes as Python does, which keeps the backslash of one that it does not know.
func (l *lexer) stringLiteral(quote byte) {
	var value strings.Builder
	for rest := l.rest()[1:]; rest != ""; {
		switch {
		case rest[0] == quote:
			l.emit(literal, len(l.rest())-len(rest)+1, value.String())
			return
		case strings.HasPrefix(rest, "\\\n"):
			rest = rest[2:]
		case strings.HasPrefix(rest, `\'`) || strings.HasPrefix(rest, `\"`):
			value.WriteByte(rest[1])
			rest = rest[2:]
		default:
			character, _, after, err := strconv.UnquoteChar(rest, quote)
			if err != nil {
				character, after = '\\', rest[1:]
			}
			value.WriteRune(character)
			rest = after
		}
	}
	l.fail("a string is not closed")
}
