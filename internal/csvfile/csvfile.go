// Package csvfile reads tables of text as people and spreadsheets save them: with commas, semicolons, tabs or bars, a
// byte-order mark, empty rows, spaces around cells, and perhaps a title above the header.
package csvfile

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// headerWithin is the bytes of a file in which its header must end.
const headerWithin = 1 << 20

// ErrNoHeader says that no row at the top of a file passes for its header.
var ErrNoHeader = errors.New("no row names the columns")

// Reader gives the rows below a header, one at a time.
type Reader struct {
	// Header has the names of the columns.
	Header []string
	rows   *csv.Reader
	row    []string
	// above counts the lines before the header, which rows does not see.
	above int
}

// Text decodes a file by its byte-order mark, or as UTF-8 if it has none.
func Text(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// NewReader takes the first line whose cells pass a test for the header. The separator is the one that makes them pass.
func NewReader(file io.Reader, isHeader func(cells []string) bool) (*Reader, error) {
	text := bufio.NewReaderSize(Text(file), headerWithin)
	top, err := text.Peek(headerWithin)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	endsLinesWithCR := bytes.ContainsRune(top, '\r') && !bytes.ContainsRune(top, '\n')
	if endsLinesWithCR { // Spreadsheets offer that as "CSV (Macintosh)".
		return NewReader(transform.NewReader(text, runes.Map(crAsNewline)), isHeader)
	}
	above, offset := 0, 0
	for line := range bytes.Lines(top) {
		for _, separator := range ",;\t|" {
			cells, err := newCSV(bytes.NewReader(line), separator).Read()
			if err != nil || !isHeader(trimmed(cells)) {
				continue
			}
			_, _ = text.Discard(offset) // Those bytes are in the buffer.
			r := &Reader{Header: cells, rows: newCSV(text, separator), above: above}
			_, err = r.rows.Read()
			return r, err
		}
		above, offset = above+1, offset+len(line)
	}
	return nil, ErrNoHeader
}

func crAsNewline(r rune) rune {
	if r == '\r' {
		return '\n'
	}
	return r
}

func newCSV(text io.Reader, separator rune) *csv.Reader {
	rows := csv.NewReader(text)
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord = separator, -1, true
	rows.TrimLeadingSpace = separator != '\t' // With tabs, it would swallow empty cells.
	return rows
}

func trimmed(cells []string) []string {
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	return cells
}

// Next goes to the next row that is not empty. After the last it returns [io.EOF].
func (r *Reader) Next() error {
	isFilled := func(cell string) bool { return cell != "" }
	for {
		row, err := r.rows.Read()
		fault, isMalformed := errors.AsType[*csv.ParseError](err)
		if isMalformed {
			return fmt.Errorf("line %d: %w", r.above+fault.StartLine, fault.Err)
		}
		if err != nil {
			return err
		}
		r.row = trimmed(row)
		if slices.ContainsFunc(r.row[min(len(r.Header), len(row)):], isFilled) {
			const problem = "line %d has %d cells, and the header %d; a cell with %q in it needs quotes"
			return fmt.Errorf(problem, r.Line(), len(row), len(r.Header), r.rows.Comma)
		}
		if slices.ContainsFunc(r.row, isFilled) {
			return nil
		}
	}
}

// Line is where the row starts in the file, counted from 1.
func (r *Reader) Line() int {
	line, _ := r.rows.FieldPos(0)
	return r.above + line
}

// Cell is the row's text in a column. It is empty past the row's end.
func (r *Reader) Cell(column int) string {
	if column >= len(r.row) {
		return ""
	}
	return r.row[column]
}

// Number reads a cell as a finite number. Where semicolons part the cells, a comma is the decimal mark too.
func (r *Reader) Number(column int) (n float64, ok bool) {
	text := r.Cell(column)
	if r.rows.Comma == ';' {
		text = strings.Replace(text, ",", ".", 1)
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && !math.IsInf(n, 0) && !math.IsNaN(n)
}
