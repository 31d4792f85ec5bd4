package datafile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tlua/tlua/internal/csvfile"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// maxCells bounds the cells that are kept of a table.
const maxCells = 1 << 27

// TableOptions say how to read a table.
type TableOptions struct {
	csvfile.Layout
	// Columns are those of the matrix. Nil is all that are not Text.
	Columns []Column
	// Categories are columns of words, which the matrix has by number. Text are kept as they are.
	Categories, Text []Column
	// DType is a float or an integer.
	DType tensor.DType
	// KeepDigits refuses a number whose whole part f32 would change.
	KeepDigits bool
	// Missing, unless nil, is the value of cells that are empty, or say NA or the like.
	Missing *float64
	// Decimal is ".", "," or, if it is not known, "". The other mark may then group thousands.
	Decimal string
}

// Table is what [Source.Table] reads.
type Table struct {
	// Values is [rows, columns], and Names has the name of each column.
	Values *tensor.Tensor
	Names  []string
	// Categories has the sorted words of a column, whose positions are its values.
	Categories map[string][]string
	Text       map[string][]string
}

// Table reads a CSV or TSV file.
func (s Source) Table(ctx context.Context, name string, o TableOptions) (table Table, err error) {
	if !o.DType.IsFloat() && !o.DType.IsInteger() {
		return table, fmt.Errorf("dtype must be a float or an integer, got %v", o.DType)
	}
	if o.Missing != nil && !rangeOf(o.DType).holds(*o.Missing) {
		return table, fmt.Errorf("missing is %v, which does not fit %v", *o.Missing, o.DType)
	}
	hasName := func(c Column) bool { return c.Name != "" }
	asksByName := slices.ContainsFunc(slices.Concat(o.Columns, o.Categories, o.Text), hasName)
	if o.Header == csvfile.UnknownHeader && asksByName {
		o.Header = csvfile.WithHeader
	}
	err = s.read(ctx, name, func(guard *limit.Guard, contents io.Reader) error {
		rows, err := csvfile.Open(contents, o.Layout)
		if err != nil {
			return err
		}
		r := tableReader{rows: rows, memory: meter{guard: guard}}
		r.numbers = numbers{TableOptions: o, valueRange: rangeOf(o.DType)}
		table, err = r.read(guard)
		return err
	})
	return table, err
}

// tableReader gathers the rows of one table.
type tableReader struct {
	rows    *csvfile.Reader
	numbers numbers
	memory  meter
	selection

	count  int
	values []float64
	// lastLabel is the first cell of the latest row that is not empty.
	lastLabel string
}

