package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// methodOf returns one of Python's methods bound to an object, or nil. None that would change the object is here.
func methodOf(object any, name string) builtin {
	switch object := object.(type) {
	case string:
		return stringMethod(object, name)
	case *Dict:
		return dictionaryMethod(object, name)
	default:
		return nil
	}
}

func dictionaryMethod(dict *Dict, name string) builtin {
	switch name {
	case "items":
		return func(c call) any { return c.pairs(dict) }
	case "keys":
		return func(call) any { return dict.keys }
	case "values":
		return func(c call) any { return c.mapItems(dict, func(key any) any { return dict.values[key] }) }
	case "copy":
		return func(call) any { return dict }
	case "get":
		return func(c call) any {
			if value, ok := dict.get(c.argument(0, "", nil)); ok {
				return value
			}
			return c.argument(1, "", nil)
		}
	default:
		return nil
	}
}

func stringMethod(text, name string) builtin {
	switch name {
	case "strip", "lstrip", "rstrip":
		return func(c call) any { return c.strip(text, name != "rstrip", name != "lstrip") }
	case "startswith":
		return func(c call) any { return c.hasAffix(text, strings.HasPrefix) }
	case "endswith":
		return func(c call) any { return c.hasAffix(text, strings.HasSuffix) }
	case "removeprefix":
		return func(c call) any { return strings.TrimPrefix(text, c.firstString()) }
	case "removesuffix":
		return func(c call) any { return strings.TrimSuffix(text, c.firstString()) }
	case "find":
		return func(c call) any { return c.position(text, strings.Index) }
	case "rfind":
		return func(c call) any { return c.position(text, strings.LastIndex) }
	case "count":
		return func(c call) any { return strings.Count(c.read(text), c.firstString()) }
	case "split":
		return func(c call) any { return c.split(text) }
	case "rsplit":
		return func(c call) any { return c.splitFromRight(text) }
	case "splitlines":
		return func(c call) any { return c.list(lines(text)) }
	case "join":
		return func(c call) any { return c.join(c.argument(0, "", nil), text) }
	case "replace":
		return func(c call) any { return c.replace(text) }
	case "format":
		return func(c call) any { return c.braceFormat(text) }
	case "upper", "lower", "capitalize", "title":
		return func(c call) any { return c.changeCase(text, name) }
	case "isdigit":
		return func(c call) any { return text != "" && strings.TrimFunc(c.read(text), unicode.IsDigit) == "" }
	default:
		return nil
	}
}

// firstString returns the only argument of a method. Python's take a range to look in too, which is refused.
func (c call) firstString() string { return c.string(c.only()) }

func (c call) only() any {
	if len(c.positional) != 1 {
		c.fail("the method is supported with one argument, and was given %d", len(c.positional))
	}
	return c.positional[0]
}

// isSpace is Python's, which includes the four separators of ASCII.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1C <= r && r <= 0x1F }

func (c call) strip(text string, left, right bool) string {
	isUnwanted := isSpace
	if characters := c.argument(0, "chars", nil); characters != nil {
		isUnwanted = func(r rune) bool { return strings.ContainsRune(c.read(c.string(characters)), r) }
	}
	if left {
		text = strings.TrimLeftFunc(c.read(text), isUnwanted)
	}
	if right {
		text = strings.TrimRightFunc(c.read(text), isUnwanted)
	}
	return text
}

// hasAffix takes one text, or a tuple of them.
func (c call) hasAffix(text string, has func(text, affix string) bool) bool {
	affixes, ok := c.only().(tuple)
	if !ok {
		affixes = c.positional
	}
	return len(c.filterItems(affixes, func(affix any) bool { return has(text, c.read(c.string(affix))) })) > 0
}

// position counts characters, not bytes.
func (c call) position(text string, index func(text, part string) int) int {
	at := index(c.read(text), c.firstString())
	if at < 0 {
		return -1
	}
	return utf8.RuneCountInString(text[:at])
}

// split cuts at a separator, or else at runs of white space.
func (c call) split(text string) []any {
	separator, splitsLeft := c.argument(0, "sep", nil), c.integer(c.argument(1, "maxsplit", -1))
	if separator == "" {
		c.fail("cannot split at an empty separator")
	}
	c.read(text)
	return c.list(func(yield func(string) bool) {
		for ; ; splitsLeft-- {
			var at, width int
			if separator != nil {
				at, width = strings.Index(text, c.string(separator)), len(separator.(string))
			} else {
				text = strings.TrimLeftFunc(text, isSpace)
				at = strings.IndexFunc(text, isSpace)
			}
			isLast := at < 0 || splitsLeft == 0
			if isLast && (text != "" || separator != nil) {
				yield(text)
			}
			if isLast || !yield(text[:at]) {
				return
			}
			text = text[at+width:]
		}
	})
}

// splitFromRight splits the mirror image of a text.
func (c call) splitFromRight(text string) []any {
	mirror := func(value any) any { return c.slice(value, nil, nil, -1) }
	separator := c.argument(0, "sep", nil)
	if separator != nil {
		separator = mirror(separator)
	}
	mirrored := call{c.rendering, []any{separator, c.argument(1, "maxsplit", -1)}, &Dict{}}
	parts := c.mapItems(mirrored.split(mirror(text).(string)), mirror)
	slices.Reverse(parts)
	return parts
}

// lines yields the lines of a text without their ends, of which Python knows many.
func lines(text string) func(yield func(string) bool) {
	return func(yield func(string) bool) {
		for rest := strings.ReplaceAll(text, "\r\n", "\n"); rest != ""; {
			end := strings.IndexAny(rest, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
			if end < 0 {
				end = len(rest)
			}
			if !yield(rest[:end]) {
				return
			}
			_, width := utf8.DecodeRuneInString(rest[end:])
			rest = rest[end+width:]
		}
	}
}

func (r *rendering) join(items any, separator string) string {
	var out strings.Builder
	for i, item := range r.items(items) {
		r.work(1)
		if i > 0 {
			r.write(&out, separator)
		}
		r.write(&out, r.text(item))
	}
	return out.String()
}

func (c call) replace(text string) string {
	old, replacement := c.text(c.argument(0, "old", nil)), c.text(c.argument(1, "new", nil))
	c.allocate(len(text))
	c.allocateTimes(strings.Count(text, old), len(replacement))
	return strings.Replace(text, old, replacement, c.integer(c.argument(2, "count", -1)))
}

// changeCase is upper, lower, capitalize or title.
func (r *rendering) changeCase(text, style string) string {
	r.allocate(len(text))
	isFirst, startsWord := true, true
	return strings.Map(func(character rune) rune {
		isUpper := style == "upper" || style == "capitalize" && isFirst || style == "title" && startsWord
		isFirst, startsWord = false, !unicode.IsLetter(character)
		if isUpper {
			return unicode.ToUpper(character)
		}
		return unicode.ToLower(character)
	}, text)
}
