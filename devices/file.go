package devices

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tlua/tlua/internal/jsonfields"
	"github.com/tlua/tlua/internal/spell"
)

// maxFileBytes is a thousand times what the longest description needs.
const maxFileBytes = 1 << 20

// ReadCluster reads the JSON file at a path, which has the keys of a [Cluster]. Any "figures" define its chip.
func (c *Catalog) ReadCluster(path string, r io.Reader) (Cluster, error) {
	spec, err := c.readCluster(r)
	if err != nil {
		return Cluster{}, fmt.Errorf("%s: %w", path, err)
	}
	spec.file = path
	return spec, nil
}

func (c *Catalog) readCluster(r io.Reader) (Cluster, error) {
	object, err := readObject(r)
	if err != nil {
		return Cluster{}, err
	}
	var file struct {
		Cluster
		Figures map[string]any `json:"figures"`
	}
	if err := setFields(&file, object); err != nil {
		return Cluster{}, err
	}
	if file.Figures != nil {
		err = c.defineFromFile(file.Chip, file.Figures)
	}
	return file.Cluster, err
}

func readObject(r io.Reader) (map[string]any, error) {
	// Editors on Windows start a file with a byte-order mark, and PowerShell writes UTF-16.
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is longer than the limit of %d bytes", maxFileBytes)
	}
	var value any
	err = json.Unmarshal(text, &value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("it is not JSON at line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	object, isObject := value.(map[string]any)
	if err == nil && !isObject {
		err = errors.New(`it must hold one object, such as {"chip": "h100", "devices": 64}`)
	}
	return object, err
}

// setFields refuses a key that the target lacks, since a misspelt one would leave a figure at its default.
func setFields(target any, object map[string]any) error {
	known := jsonfields.Keys(target)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(known, key) {
			return spell.Unknown("key", key, known)
		}
	}
	return jsonfields.Set(target, object)
}

func (c *Catalog) defineFromFile(name string, figures map[string]any) error {
	earlier, exists := c.Chips()[name]
	if earlier.builtIn {
		return fmt.Errorf(`figures define a new chip: give chip another name, and figures "like": %q`, name)
	}
	chip, err := c.NewChip(func(target *Figures) error { return setFields(target, figures) })
	isReadAgain := exists && earlier.Chip == chip.Chip && !earlier.Prices.areGiven()
	if err != nil || isReadAgain { // The same file gives the same backend.
		return err
	}
	return c.DefineChip(name, chip)
}
