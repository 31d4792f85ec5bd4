// Package pattern matches Lua patterns by backtracking, with a bound on depth
// and a way to stop a match that runs long.
package pattern

import "strings"

const (
	maxCaptures = 32
	maxDepth    = 10_000
	reportEvery = 1024 // steps

	// Position is the End of a capture that records a position: ().
	Position = -1
	// Unfinished is the End of a capture that was never closed.
	Unfinished = -2

	noMatch = -1
)

// Capture is a part of the subject.
type Capture struct{ Start, End int }

// Matcher matches one pattern against one subject. As in PUC Lua, a fault in
// the pattern is noticed only when a match reaches it.
type Matcher struct {
	Subject, Pattern string
	Fail             func(message string) // reports a bad pattern; must not return
	Spend            func(steps int)      // is told of the work done; need not return
	Captures         []Capture            // of the last match

	depth, steps int
}

// Find returns the first match that starts at or after from, or only at from if anchored is set.
func (m *Matcher) Find(from int, anchored bool) (whole Capture, found bool) {
	for start := from; start <= len(m.Subject); start++ {
		m.Captures, m.depth = m.Captures[:0], 0
		if end := m.match(start, 0); end != noMatch {
			whole, found = Capture{start, end}, true
		}
		if found || anchored {
			break
		}
	}
	m.report()
	return whole, found
}

func (m *Matcher) report() {
	steps := m.steps
	m.steps = 0
	m.Spend(steps)
}

// step counts work, and reports it now and then.
func (m *Matcher) step(n int) {
	m.steps += n
	if m.steps >= reportEvery {
		m.report()
	}
}

// match returns where in the subject a match of Pattern[p:] ends that starts at Subject[s], or noMatch.
// In all the functions below, s is an offset in the subject, and p and next are offsets in the pattern.
func (m *Matcher) match(s, p int) int {
	m.depth++
	if m.depth > maxDepth {
		m.Fail("pattern too complex")
	}
	end := m.sequence(s, p)
	m.depth--
	return end
}

// sequence matches item after item, and calls match only where it may have to backtrack.
func (m *Matcher) sequence(s, p int) int {
	for m.step(1); s != noMatch && p < len(m.Pattern); m.step(1) {
		switch rest := m.Pattern[p:]; {
		case strings.HasPrefix(rest, "()"):
			return m.openCapture(Capture{s, Position}, p+2)
		case rest[0] == '(':
			return m.openCapture(Capture{s, Unfinished}, p+1)
		case rest[0] == ')':
			return m.closeCapture(s, p+1)
		case rest == "$":
			if s != len(m.Subject) {
				return noMatch
			}
			return s
		case strings.HasPrefix(rest, "%b"):
			s, p = m.balanced(s, rest[2:]), p+4
		case strings.HasPrefix(rest, "%f"):
			s, p = m.frontier(s, p+2)
		case len(rest) > 1 && rest[0] == '%' && isDigit(rest[1]):
			s, p = m.sameAsCapture(s, int(rest[1])-'1'), p+2
		default:
			class := m.class(p)
			p += len(class)
			if p < len(m.Pattern) && strings.IndexByte("?*+-", m.Pattern[p]) >= 0 {
				return m.repeated(s, class, m.Pattern[p], p+1)
			}
			if !m.accepts(class, s) {
				return noMatch
			}
			s++
		}
	}
	return s
}

// repeated matches a class under one of the quantifiers ? * + -, and then the rest of the pattern.
// On "aab", `a*` tries the rest after 2, 1 and 0 letters, and `a-` after 0, 1 and 2.
func (m *Matcher) repeated(s int, class string, quantifier byte, next int) int {
	if quantifier == '-' {
		for ; ; s++ {
			if end := m.match(s, next); end != noMatch || !m.accepts(class, s) {
				return end
			}
		}
	}
	shortest, longest := s, s
	for (quantifier != '?' || longest == s) && m.accepts(class, longest) {
		longest++
	}
	if quantifier == '+' {
		shortest++
	}
	for s = longest; s >= shortest; s-- {
		if end := m.match(s, next); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (m *Matcher) openCapture(capture Capture, next int) int {
	if len(m.Captures) == maxCaptures {
		m.Fail("too many captures")
	}
	m.Captures = append(m.Captures, capture)
	end := m.match(capture.Start, next)
	if end == noMatch {
		m.Captures = m.Captures[:len(m.Captures)-1]
	}
	return end
}

// closeCapture ends the innermost open capture, and opens it again if the rest does not match.
func (m *Matcher) closeCapture(s, next int) int {
	i := len(m.Captures) - 1
	for i >= 0 && m.Captures[i].End != Unfinished {
		i--
	}
	if i < 0 {
		m.Fail("invalid pattern capture")
	}
	m.Captures[i].End = s
	end := m.match(s, next)
	if end == noMatch {
		m.Captures[i].End = Unfinished
	}
	return end
}

// sameAsCapture matches a back-reference, %1 to %9.
func (m *Matcher) sameAsCapture(s, i int) int {
	if i < 0 || i >= len(m.Captures) || m.Captures[i].End == Unfinished {
		m.Fail("invalid capture index")
	}
	capture := m.Captures[i]
	if capture.End == Position {
		return noMatch
	}
	text := m.Subject[capture.Start:capture.End]
	m.step(len(text) / 64)
	if !strings.HasPrefix(m.Subject[s:], text) {
		return noMatch
	}
	return s + len(text)
}

// balanced matches %b and a pair: `%b()` takes "(a(b))" from "(a(b))c)".
func (m *Matcher) balanced(s int, pair string) int {
	if len(pair) < 2 {
		m.Fail("unbalanced pattern")
	}
	if s == len(m.Subject) || m.Subject[s] != pair[0] {
		return noMatch
	}
	for depth, i := 1, s+1; i < len(m.Subject); i++ {
		m.step(1)
		switch m.Subject[i] {
		case pair[1]:
			depth--
			if depth == 0 {
				return i + 1
			}
		case pair[0]:
			depth++
		}
	}
	return noMatch
}

// frontier matches %f[set], the empty text between a character that is not in the set and one that is.
func (m *Matcher) frontier(s, p int) (end, next int) {
	if !strings.HasPrefix(m.Pattern[p:], "[") {
		m.Fail("missing '[' after '%f' in pattern")
	}
	set := m.class(p)
	var before, after byte
	if s > 0 {
		before = m.Subject[s-1]
	}
	if s < len(m.Subject) {
		after = m.Subject[s]
	}
	if inSet(set, before) || !inSet(set, after) {
		return noMatch, p
	}
	return s, p + len(set)
}
