// Package printable makes a user's text safe to show.
package printable

import (
	"strings"
	"unicode"
)

// Text puts a space for each character that a terminal would obey, XML cannot hold, or no font draws.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
}
