// Package sheet lays text out for a terminal. Whatever it is given stays text: a character that a
// terminal would obey becomes a space.
package sheet

import (
	"strings"
	"unicode/utf8"

	"github.com/tlua/tlua/internal/printable"
)

const (
	width      = 110
	labelWidth = 13
	// maxCell bounds all the columns of a table but the last, which wraps.
	maxCell = 50
)

// Sheet is lines of at most 110 characters. The zero value is empty.
type Sheet struct{ lines []string }

func (s *Sheet) String() string { return strings.Join(s.lines, "\n") }

// Skip leaves a blank line.
func (s *Sheet) Skip() { s.lines = append(s.lines, "") }

// Paragraph wraps some words after a prefix.
func (s *Sheet) Paragraph(prefix, text string) { s.wrap(prefix, "", strings.Fields(text)) }

// Field writes a label and a list, unless the list is empty.
func (s *Sheet) Field(label string, items ...string) {
	s.wrap("  "+pad(label, labelWidth), ",", items)
}

// Row is a line of a table. Each remark goes below it, and wraps between its phrases.
type Row struct {
	Cells   []string
	Remarks [][]string
}

// Table aligns rows that have the same number of cells.
func (s *Sheet) Table(rows []Row) {
	last := len(rows[0].Cells) - 1
	widths := make([]int, last)
	for _, row := range rows {
		for i := range widths {
			widths[i] = max(widths[i], min(length(row.Cells[i]), maxCell))
		}
	}
	s.Skip()
	for _, row := range rows {
		prefix := "  "
		for i, columns := range widths {
			prefix += pad(shorten(row.Cells[i], columns), columns+2)
		}
		s.Paragraph(prefix, row.Cells[last])
		for _, remark := range row.Remarks {
			s.wrap("      ", "", remark)
		}
	}
}

// wrap joins phrases with a separator and a space, and breaks lines only between them. The first line starts with the
// prefix, and the others are indented as far.
func (s *Sheet) wrap(prefix, separator string, phrases []string) {
	indent := strings.Repeat(" ", length(prefix))
	room := max(width-len(indent), 1+len(separator))
	var lines []string
	for i, phrase := range phrases {
		phrase = shorten(phrase, room-len(separator))
		if i < len(phrases)-1 {
			phrase += separator
		}
		last := len(lines) - 1
		if last >= 0 && length(lines[last])+1+length(phrase) <= room {
			lines[last] += " " + phrase
		} else {
			lines = append(lines, phrase)
		}
	}
	for _, line := range lines {
		s.lines = append(s.lines, printable.Text(prefix+line))
		prefix = indent
	}
}

func length(text string) int { return utf8.RuneCountInString(text) }

func pad(text string, columns int) string {
	return text + strings.Repeat(" ", max(columns-length(text), 0))
}

// shorten drops the middle of a text, since its ends say most: "models/transformer.lua:42" in 12 columns is
// "mod…r.lua:42".
func shorten(text string, columns int) string {
	runes := []rune(text)
	if len(runes) <= columns {
		return text
	}
	head := columns / 4
	tail := columns - head - 1
	return string(runes[:head]) + "…" + string(runes[len(runes)-tail:])
}
