package csvfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Layout is what is known of a table beforehand. [Open] works out the rest.
type Layout struct {
	// Separator is zero if it is not known.
	Separator rune
	Header    Header
}

// Header says whether a table starts with the names of its columns.
type Header int

const (
	UnknownHeader Header = iota
	WithHeader
	WithoutHeader
)

// Open reads a table whose columns are not known. It goes by the shape of the first rows, and fails where they could be
// read in two ways. In a table without a header, [Reader.Header] has an empty name for each column.
func Open(file io.Reader, layout Layout) (*Reader, error) {
	text, top, err := peek(file)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(top, 0) >= 0 {
		return nil, errors.New("it has NUL bytes, so it is not text; save it as CSV in UTF-8")
	}
	if len(top) == headerWithin {
		top = top[:bytes.LastIndexByte(top, '\n')+1]
		if len(top) == 0 {
			return nil, fmt.Errorf("line 1 is longer than the limit of %d bytes", longestRow)
		}
	}
	separator := layout.Separator
	if separator == 0 {
		separator = separatorOf(top)
	}
	rows := sampleOf(top, separator)
	titles := rows.titles(layout.Header)
	if titles == len(rows) {
		return nil, errors.New("it has no rows")
	}
	hasHeader, err := rows.startsWithHeader(titles, layout.Header)
	if err != nil {
		return nil, err
	}

	first := rows[titles]
	r := startAt(text, top, first.offset, separator)
	r.Header = make([]string, min(len(first.cells), rows[titles:].filledWidth()))
	if hasHeader {
		copy(r.Header, first.cells)
		err = r.Next()
	}
	return r, err
}

// sample is the first rows that are not empty, as some separator parts them.
type sample []sampledRow

type sampledRow struct {
	text         []byte
	cells        []string
	offset, line int
}

func sampleOf(top []byte, separator rune) (rows sample) {
	const enough = 100
	reader := newCSV(bytes.NewReader(top), separator)
	reader.ReuseRecord = false
	for offset, line := 0, 1; len(rows) < enough; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		text := top[offset:reader.InputOffset()]
		if err != nil { // A title need not be valid CSV.
			cells = []string{string(text)}
		}
		if slices.ContainsFunc(trimmed(cells), isFilled) {
			own := bytes.TrimLeft(text, "\n") // The reader has passed over blank lines.
			rows = append(rows, sampledRow{own, cells, offset, line + len(text) - len(own)})
		}
		offset, line = offset+len(text), line+bytes.Count(text, []byte("\n"))
	}
	return rows
}

// separatorOf returns the separator that gives most rows the same width. Commas lose a tie, since they may be decimal.
func separatorOf(top []byte) rune {
	best, mostRows := rune(0), 0
	for _, separator := range "\t;|," {
		_, rows := sampleOf(top, separator).usualWidth()
		if rows > mostRows {
			best, mostRows = separator, rows
		}
	}
	if best != 0 {
		return best
	}
	spaced := sampleOf(top, ' ')
	width, _ := spaced.usualWidth()
	if width > 1 && spaced[len(spaced)-1].hasOnlyNumbers() {
		return ' '
	}
	return '\t' // There is one column.
}

// usualWidth returns the commonest number of cells above 1, and how many rows have it. If most rows below the titles
// have one cell, it returns 1 and 0.
func (rows sample) usualWidth() (width, count int) {
	rows = slices.DeleteFunc(slices.Clone(rows), sampledRow.isComment)
	counts, commonest, parted := map[int]int{}, 0, 0
	for _, row := range rows {
		if width := len(row.cells); width > 1 {
			counts[width]++
			parted++
			if counts[width] >= counts[commonest] {
				commonest = width
			}
		}
	}
	titles := slices.IndexFunc(rows, func(row sampledRow) bool { return len(row.cells) > 1 || row.hasOnlyNumbers() })
	if parted == 0 || 2*parted < len(rows)-titles {
		return 1, 0
	}
	return commonest, counts[commonest]
}

// filledWidth is the number of columns, without empty ones at the right.
func (rows sample) filledWidth() (width int) {
	for _, row := range rows {
		for column, cell := range row.cells {
			if isFilled(cell) {
				width = max(width, column+1)
			}
		}
	}
	return width
}

// titles counts the rows above the table: comments, and texts that fill at most half of a row.
func (rows sample) titles(header Header) int {
	width, _ := rows.usualWidth()
	width = min(width, rows.filledWidth())
	for i, row := range rows {
		// The first column of a header has no name if it labels the rows.
		isWide := 2*(1+count(row.cells[1:], isFilled)) > width
		var isTitle bool
		switch {
		case row.isComment(): // NumPy writes a header as a comment.
			isAboveData := i+1 < len(rows) && rows[i+1].numbers() > 0 && len(rows[i+1].cells) == len(row.cells)
			isTitle = header == WithoutHeader || !isAboveData
		case header == WithoutHeader:
			isTitle = !isWide && !slices.ContainsFunc(row.cells, hasDigit)
		default:
			isTitle = !isWide && !row.hasOnlyNumbers()
		}
		if !isTitle {
			return i
		}
	}
	return len(rows)
}

// startsWithHeader reports whether the first row below the titles names the columns.
func (rows sample) startsWithHeader(titles int, header Header) (bool, error) {
	first := rows[titles]
	switch {
	case header == WithoutHeader:
		return false, nil
	case first.hasOnlyNumbers() && titles > 0 && !rows[titles-1].isComment():
		const problem = "line %d has too few cells to name the %d columns below it; " +
			`if it is a title give header = false, and if the commas are decimal give separator = ";"`
		return false, fmt.Errorf(problem, rows[titles-1].line, len(first.cells))
	case header == WithHeader || first.numbers() == 0:
		return true, nil
	case first.hasOnlyNumbers() && !rows[titles:].startsWithPositions():
		return false, nil
	}
	return false, fmt.Errorf("line %d could be names of columns or data; give header = true or false", first.line)
}

// startsWithPositions reports whether fractions follow a row of 0, 1, 2 and so on, which is how pandas names columns.
func (rows sample) startsWithPositions() bool {
	for column, cell := range rows[0].cells {
		if cell != strconv.Itoa(column) {
			return false
		}
	}
	isFraction := func(cell string) bool { return strings.ContainsAny(cell, ".,") }
	return len(rows[0].cells) > 1 && len(rows) > 1 && slices.ContainsFunc(rows[1].cells, isFraction)
}

func (row sampledRow) isComment() bool { return bytes.HasPrefix(row.text, []byte("# ")) }

func (row sampledRow) numbers() int { return count(row.cells, looksLikeNumber) }

func (row sampledRow) hasOnlyNumbers() bool { return row.numbers() == count(row.cells, isFilled) }

// looksLikeNumber also takes a date or a truth value, which no more names a column than a number does.
func looksLikeNumber(cell string) bool {
	isNumeral := hasDigit(cell) && strings.Trim(cell, "0123456789+-.,eE") == "" && !strings.ContainsAny(cell[:1], "eE")
	return isNumeral || strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false")
}

func hasDigit(cell string) bool { return strings.ContainsAny(cell, "0123456789") }

func count(cells []string, holds func(string) bool) (n int) {
	for _, cell := range cells {
		if holds(cell) {
			n++
		}
	}
	return n
}
