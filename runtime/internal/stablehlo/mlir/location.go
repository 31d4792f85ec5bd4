package mlir

import (
	"slices"
	"strings"
)

// Location is where an op came from in the program that was lowered. Any part may be missing.
type Location struct {
	// Name is what that program calls it, like "params['w']" or "jit(step)/dot_general".
	Name string
	// File and Line are the innermost frame in the user's own code or, if Library is set, in a library's.
	File    string
	Line    int
	Library bool
	// Gradient says that the op, or a call around it, is part of a backward pass.
	Gradient bool
}

// libraryMarks are in the paths of installed Python libraries.
var libraryMarks = []string{"site-packages", "dist-packages", "/jax/_src/", `\jax\_src\`, "<frozen "}

// Or fills in from an outer frame what l lacks.
func (l Location) Or(outer Location) Location {
	outerIsTheUsers := l.Library && !outer.Library
	if outer.File != "" && (l.File == "" || outerIsTheUsers) {
		l.File, l.Line, l.Library = outer.File, outer.Line, outer.Library
	}
	l.Gradient = l.Gradient || outer.Gradient
	return l
}

// deferredLocation is read last, because it may use aliases from the end of the text.
type deferredLocation struct {
	at   int
	into *Location
}

func (p *parser) deferLocation(into *Location) {
	p.deferred = append(p.deferred, deferredLocation{p.here(), into})
	p.expect("loc")
	if !p.sees("(") {
		p.expected(`"("`)
	}
	p.skipBrackets()
}

func (p *parser) location() Location {
	p.expect("loc", "(")
	l := p.frames()
	p.expect(")")
	return l
}

// frames reads what is inside loc(...), and keeps the innermost frame of the user's own code.
func (p *parser) frames() (l Location) {
	defer p.nest()()
	switch {
	case p.accept("unknown"):
		return l
	case p.sees("#"):
		return p.locations[p.named("#")]
	case p.accept("callsite"):
		p.expect("(")
		l = p.frames()
		p.expect("at")
		l = l.Or(p.frames())
		p.expect(")")
		return l
	case p.accept("fused"):
		if p.sees("<") {
			p.skipBrackets()
		}
		for _, part := range slices.Backward(listOf(p, "[", "]", p.frames)) {
			l = part.Or(l)
		}
		return l
	}
	text := p.quoted()
	if p.accept(":") {
		isMarked := func(mark string) bool { return strings.Contains(text, mark) }
		l = Location{File: text, Line: p.integer(), Library: slices.ContainsFunc(libraryMarks, isMarked)}
		for p.accept("to") || p.accept(":") { // The column, and the end of the range.
			if isDigit(p.peek()) {
				p.integer()
			}
		}
		return l
	}
	if p.accept("(") {
		l = p.frames()
		p.expect(")")
	}
	isKindOfOp := strings.HasSuffix(text, ":") // As in "jit:"("jit(f)/sin"), where the name is the inner one.
	if !isKindOfOp {
		l.Name, l.Gradient = text, strings.Contains(text, "transpose(")
	}
	return l
}
