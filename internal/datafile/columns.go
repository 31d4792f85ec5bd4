package datafile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
)

// Column is a column of a table by its name or, if that is empty, by its position from 0. -1 is the last.
type Column struct {
	Name     string
	Position int
}

// column is one that is being read.
type column struct {
	position int
	name     string
	// codes numbers the words of a column of categories, and is nil in any other. Words are those of a column of text.
	codes map[string]int
	words []string
}

// selection is the columns that some options ask for.
type selection struct {
	matrix, text []*column
	// width is how many cells a row needs to have them all.
	width int
}

func selectColumns(header []string, o TableOptions) (s selection, err error) {
	find := func(wanted Column) *column {
		position, problem := positionOf(header, wanted)
		err = cmp.Or(err, problem)
		return &column{position: position, name: cmp.Or(wanted.Name, header[position], strconv.Itoa(position))}
	}
	s.matrix, s.text = list.Map(o.Columns, find), list.Map(o.Text, find)
	categories := list.Map(o.Categories, find)
	among := func(columns []*column, position int) int {
		return slices.IndexFunc(columns, func(c *column) bool { return c.position == position })
	}
	if o.Columns == nil {
		hasRowLabels := header[0] == "" && slices.Max(header) != "" // As pandas and R write them.
		for position := range header {
			if among(s.text, position) < 0 && (position > 0 || !hasRowLabels) {
				s.matrix = append(s.matrix, find(Column{Position: position}))
			}
		}
	}
	for _, c := range categories {
		if among(s.matrix, c.position) < 0 {
			err = cmp.Or(err, fmt.Errorf("categories has %q, which is not among the columns to read", c.name))
		}
	}
	for _, c := range s.matrix {
		if i := among(categories, c.position); i >= 0 {
			c.name, c.codes = categories[i].name, map[string]int{}
		}
	}
	for _, c := range slices.Concat(s.matrix, s.text) {
		s.width = max(s.width, c.position+1)
		if !utf8.ValidString(c.name) {
			err = cmp.Or(err, notUTF8(c.name))
		}
	}
	return s, err
}

// positionOf takes a name in another case only if no column has it exactly.
func positionOf(header []string, c Column) (int, error) {
	if c.Name == "" {
		if c.Position < -len(header) || c.Position >= len(header) {
			return 0, fmt.Errorf("there is no column %d, since it has %d, counted from 0", c.Position, len(header))
		}
		return (c.Position + len(header)) % len(header), nil
	}
	isExact := slices.Contains(header, c.Name)
	matches := list.Filter(list.Range(0, len(header)), func(position int) bool {
		return header[position] == c.Name || !isExact && strings.EqualFold(header[position], c.Name)
	})
	switch len(matches) {
	case 0:
		return 0, spell.Unknown("column", c.Name, header)
	case 1:
		return matches[0], nil
	}
	return 0, fmt.Errorf("columns %d and %d are both named %q; give a position", matches[0], matches[1], c.Name)
}
