package bindings

import (
	"bytes"
	"io"
	"regexp"
	"sync"
)

// stringOrInfinity matches a JSON string, or outside of one the word that Python writes for an infinite float.
var stringOrInfinity = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity`)
})

// pythonJSON is tl.json.load for a file that Python wrote, given its path. An infinity becomes
// {"__float__": "Infinity"}, which is how later versions of transformers spell it.
func pythonJSON(c call) int {
	c = c.current("models.config")
	name := c.CheckString(1)
	file := c.open(name)
	defer file.Close() //nolint:errcheck // It is only read.
	text, err := io.ReadAll(io.LimitReader(file, maxJSON+1))
	c.check(err)
	if bytes.Contains(text, []byte("Infinity")) {
		text = stringOrInfinity().ReplaceAllFunc(text, func(match []byte) []byte {
			if match[0] == '"' {
				return match
			}
			return []byte(`{"__float__": "` + string(match) + `"}`)
		})
	}
	return c.push(c.decodeJSON(name, bytes.NewReader(text)))
}
