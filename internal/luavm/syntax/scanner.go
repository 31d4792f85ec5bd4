package syntax

import (
	"fmt"
	"strings"

	"github.com/tlua/tlua/internal/luavm/number"
)

// Kinds of token. A keyword or symbol is its own kind.
const (
	nameToken   = "<name>"
	numberToken = "<number>"
	stringToken = "<string>"
	endToken    = "<eof>"
)

type token struct {
	kind  string
	text  string // as written
	value any    // of a number or string
	line  int    // where it ends
}

type scanner struct {
	source string
	pos    int
	line   int
}

// near builds an error that quotes the text at which it was noticed.
func near(line int, message, text string) *Error {
	return &Error{Line: line, Message: fmt.Sprintf("%s near '%s'", message, text), Incomplete: text == endToken}
}

// at returns the byte that lies ahead of the position, or 0 past the end.
func (s *scanner) at(ahead int) byte {
	if s.pos+ahead < len(s.source) {
		return s.source[s.pos+ahead]
	}
	return 0
}

func (s *scanner) done() bool { return s.pos >= len(s.source) }

func isDigit(c byte) bool   { return '0' <= c && c <= '9' }
func isLetter(c byte) bool  { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_' }
func isNewline(c byte) bool { return c == '\n' || c == '\r' }

func (s *scanner) scan() token {
	s.skipBlanks()
	start := s.pos
	var t token
	switch c := s.at(0); {
	case s.done():
		return token{kind: endToken, text: endToken, line: s.line}
	case isLetter(c):
		s.skipWord()
		t.kind = wordKind(s.source[start:s.pos])
	case isDigit(c) || c == '.' && isDigit(s.at(1)):
		t.kind, t.value = numberToken, s.number()
	case c == '"' || c == '\'':
		t.kind, t.value = stringToken, s.quoted()
	case s.bracketLevel() >= 0:
		t.kind, t.value = stringToken, s.bracketed("string")
	case c == '[' && s.at(1) == '=':
		rest := strings.TrimLeft(s.source[start+1:], "=")
		panic(near(s.line, "invalid long string delimiter", s.source[start:len(s.source)-len(rest)]))
	default:
		t.kind = s.symbol()
	}
	t.text, t.line = s.source[start:s.pos], s.line
	return t
}

func wordKind(word string) string {
	switch word {
	case "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "if", "in",
		"local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while":
		return word
	}
	return nameToken
}

func (s *scanner) symbol() string {
	for _, symbol := range [...]string{"...", "..", "==", "~=", "<=", ">=", "::"} {
		if strings.HasPrefix(s.source[s.pos:], symbol) {
			s.pos += len(symbol)
			return symbol
		}
	}
	s.pos++
	return s.source[s.pos-1 : s.pos]
}

func (s *scanner) skipWord() {
	for isLetter(s.at(0)) || isDigit(s.at(0)) {
		s.pos++
	}
}

// skipNewline passes LF, CR or a pair of them in either order.
func (s *scanner) skipNewline() {
	if isNewline(s.at(1)) && s.at(1) != s.at(0) {
		s.pos++
	}
	s.pos++
	s.line++
}

func (s *scanner) skipBlanks() {
	for {
		switch c := s.at(0); {
		case isNewline(c):
			s.skipNewline()
		case c == ' ' || c == '\t' || c == '\v' || c == '\f':
			s.pos++
		case c == '-' && s.at(1) == '-':
			s.pos += 2
			s.skipComment()
		default:
			return
		}
	}
}

func (s *scanner) skipComment() {
	if s.bracketLevel() >= 0 {
		s.bracketed("comment")
		return
	}
	for !s.done() && !isNewline(s.at(0)) {
		s.pos++
	}
}

func (s *scanner) number() float64 {
	start := s.pos
	for isDigit(s.at(0)) || s.at(0) == '.' {
		s.pos++
	}
	atExponent := s.at(0) == 'e' || s.at(0) == 'E'
	if atExponent && (s.at(1) == '+' || s.at(1) == '-') {
		s.pos += 2
	}
	s.skipWord() // the rest of 1e5 or 0xff, or of a mistake such as 3x
	x, ok := number.Parse(s.source[start:s.pos])
	if !ok {
		panic(near(s.line, "malformed number", s.source[start:s.pos]))
	}
	return x
}

func (s *scanner) quoted() string {
	start, quote := s.pos, s.at(0)
	var value []byte
	s.pos++
	for s.at(0) != quote {
		switch c := s.at(0); {
		case s.done():
			// Only a backslash carries a string on to the next line.
			err := near(s.line, "unfinished string", endToken)
			err.Incomplete = strings.HasSuffix(strings.TrimRight(s.source, "\r\n"), `\`)
			panic(err)
		case isNewline(c):
			panic(near(s.line, "unfinished string", s.source[start:s.pos]))
		case c == '\\':
			code := s.escape()
			if code > 255 {
				panic(near(s.line, "escape sequence too large", string(quote)+string(value)))
			}
			value = append(value, byte(code))
		default:
			value = append(value, c)
			s.pos++
		}
	}
	s.pos++
	return string(value)
}

// escape reads a backslash and what follows it.
func (s *scanner) escape() (code int) {
	s.pos++
	c := s.at(0)
	switch {
	case isNewline(c):
		s.skipNewline()
		return '\n'
	case isDigit(c):
		for end := s.pos + 3; s.pos < end && isDigit(s.at(0)); s.pos++ {
			code = 10*code + int(s.at(0)-'0')
		}
		return code
	}
	s.pos++
	if i := strings.IndexByte("abfnrtv", c); i >= 0 {
		return int("\a\b\f\n\r\t\v"[i])
	}
	return int(c)
}

// bracketLevel counts the equals signs of an opening long bracket: 2 at [==[, and -1 at any other text.
func (s *scanner) bracketLevel() int {
	if s.at(0) != '[' {
		return -1
	}
	level := 0
	for s.at(1+level) == '=' {
		level++
	}
	if s.at(1+level) != '[' {
		return -1
	}
	return level
}

// bracketed reads a long string or comment, such as [==[text]==]. Its line ends become \n.
func (s *scanner) bracketed(what string) string {
	closing := "]" + strings.Repeat("=", s.bracketLevel()) + "]"
	s.pos += len(closing)
	if isNewline(s.at(0)) {
		s.skipNewline()
	}
	var value []byte
	for !strings.HasPrefix(s.source[s.pos:], closing) {
		switch {
		case s.done():
			panic(near(s.line, "unfinished long "+what, endToken))
		case isNewline(s.at(0)):
			s.skipNewline()
			value = append(value, '\n')
		default:
			value = append(value, s.at(0))
			s.pos++
		}
	}
	s.pos += len(closing)
	return string(value)
}
