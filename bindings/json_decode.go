package bindings

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxJSON is the longest text that is decoded, in bytes.
	maxJSON = 256 << 20
	// bytesPerJSONByte is what tables take, at worst, for a byte of text.
	bytesPerJSONByte = 32
)

// decodeJSON returns the value of a text. Errors call the text by name.
func (c call) decodeJSON(name string, r io.Reader) lua.LValue {
	// Editors on Windows start a file with a byte-order mark, and PowerShell writes UTF-16.
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(r, maxJSON+1), unicode.BOMOverride(transform.Nop)))
	c.check(err)
	if len(text) > maxJSON {
		c.fail("%s is longer than the limit of %d bytes", name, maxJSON)
	}
	c.check(c.client.Reserve(int64(len(text)) * bytesPerJSONByte))
	if !utf8.Valid(text) {
		lines := slices.Collect(bytes.Lines(text))
		first := slices.IndexFunc(lines, func(line []byte) bool { return !utf8.Valid(line) })
		c.fail("%s is not UTF-8 at line %d", name, first+1)
	}

	parsed, err := c.parseJSON(text)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
		c.fail("%s is not JSON at line %d: %w", name, line, err)
	}
	c.check(err)
	if parsed == nil {
		return lua.LNil
	}
	return jsonReader{call: c, source: name, tags: map[string]*lua.LTable{}}.convert(parsed)
}

// jsonObject keeps the order of its keys, which a chat template shows to a model.
type jsonObject struct {
	keys   []string
	fields map[string]any
}

// parseJSON is json.Unmarshal, but leaves numbers as text, and gives a jsonObject for an object.
func (c call) parseJSON(text []byte) (any, error) {
	// A decoder gives no place for a text that ends early, and does not mind one that goes on.
	if !json.Valid(text) {
		return nil, json.Unmarshal(text, new(json.RawMessage))
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return c.parseValue(decoder), nil
}

// parseValue reads valid JSON, so the decoder cannot fail.
func (c call) parseValue(decoder *json.Decoder) any {
	c.stopIfCancelled()
	token, _ := decoder.Token()
	if _, opens := token.(json.Delim); !opens {
		return token
	}
	defer decoder.Token() //nolint:errcheck // It is the closing bracket.
	if token == json.Delim('[') {
		var items []any
		for decoder.More() {
			items = append(items, c.parseValue(decoder))
		}
		return items
	}
	object := jsonObject{fields: map[string]any{}}
	for decoder.More() {
		key := c.parseValue(decoder).(string)
		if _, isRepeated := object.fields[key]; !isRepeated {
			object.keys = append(object.keys, key)
		}
		object.fields[key] = c.parseValue(decoder)
	}
	return object
}

// jsonReader turns parsed JSON into Lua values.
type jsonReader struct {
	call
	source string
	// tags lets the objects that have the same null keys share one tag.
	tags map[string]*lua.LTable
	// inReport says that every number is a float. A report writes even 1.2345678901234567e18 FLOPs as digits alone.
	inReport bool
}

func (r jsonReader) convert(value any) lua.LValue {
	switch value := value.(type) {
	case nil:
		return r.null
	case json.Number:
		return r.number(string(value))
	case []any:
		r.machine.Spend(r.LState, len(value))
		table := r.CreateTable(len(value), 0)
		for i, item := range value {
			r.stopIfCancelled()
			table.RawSetInt(i+1, r.convert(item))
		}
		return table
	case jsonObject:
		return r.object(value)
	default:
		return r.toLua(value)
	}
}

func (r jsonReader) object(object jsonObject) *lua.LTable {
	fields := object.fields
	r.inReport = r.inReport || fields["step_seconds"] != nil && fields["flops"] != nil
	r.machine.Spend(r.LState, len(fields))
	table := r.CreateTable(0, len(fields)+1)
	var nullKeys []string
	for _, key := range object.keys {
		if fields[key] == nil {
			nullKeys = append(nullKeys, key)
		} else {
			table.RawSetString(key, r.convert(fields[key]))
		}
	}
	slices.Sort(nullKeys)
	table.Metatable = r.tagFor(nullKeys)
	return table
}

func (r jsonReader) tagFor(nullKeys []string) *lua.LTable {
	var text []byte
	if len(nullKeys) > 0 {
		text, _ = json.Marshal(nullKeys) // Strings cannot fail.
	}
	if r.tags[string(text)] == nil {
		r.tags[string(text)] = objectTag.new(r.LState, string(text))
	}
	return r.tags[string(text)]
}

// number keeps every digit of a whole number, or fails.
func (r jsonReader) number(text string) lua.LValue {
	nearest, err := strconv.ParseFloat(text, 64)
	if err != nil {
		r.fail("%s has the number %.40s, which is out of range", r.source, text)
	}
	isSmall := -maxExact < nearest && nearest < maxExact
	if isSmall || r.inReport || strings.ContainsAny(text, ".eE") {
		return lua.LNumber(nearest)
	}
	n, _ := new(big.Int).SetString(text, 10)
	if n.IsInt64() || n.IsUint64() {
		return r.integer(n)
	}
	// Beyond 64 bits, take the two ways in which programs print a float: in full, or its fewest digits and then zeros.
	if text != strconv.FormatFloat(nearest, 'f', 0, 64) && text != strconv.FormatFloat(nearest, 'f', -1, 64) {
		r.fail("%s has the whole number %.40s, which does not fit in 64 bits; store it as a string", r.source, text)
	}
	return lua.LNumber(nearest)
}
