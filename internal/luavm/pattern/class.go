package pattern

// class returns the item at p that stands for one character: x, ., %x or [set].
func (m *Matcher) class(p int) string {
	rest := m.Pattern[p:]
	switch rest[0] {
	case '%':
		if len(rest) == 1 {
			m.Fail("malformed pattern (ends with '%')")
		}
		return rest[:2]
	case '[':
		first := 1
		if len(rest) > 1 && rest[1] == '^' {
			first++
		}
		for i := first; i < len(rest); i++ {
			if rest[i] == '%' {
				i++
			} else if rest[i] == ']' && i > first { // The first ] of []x] stands for itself.
				m.step(i / 8)
				return rest[:i+1]
			}
		}
		m.Fail("malformed pattern (missing ']')")
	}
	return rest[:1]
}

// accepts reports whether Subject[s] is there, and in a class.
func (m *Matcher) accepts(class string, s int) bool {
	m.step(1 + len(class)/8)
	if s >= len(m.Subject) {
		return false
	}
	switch c := m.Subject[s]; class[0] {
	case '.':
		return true
	case '%':
		return inClass(class[1], c)
	case '[':
		return inSet(class, c)
	default:
		return class[0] == c
	}
}

// inSet tests c against a set with its brackets, such as [^a-z%d_].
func inSet(set string, c byte) bool {
	items, wanted := set[1:len(set)-1], true
	if items[0] == '^' {
		items, wanted = items[1:], false
	}
	for len(items) > 0 {
		width, found := 1, items[0] == c
		if items[0] == '%' && len(items) > 1 {
			width, found = 2, inClass(items[1], c)
		} else if len(items) > 2 && items[1] == '-' {
			width, found = 3, items[0] <= c && c <= items[2]
		}
		if found {
			return wanted
		}
		items = items[width:]
	}
	return !wanted
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }

// inClass tests c against %letter in the C locale. A capital means the complement.
func inClass(letter, c byte) bool {
	name := letter
	if isUpper(letter) {
		name += 'a' - 'A'
	}
	alphabetic := isLower(c) || isUpper(c)
	var found bool
	switch name {
	case 'a':
		found = alphabetic
	case 'c':
		found = c < ' ' || c == 0x7f
	case 'd':
		found = isDigit(c)
	case 'l':
		found = isLower(c)
	case 'p':
		found = ' ' < c && c < 0x7f && !alphabetic && !isDigit(c)
	case 's':
		found = c == ' ' || '\t' <= c && c <= '\r'
	case 'u':
		found = isUpper(c)
	case 'w':
		found = alphabetic || isDigit(c)
	case 'x':
		found = isDigit(c) || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F'
	case 'z':
		found = c == 0
	default:
		return letter == c
	}
	return found != isUpper(letter)
}