func (r *tableReader) read(guard *limit.Guard) (_ Table, err error) {
	r.selection, err = selectColumns(r.rows.Header, r.numbers.TableOptions)
	for err == nil {
		if err = r.rows.Next(); err == nil {
			err = r.addRow()
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return Table{}, err
	case r.count == 0:
		return Table{}, errors.New("it has no rows below its header")
	case r.endsWithTotals():
		return Table{}, fmt.Errorf("row %d, %q, sums the rows above it; remove it", r.rows.Line(), r.lastLabel)
	}
	if err := r.numbers.checkMark(r.rows.Separator()); err != nil {
		return Table{}, err
	}
	return r.finish(guard), nil
}

func (r *tableReader) addRow() error {
	r.count++
	if r.count*max(len(r.matrix)+len(r.text), 1) > maxCells {
		return limit.Errorf(limit.ErrExceeded, "it has more than the limit of %d cells", maxCells)
	}
	if width := r.rows.Width(); width < r.width {
		return fmt.Errorf("row %d has only %d of %d cells", r.rows.Line(), width, len(r.rows.Header))
	}
	r.lastLabel = ""
	for position := 0; r.lastLabel == ""; position++ {
		r.lastLabel = r.rows.Cell(position)
	}

	needed := len(r.values) + len(r.matrix)
	if needed > cap(r.values) { // Doubling copies less than append, and the memory is asked for first.
		const bytesPerValue = 8
		capacity := min(2*needed, maxCells)
		r.memory.add(bytesPerValue * capacity)
		r.values = append(make([]float64, 0, capacity), r.values...)
	}
	for _, c := range r.matrix {
		value, err := r.value(c)
		if err != nil {
			return r.locate(c, err)
		}
		r.values = append(r.values, value)
	}
	for _, c := range r.text {
		word, err := r.keep(r.rows.Cell(c.position))
		if err != nil {
			return r.locate(c, err)
		}
		c.words = append(c.words, word)
	}
	return nil
}

func (r *tableReader) locate(c *column, err error) error {
	if r.rows.Header[c.position] == "" {
		return fmt.Errorf("row %d, column %d (from 0): %w", r.rows.Line(), c.position, err)
	}
	return fmt.Errorf("row %d, column %.40q: %w", r.rows.Line(), c.name, err)
}

// noCategory holds the place of a missing one, whose value might otherwise be taken for a word's.
const noCategory = -1

// value numbers categories in the order of their first use. They are sorted at the end.
func (r *tableReader) value(c *column) (float64, error) {
	cell := r.rows.Cell(c.position)
	if c.codes == nil {
		return r.numbers.read(cell)
	}
	if cell == "" {
		_, err := r.numbers.read(cell)
		return noCategory, err
	}
	code, isKnown := c.codes[cell]
	if isKnown {
		return float64(code), nil
	}
	code = len(c.codes)
	d := r.numbers.DType
	if !r.numbers.holds(float64(code)) || d.IsFloat() && code > 1<<d.Precision() {
		return 0, fmt.Errorf("there are more categories than %v can number", d)
	}
	word, err := r.keep(cell)
	c.codes[word] = code
	return float64(code), err
}

// keep copies a cell, which would otherwise hold its whole row in memory.
func (r *tableReader) keep(cell string) (string, error) {
	if !utf8.ValidString(cell) {
		return "", notUTF8(cell)
	}
	const bytesPerString = 64
	r.memory.add(bytesPerString + len(cell))
	return strings.Clone(cell), nil
}

func notUTF8(text string) error { return fmt.Errorf("%.40q is not UTF-8; save the file as that", text) }

// endsWithTotals reports whether the last row both says that it is a total, and is one in some column.
func (r *tableReader) endsWithTotals() bool {
	label := strings.TrimRight(strings.ToLower(r.lastLabel), "s:")
	if label != "total" && label != "grand total" && label != "sum" {
		return false
	}
	width := len(r.matrix)
	lastRow := len(r.values) - width
	for i, c := range r.matrix {
		sum := 0.0
		for at := i; at < lastRow; at += width {
			sum += r.values[at]
		}
		const shownPrecision = 1e-3 // A spreadsheet saves cells as it rounds them.
		if c.codes == nil && math.Abs(r.values[lastRow+i]-sum) < shownPrecision*math.Abs(sum) {
			return true
		}
	}
	return false
}

func (r *tableReader) finish(guard *limit.Guard) Table {
	table := Table{
		Names:      list.Map(r.matrix, func(c *column) string { return c.name }),
		Categories: map[string][]string{},
		Text:       map[string][]string{},
	}
	for _, c := range r.text {
		table.Text[c.name] = c.words
	}
	for i, c := range r.matrix {
		if c.codes == nil {
			continue
		}
		words := slices.Sorted(maps.Keys(c.codes))
		ranks := list.Invert(list.Map(words, func(word string) int { return c.codes[word] }))
		for at := i; at < len(r.values); at += len(r.matrix) {
			if r.values[at] == noCategory {
				r.values[at] = *r.numbers.Missing
			} else {
				r.values[at] = float64(ranks[int(r.values[at])])
			}
		}
		table.Categories[c.name] = words
	}

	t := tensor.Type{DType: r.numbers.DType, Shape: tensor.Shape{r.count, len(r.matrix)}}
	guard.Reserve(t.Bytes())
	table.Values = tensor.New(t)
	for start, length := range guard.Chunks(len(r.values)) {
		tensor.Store(table.Values, start, 1, r.values[start:start+length])
	}
	return table
}
