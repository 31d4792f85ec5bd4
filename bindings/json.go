package bindings

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
)

// maxJSON is the longest text that is decoded, in bytes.
const maxJSON = 256 << 20

// bytesPerJSONByte is what tables take, at worst, for a byte of text.
const bytesPerJSONByte = 32

func (m *Module) openJSON() {
	m.define(functions{
		"json.decode": func(c call) int { return c.decode("the text", strings.NewReader(c.arg(1, "text").text())) },
		"json.load": func(c call) int {
			name := c.arg(1, "path").text()
			file := c.open(name)
			defer file.Close() //nolint:errcheck // It is only read.
			return c.decode(name, file)
		},
		"json.encode": func(c call) int {
			var text strings.Builder
			encoder := json.NewEncoder(&text)
			encoder.SetEscapeHTML(false)
			err := encoder.Encode(c.plainData(c.toGo(c.Get(1))))
			return c.result(strings.TrimSuffix(text.String(), "\n"), err)
		},
	})
}

func (c call) decode(name string, r io.Reader) int {
	// Editors on Windows start a file with a byte-order mark, and PowerShell writes UTF-16.
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(r, maxJSON+1), unicode.BOMOverride(transform.Nop)))
	if c.check(err); len(text) > maxJSON {
		c.fail("%s is longer than the limit of %d bytes", name, maxJSON)
	}
	c.check(c.client.Reserve(int64(len(text)) * bytesPerJSONByte))
	var value any
	err = json.Unmarshal(text, &value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		c.fail("%s is not JSON at line %d: %w", name, 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	return c.result(value, err)
}

// plainData turns the tensors in a converted value into lists, and refuses what JSON cannot hold.
func (c call) plainData(value any) any {
	switch value := value.(type) {
	case nil, bool, string:
	case float64:
		if value != value || math.IsInf(value, 0) {
			c.fail("JSON has no number for %v", value)
		}
	case []any:
		return list.Map(value, c.plainData)
	case map[string]any:
		for key, field := range value {
			value[key] = c.plainData(field)
		}
	case *client.Array:
		return c.plainData(c.toGo(c.nested(c.fetch(value))))
	default:
		c.fail("JSON cannot hold %s", c.describe(c.toLua(value)))
	}
	return value
}
