package library

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/pattern"
)

// search is the first two arguments of find, match, gmatch or gsub, and the last match.
type search struct {
	pattern.Matcher
	library  *Library
	state    *lua.LState
	anchored bool
	whole    pattern.Capture
}

func (l *Library) newSearch(L *lua.LState) *search {
	s := &search{library: l, state: L}
	s.Subject, s.Pattern = checkString(L, 1), checkString(L, 2)
	s.Fail = func(message string) { machine.Errorf(s.state, "%s", message) }
	s.Spend = func(steps int) { l.machine.Spend(s.state, steps) }
	return s
}

// allowAnchor has a leading ^ tie the match to its start. In gmatch it is an ordinary character.
func (s *search) allowAnchor() { s.Pattern, s.anchored = strings.CutPrefix(s.Pattern, "^") }

func (s *search) next(from int) (found bool) {
	s.whole, found = s.Find(from, s.anchored)
	return found
}

// start returns the offset that the third argument gives.
func (s *search) start() int {
	position := fromEnd(optional(s.state, 3, checkInt, 1), s.Subject)
	return min(max(position-1, 0), len(s.Subject))
}

// capture returns the i-th capture, from 0. A pattern with none captures its whole match.
func (s *search) capture(i int) lua.LValue {
	part := s.whole
	if i < len(s.Captures) {
		part = s.Captures[i]
	} else if i > 0 {
		s.Fail("invalid capture index")
	}
	switch part.End {
	case pattern.Position:
		return lua.LNumber(part.Start + 1)
	case pattern.Unfinished:
		s.Fail("unfinished capture")
	}
	return s.library.part(s.state, s.Subject[part.Start:part.End])
}

func (s *search) pushCaptures(atLeast int) int {
	count := max(len(s.Captures), atLeast)
	for i := range count {
		s.state.Push(s.capture(i))
	}
	return count
}

func (l *Library) find(L *lua.LState) int {
	s := l.newSearch(L)
	start := s.start()
	isPlainText := lua.LVAsBool(L.Get(4)) || !strings.ContainsAny(s.Pattern, "^$*+?.([%-")
	if isPlainText {
		before, _, found := strings.Cut(s.Subject[start:], s.Pattern)
		l.machine.Spend(L, (len(before)+len(s.Pattern))/scannedPerStep)
		if !found {
			return give(L, lua.LNil)
		}
		start += len(before)
		return give(L, lua.LNumber(start+1), lua.LNumber(start+len(s.Pattern)))
	}
	s.allowAnchor()
	if !s.next(start) {
		return give(L, lua.LNil)
	}
	return give(L, lua.LNumber(s.whole.Start+1), lua.LNumber(s.whole.End)) + s.pushCaptures(0)
}

func (l *Library) match(L *lua.LState) int {
	s := l.newSearch(L)
	s.allowAnchor()
	if !s.next(s.start()) {
		return give(L, lua.LNil)
	}
	return s.pushCaptures(1)
}

// resumeAt returns where to look for the match after the last one.
func (s *search) resumeAt() int { return max(s.whole.End, s.whole.Start+1) }

func (l *Library) gmatch(L *lua.LState) int {
	s, from := l.newSearch(L), 0
	var iterator *lua.LFunction
	iterator = L.NewClosure(func(L *lua.LState) int {
		l.machine.RefuseLasting(L, iterator, "iterator")
		s.state = L // It may be called in another coroutine.
		if !s.next(from) {
			return 0
		}
		from = s.resumeAt()
		return s.pushCaptures(1)
	}, L.Get(1), L.Get(2)) // The memory limit sees the strings as upvalues, and not in a Go closure.
	return give(L, iterator)
}

func (l *Library) gsub(L *lua.LState) int {
	s, replacement := l.newSearch(L), L.Get(3)
	s.allowAnchor()
	limit := optional(L, 4, checkInt, len(s.Subject)+1)
	template, isTemplate := machine.AsString(replacement)
	isLookup := replacement.Type() == lua.LTFunction || replacement.Type() == lua.LTTable
	if !isTemplate && !isLookup {
		badArgument(L, 3, "string/function/table expected")
	}
	if s.anchored {
		limit = min(limit, 1)
	}
	out, copied, count := l.newBuilder(L), 0, 0
	for from := 0; count < limit && s.next(from); from = s.resumeAt() {
		out.add(s.Subject[copied:s.whole.Start])
		if isTemplate {
			s.expand(template, out)
		} else {
			out.add(s.lookUp(replacement))
		}
		copied = s.whole.End
		count++
	}
	out.add(s.Subject[copied:])
	return give(L, out.value(), lua.LNumber(count))
}

func (s *search) matched() string { return s.Subject[s.whole.Start:s.whole.End] }

// expand writes a replacement such as "%2=%1", with the captures of the last match filled in.
func (s *search) expand(template string, out *builder) {
	for {
		plain, rest, escaped := strings.Cut(template, "%")
		out.add(plain)
		if !escaped {
			return
		}
		if rest == "" {
			rest = "\x00" // PUC reads the end of the C string
		}
		s.Spend(1)
		switch c := rest[0]; {
		case c == '0':
			out.add(s.matched())
		case '1' <= c && c <= '9':
			text, _ := machine.AsString(s.capture(int(c - '1')))
			out.add(text)
		default:
			out.add(rest[:1])
		}
		template = rest[1:]
	}
}

// lookUp returns what a function or table puts in place of the match.
func (s *search) lookUp(replacement lua.LValue) string {
	L := s.state
	var value lua.LValue
	if replacement.Type() == lua.LTTable {
		value = machine.Index(L, replacement, s.capture(0))
	} else {
		L.Push(replacement)
		L.Call(s.pushCaptures(1), 1)
		value = L.Get(-1)
		L.Pop(1)
	}
	if lua.LVIsFalse(value) {
		return s.matched()
	}
	text, ok := machine.AsString(value)
	if !ok {
		machine.Errorf(L, "invalid replacement value (a %s)", value.Type())
	}
	return text
}
