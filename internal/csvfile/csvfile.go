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
	"golang.org/x/text/transform"
)

const (
	// headerWithin is the bytes of a file in which its header must end.
	headerWithin = 1 << 20
	// longestRow, in bytes, keeps a quote that is never closed from taking a whole file into memory.
	longestRow = 1 << 20
)

// ErrNoHeader says that no row at the top of a file passes for its header.
var ErrNoHeader = errors.New("no row names the columns")

// Reader gives the rows below a header, one at a time.
type Reader struct {
	// Header has the names of the columns.
	Header []string
	rows   *csv.Reader
	row    []string
	// rest is what rows reads. Its limit starts anew with each row.
	rest *io.LimitedReader
	// above counts the lines before the header, which rows does not see.
	above int
	line  int
}

// Text decodes a file by its byte-order mark, if it has one, and ends each line with "\n".
func Text(file io.Reader) io.Reader {
	return &lineFeeds{text: transform.NewReader(file, unicode.BOMOverride(transform.Nop))}
}

// lineFeeds turns "\r\n" and "\r" into "\n".
type lineFeeds struct {
	text        io.Reader
	afterReturn bool
}

func (l *lineFeeds) Read(buffer []byte) (int, error) {
	n, err := l.text.Read(buffer)
	kept := buffer[:0]
	for rest := buffer[:n]; len(rest) > 0; {
		if l.afterReturn && rest[0] == '\n' {
			rest = rest[1:]
		}
		var line []byte
		line, rest, l.afterReturn = bytes.Cut(rest, []byte("\r"))
		kept = append(kept, line...)
		if l.afterReturn {
			kept = append(kept, '\n')
		}
	}
	return len(kept), err
}

// peek returns the text of a file, and the part of it in which to look for the header.
func peek(file io.Reader) (text *bufio.Reader, top []byte, err error) {
	text = bufio.NewReaderSize(Text(file), headerWithin)
	top, err = text.Peek(headerWithin)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return text, top, err
}

// startAt returns a reader of the text from an offset in its top.
func startAt(text *bufio.Reader, top []byte, offset int, separator rune) *Reader {
	r := &Reader{above: bytes.Count(top[:offset], []byte("\n")), rest: &io.LimitedReader{R: text, N: longestRow}}
	_, _ = text.Discard(offset) // Those bytes are in the buffer.
	r.rows = newCSV(r.rest, separator)
	return r
}

// NewReader takes the first line whose cells pass a test for the header. The separator is the one that makes them pass.
func NewReader(file io.Reader, isHeader func(cells []string) bool) (*Reader, error) {
	text, top, err := peek(file)
	if err != nil {
		return nil, err
	}
	offset := 0
	for line := range bytes.Lines(top) {
		for _, separator := range ",;\t|" {
			cells, err := newCSV(bytes.NewReader(line), separator).Read()
			if err != nil || !isHeader(trimmed(cells)) {
				continue
			}
			r := startAt(text, top, offset, separator)
			r.Header = cells
			return r, r.Next()
		}
		offset += len(line)
	}
	return nil, ErrNoHeader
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

func isFilled(cell string) bool { return cell != "" }

// Next goes to the next row that is not empty. After the last it returns [io.EOF].
func (r *Reader) Next() error {
	for {
		r.rest.N = longestRow
		row, err := r.rows.Read()
		if r.rest.N == 0 {
			return fmt.Errorf("the row after line %d is longer than the limit of %d bytes", r.line, longestRow)
		}
		fault, isMalformed := errors.AsType[*csv.ParseError](err)
		if isMalformed {
			return fmt.Errorf("line %d: %w", r.above+fault.StartLine, fault.Err)
		}
		if err != nil {
			return err
		}
		line, _ := r.rows.FieldPos(0)
		r.row, r.line = trimmed(row), r.above+line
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
func (r *Reader) Line() int { return r.line }

// Width is how many cells the row has.
func (r *Reader) Width() int { return len(r.row) }

// Separator is what parts the cells.
func (r *Reader) Separator() rune { return r.rows.Comma }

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
