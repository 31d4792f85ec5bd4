package report

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tlua/tlua/internal/atomicfile"
)

// Source returns the text of a file that a report names, or "" if it has none.
type Source func(file string) string

// Save writes the report in the form that the path ends in: .html for a page, .trace.json for Perfetto,
// or .json. A failure leaves the old file. A page shows the lines that it refers to, from the first of the
// sources that has their file; nothing else is read.
func (r *Prediction) Save(path string, sources ...Source) error { return save(r, path, sources) }

// document is a report that has all three forms.
type document interface {
	json.Marshaler
	page(sources []Source) ([]byte, error)
	trace() trace
}

func save(r document, path string, sources []Source) error {
	encode, err := encoderOf(path)
	if err != nil {
		return err
	}
	contents, err := encode(r, sources)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return atomicfile.Write(path, append(contents, '\n'))
}

// CheckPath returns the error that [Prediction.Save] has for a path that names no form of report.
func CheckPath(path string) error {
	_, err := encoderOf(path)
	return err
}

type encoder func(document, []Source) ([]byte, error)

func encoderOf(path string) (encoder, error) {
	switch name := strings.ToLower(path); {
	case strings.HasSuffix(name, ".html"):
		return document.page, nil
	case strings.HasSuffix(name, ".trace.json"):
		return func(r document, _ []Source) ([]byte, error) { return json.Marshal(r.trace()) }, nil
	case strings.HasSuffix(name, ".json"):
		return func(r document, _ []Source) ([]byte, error) { return json.MarshalIndent(r, "", "  ") }, nil
	}
	return nil, fmt.Errorf("a report is saved as .html, .json or .trace.json, got %q", path)
}
