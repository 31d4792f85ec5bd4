package serving

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/tlua/tlua/internal/csvfile"
)

// column is something that a trace says of each request.
type column int

const (
	promptColumn column = iota
	outputColumn
	timeColumn
	columnCount
)

// names lists what traces call a column, with the words run together. The most telling come first, since "prompt" may
// be the text itself.
func (c column) names() []string {
	switch c {
	case promptColumn:
		return []string{
			"prompttokens", "inputtokens", "contexttokens", "requesttokens", "numprefilltokens", "numprompttokens",
			"promptlength", "inputlength", "promptlen", "inputlen", "isl", "prompt", "input",
		}
	case outputColumn:
		return []string{
			"outputtokens", "completiontokens", "generatedtokens", "responsetokens", "numdecodetokens",
			"numoutputtokens", "outputlength", "outputlen", "osl", "output", "completion",
		}
	default:
		return []string{
			"arrivaltime", "arrivedat", "arrival", "timestamp", "starttime", "time", "datetime", "createdat", "created",
			"ts", "t", "",
		}
	}
}

var errNoLengths = errors.New("it needs the tokens of each prompt and of each output, " +
	"under names such as prompt_tokens and output_tokens")

// splitUnit runs the words of a name together, but for a last one that is a unit of time.
// "Arrival time (ms)" gives "arrivaltime" and "ms".
func splitUnit(name string) (joined, unit string) {
	isBreak := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	words := strings.FieldsFunc(strings.ToLower(name), isBreak)
	if len(words) == 0 {
		return "", ""
	}
	switch last := words[len(words)-1]; last {
	case "ms", "us", "ns":
		unit = last
	case "s", "sec", "seconds":
		unit = "s"
	case "milliseconds":
		unit = "ms"
	default:
		return strings.Join(words, ""), ""
	}
	return strings.Join(words[:len(words)-1], ""), unit
}

// places has the index of each column among some names, or -1.
type places [columnCount]int

func placesIn(names []string) (p places) {
	joined := make([]string, len(names))
	for i, name := range names {
		var unit string
		joined[i], unit = splitUnit(name)
		if joined[i] == "" && unit == "" { // A unit alone names the times, but an empty name does not.
			joined[i] = "unnamed"
		}
	}
	for c := range columnCount {
		p[c] = -1
		for _, wanted := range c.names() {
			if p[c] < 0 {
				p[c] = slices.Index(joined, wanted)
			}
		}
	}
	return p
}

func (p places) hasLengths() bool { return p[promptColumn] >= 0 && p[outputColumn] >= 0 }

// cell is what a row has in a column. Its name is empty if there is no such column.
type cell struct {
	name, text string
	number     float64
	isNumber   bool
}

// rows goes through the requests of a file.
type rows interface {
	// next returns [io.EOF] after the last.
	next() error
	cell(column) cell
	// place says where the row is, for an error.
	place() string
}

func openRows(file io.Reader, name string) (rows, error) {
	switch strings.ToLower(path.Ext(name)) {
	case ".jsonl", ".ndjson", ".json":
		return newJSONRows(file)
	}
	table, err := csvfile.NewReader(file, func(cells []string) bool { return placesIn(cells).hasLengths() })
	if errors.Is(err, csvfile.ErrNoHeader) {
		return nil, fmt.Errorf("%w: %w", err, errNoLengths)
	}
	if err != nil {
		return nil, err
	}
	return csvRows{table, placesIn(table.Header)}, nil
}

type csvRows struct {
	table  *csvfile.Reader
	places places
}

func (r csvRows) next() error { return r.table.Next() }

func (r csvRows) place() string { return fmt.Sprint("line ", r.table.Line()) }

func (r csvRows) cell(c column) cell {
	index := r.places[c]
	if index < 0 {
		return cell{}
	}
	number, isNumber := r.table.Number(index)
	return cell{r.table.Header[index], r.table.Cell(index), number, isNumber}
}

// jsonRows has an object for each request, one after the other or in an array.
type jsonRows struct {
	objects *json.Decoder
	count   int

	fields map[string]json.RawMessage
	keys   []string
	places places
}

func newJSONRows(file io.Reader) (*jsonRows, error) {
	text := bufio.NewReader(csvfile.Text(file))
	top, _ := text.Peek(text.Size()) // The decoder meets any error again.
	r := &jsonRows{objects: json.NewDecoder(text)}
	if !bytes.HasPrefix(bytes.TrimSpace(top), []byte("[")) {
		return r, nil
	}
	_, err := r.objects.Token()
	return r, err
}

func (r *jsonRows) next() error {
	r.count++
	if !r.objects.More() {
		return r.end()
	}
	if err := r.decode(); err != nil {
		return fmt.Errorf("%s: %w", r.place(), err)
	}
	return nil
}

// end returns [io.EOF] if at most an array's bracket is left.
func (r *jsonRows) end() error {
	_, err := r.objects.Token()
	if err == nil {
		_, err = r.objects.Token()
	}
	if err == nil {
		return errors.New("more follows the array of requests")
	}
	return err
}

func (r *jsonRows) decode() error {
	clear(r.fields)
	if err := r.objects.Decode(&r.fields); err != nil {
		return fmt.Errorf("it must be a whole JSON object: %v", err) //nolint:errorlint // Its io.EOF is not the end.
	}
	usage, hasUsage := r.fields["usage"]
	if hasUsage { // That is where an API's answers have their counts.
		if err := json.Unmarshal(usage, &r.fields); err != nil {
			return fmt.Errorf("usage must be an object: %w", err)
		}
	}
	keys := slices.Sorted(maps.Keys(r.fields))
	if r.keys == nil || !slices.Equal(keys, r.keys) {
		r.keys, r.places = keys, placesIn(keys)
	}
	if !r.places.hasLengths() {
		return errNoLengths
	}
	return nil
}

func (r *jsonRows) place() string { return fmt.Sprint("request ", r.count) }

// cell takes a number in quotes as that number.
func (r *jsonRows) cell(c column) cell {
	if r.places[c] < 0 {
		return cell{}
	}
	key := r.keys[r.places[c]]
	text := strings.Trim(string(r.fields[key]), `" `)
	var number float64
	isNumber := text != "null" && json.Unmarshal([]byte(text), &number) == nil
	return cell{key, text, number, isNumber}
}
