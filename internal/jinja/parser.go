package jinja

import "slices"

// parser reads tokens by recursive descent.
type parser struct {
	*rendering
	tokens []token
}

func parse(r *rendering, source string) block {
	p := &parser{r, lex(r, source)}
	body, _ := p.block()
	return body
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.tokens[0]
	p.line = t.line
	if t.kind != endOfTemplate {
		p.tokens = p.tokens[1:]
	}
	return t
}

// sees reports whether the next tokens are these words and symbols.
func (p *parser) sees(texts ...string) bool {
	return len(p.tokens) > len(texts) && slices.EqualFunc(p.tokens[:len(texts)], texts, token.is)
}

func (t token) is(text string) bool { return (t.kind == word || t.kind == symbol) && t.text == text }

// accept is sees, and also takes the tokens.
func (p *parser) accept(texts ...string) bool {
	if !p.sees(texts...) {
		return false
	}
	p.tokens = p.tokens[len(texts):]
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.unexpected(text)
	}
}

func (p *parser) unexpected(wanted string) {
	p.fail("expected %s, got %.40q", wanted, p.next().text)
}

func (p *parser) name() string {
	if p.peek().kind != word {
		p.unexpected("a name")
	}
	return p.next().text
}

func (p *parser) endTag() {
	if p.peek().kind != tagEnd {
		p.unexpected("the end of the tag")
	}
	p.next()
}

// commaSeparated reads items up to and including a closing bracket. The last may have a comma too.
func (p *parser) commaSeparated(closing string, item func()) {
	for !p.accept(closing) {
		item()
		if !p.sees(closing) {
			p.expect(",")
		}
	}
}

// block reads statements up to a tag that starts with one of some words, and returns that word. With no words, it
// reads to the end of the template.
func (p *parser) block(endings ...string) (body block, ending string) {
	p.enter()
	defer p.leave()
	for {
		t := p.next()
		var run statement
		switch t.kind {
		case endOfTemplate:
			if len(endings) > 0 {
				p.fail("the template ends without {%% %s %%}", endings[len(endings)-1])
			}
			return body, ""
		case plainText:
			run = output(constant(t.text))
		case outputStart:
			run = output(p.tupleOf(p.expression))
			p.endTag()
		default:
			keyword := p.name()
			if slices.Contains(endings, keyword) {
				return body, keyword
			}
			run = p.statement(keyword)
		}
		body = append(body, numberedStatement{t.line, run})
	}
}

// body reads the end of a tag, the block after it, and the whole tag that ends the block.
func (p *parser) body(ending string) block {
	p.endTag()
	body, _ := p.block(ending)
	p.endTag()
	return body
}
