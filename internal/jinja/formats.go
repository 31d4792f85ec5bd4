package jinja

import (
	"strconv"
	"strings"
)

// percentFormat is Python's text % values, with only %s, %d and %%.
func (r *rendering) percentFormat(format string, argument any) string {
	values, isTuple := argument.(tuple)
	if !isTuple {
		values = tuple{argument}
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(format, "%")
		r.write(&out, before)
		if !found {
			return out.String()
		}
		takesValue := strings.HasPrefix(after, "s") || strings.HasPrefix(after, "d")
		switch {
		case strings.HasPrefix(after, "%"):
			r.write(&out, "%")
		case !takesValue || len(values) == 0:
			r.fail("the format %%%.1s is not supported, or has no value", after)
		case after[0] == 'd':
			r.write(&out, strconv.Itoa(r.integer(values[0])))
		default:
			r.write(&out, r.text(values[0]))
		}
		if takesValue {
			values = values[1:]
		}
		format = after[1:]
	}
}

// braceFormat is Python's text.format(), with only {}, {0} and {name}.
func (c call) braceFormat(format string) string {
	var out strings.Builder
	unnumbered := 0
	for {
		brace := strings.IndexAny(format, "{}")
		if brace < 0 {
			c.write(&out, format)
			return out.String()
		}
		c.write(&out, format[:brace])
		format = format[brace:]
		if strings.HasPrefix(format, "{{") || strings.HasPrefix(format, "}}") {
			c.write(&out, format[:1])
			format = format[2:]
			continue
		}
		field, rest, isClosed := strings.Cut(format[1:], "}")
		position, err := strconv.Atoi(field)
		if field == "" {
			position = unnumbered
			unnumbered++
		} else if err != nil || position < 0 {
			position = len(c.positional)
		}
		value, ok := c.find(position, field)
		if !ok || !isClosed {
			c.fail("the format {%.40s} is not supported, or has no value", field)
		}
		c.write(&out, c.text(value))
		format = rest
	}
}
