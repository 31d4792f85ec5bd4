package mlir

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
)

// parser reads the text directly, with no tokens between. It panics with an [*Error] on bad input.
type parser struct {
	*Module
	ctx       context.Context
	at, depth int
	// line is that of the offset lineAt.
	line, lineAt int

	scope     scope
	types     map[string]*Type
	aliases   map[string]any
	locations map[string]Location
	deferred  []deferredLocation

	// outer is nil unless the text is that of a string, at the offset outerAt of another text.
	outer   *parser
	outerAt int
}

func newParser(ctx context.Context, name, text string) *parser {
	return &parser{
		Module:    &Module{name: name, text: text},
		ctx:       ctx,
		line:      1,
		scope:     scope{values: map[string]binding{}},
		types:     map[string]*Type{},
		aliases:   map[string]any{},
		locations: map[string]Location{},
	}
}

// inFile returns where an offset of the text is in the file.
func (p *parser) inFile(at int) int {
	if p.outer != nil {
		return p.outerAt
	}
	return at
}

func (p *parser) failAt(at int, format string, args ...any) {
	panic(cmp.Or(p.outer, p).ErrorAt(p.inFile(at), fmt.Errorf(format, args...)))
}

func (p *parser) expected(what string) {
	if p.peek() == 0 && p.at == len(p.text) {
		p.failAt(p.at, "expected %s, but the text ends", what)
	}
	found := p.text[p.at:min(p.at+24, len(p.text))]
	end := strings.IndexAny(found, " \r\n")
	if end > 0 {
		found = found[:end]
	}
	p.failAt(p.at, "expected %s, got %q", what, found)
}

// nest counts a level of nesting, until the function that it returns is called.
func (p *parser) nest() (leave func()) {
	p.depth++
	if p.depth > maxNesting {
		p.failAt(p.at, "the text is nested more than %d deep", maxNesting)
	}
	return p.leave
}

func (p *parser) leave() { p.depth-- }

// peek skips spaces and comments, and returns the next byte, or 0 at the end.
func (p *parser) peek() byte {
	for p.at < len(p.text) {
		switch c := p.text[p.at]; {
		case c == ' ' || c == '\n' || c == '\t' || c == '\r':
			p.at++
		case c == '/' && strings.HasPrefix(p.text[p.at:], "//"):
			comment, _, _ := strings.Cut(p.text[p.at:], "\n")
			p.at += len(comment)
		default:
			return c
		}
	}
	return 0
}

// here is the offset of what comes next.
func (p *parser) here() int {
	p.peek()
	return p.at
}

// sees reports whether some punctuation, or a whole word, comes next.
func (p *parser) sees(text string) bool {
	rest, ok := strings.CutPrefix(p.text[p.here():], text)
	if !ok {
		return false
	}
	wordGoesOn := isLetter(text[0]) && rest != "" && inWord(rest[0])
	return !wordGoesOn
}

func (p *parser) accept(text string) bool {
	seen := p.sees(text)
	if seen {
		p.at += len(text)
	}
	return seen
}

func (p *parser) expect(texts ...string) {
	for _, text := range texts {
		if !p.accept(text) {
			p.expected(strconv.Quote(text))
		}
	}
}

// list reads items with commas between, inside a pair of brackets.
func (p *parser) list(open, end string, item func()) {
	p.expect(open)
	for first := true; !p.accept(end); first = false {
		if !first && !p.accept(",") {
			p.expected(fmt.Sprintf(`"," or %q`, end))
		}
		item()
	}
}

func listOf[T any](p *parser, open, end string, item func() T) (items []T) {
	p.list(open, end, func() { items = append(items, item()) })
	return items
}

func isDigit(c byte) bool  { return c >= '0' && c <= '9' }
func isLetter(c byte) bool { return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c == '_' }
func inWord(c byte) bool   { return isLetter(c) || isDigit(c) || c == '.' || c == '$' }

// takeWhile takes the bytes that belong, without first skipping spaces.
func (p *parser) takeWhile(belongs func(byte) bool) string {
	start := p.at
	for p.at < len(p.text) && belongs(p.text[p.at]) {
		p.at++
	}
	return p.text[start:p.at]
}

func (p *parser) word(what string) string {
	if !isLetter(p.peek()) {
		p.expected(what)
	}
	return p.takeWhile(inWord)
}

// named reads a name after its sigil, as in %0, @main or #loc3.
func (p *parser) named(sigil string) string {
	p.expect(sigil)
	if sigil == "@" && p.peek() == '"' {
		return p.quoted()
	}
	name := p.takeWhile(func(c byte) bool { return inWord(c) || c == '-' })
	if name == "" {
		p.expected("a name after " + sigil)
	}
	return name
}

func (p *parser) quoted() string {
	if p.peek() != '"' {
		p.expected("a string")
	}
	start := p.at
	p.at++
	var unescaped []byte
	for {
		plain := p.takeWhile(func(c byte) bool { return c != '"' && c != '\\' && c != '\n' })
		rest := p.text[p.at:]
		if strings.HasPrefix(rest, `"`) {
			p.at++
			return string(unescaped) + plain
		}
		if len(rest) < 3 || rest[0] == '\n' {
			p.failAt(start, "the string does not end on its line")
		}
		unescaped = append(append(unescaped, plain...), p.escape())
	}
}

// escape takes a backslash and what follows it: one character, or two hexadecimal digits.
func (p *parser) escape() byte {
	rest := p.text[p.at:]
	i := strings.IndexByte(`"\nt`, rest[1])
	if i >= 0 {
		p.at += 2
		return "\"\\\n\t"[i]
	}
	code, err := strconv.ParseUint(rest[1:3], 16, 8)
	if err != nil {
		p.failAt(p.at, "unknown escape %q in a string", rest[:2])
	}
	p.at += 3
	return byte(code)
}

// numeral takes the text of a number, or of true or false.
func (p *parser) numeral() string {
	p.peek()
	text := p.takeWhile(func(c byte) bool { return inWord(c) || c == '-' || c == '+' })
	if text == "" {
		p.expected("a number")
	}
	return text
}

func (p *parser) integer() int {
	start := p.here()
	n, err := strconv.Atoi(p.takeWhile(func(c byte) bool { return isDigit(c) || c == '-' }))
	if err != nil {
		p.at = start
		p.expected("a whole number of at most 63 bits")
	}
	return n
}

// skipBrackets passes over an opening bracket and all up to its partner.
func (p *parser) skipBrackets() {
	start := p.here()
	for open := 0; ; {
		switch c := p.peek(); {
		case p.at == len(p.text):
			p.failAt(start, "%q is never closed", p.text[start:start+1])
		case c == '"':
			p.quoted()
			continue
		case p.accept("->"):
			continue
		case strings.IndexByte("([{<", c) >= 0:
			open++
		case strings.IndexByte(")]}>", c) >= 0:
			open--
		}
		p.at++
		if open == 0 {
			return
		}
	}
}
