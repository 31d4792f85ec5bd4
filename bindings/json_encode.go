package bindings

import (
	"encoding/json"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/runtime/client"
)

func (c call) encodeJSON(v lua.LValue) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	c.check(encoder.Encode(c.plainData(v)))
	return strings.TrimSuffix(text.String(), "\n")
}

// plainData turns a Lua value into what encoding/json takes, and refuses one that JSON would change.
func (c call) plainData(v lua.LValue) any {
	w := jsonWriter{call: c, budget: maxEntries}
	return w.convert(v, 0)
}

type jsonWriter struct {
	call
	// budget is how many more entries there may be.
	budget int
}

func (w *jsonWriter) convert(v lua.LValue, depth int) any {
	switch v := v.(type) {
	case *lua.LNilType:
		return nil
	case lua.LBool:
		return bool(v)
	case lua.LNumber:
		return w.number(float64(v))
	case lua.LString:
		return w.text(v, depth)
	case *lua.LTable:
		return w.table(v, depth+1)
	case *lua.LUserData:
		switch value := v.Value.(type) {
		case jsonNull:
			return nil
		case *big.Int:
			return value
		case *client.Array:
			return w.convert(w.nested(w.fetch(value)), 0)
		}
	}
	w.fail("JSON cannot hold %s", w.describe(v))
	return nil
}

func (w *jsonWriter) number(n float64) any {
	if math.IsNaN(n) || math.IsInf(n, 0) {
		w.fail("JSON has no number for %v", n)
	}
	size := math.Abs(n)
	if size > maxExact && size <= math.MaxUint64 {
		// Its fewest digits would be another integer: 2^63 would end in 6000, not 5808.
		return json.Number(strconv.FormatFloat(n, 'f', 0, 64))
	}
	return n
}

func (w *jsonWriter) text(s lua.LString, depth int) string {
	w.checkText(s, depth, &w.budget)
	if !utf8.ValidString(string(s)) {
		w.fail("JSON cannot hold %s, which is not UTF-8", w.describe(s))
	}
	return string(s)
}

// table writes an empty table as a list, unless it was decoded from an object.
func (w *jsonWriter) table(table *lua.LTable, depth int) any {
	w.readTable(table)
	var names, indices int
	var lastIndex lua.LNumber
	for key := range tables.All(table) {
		index, _ := key.(lua.LNumber)
		isIndex := index >= 1 && float64(index) == math.Trunc(float64(index))
		switch {
		case key.Type() == lua.LTString && indices == 0:
			names++
		case isIndex && names == 0:
			indices++
			lastIndex = max(lastIndex, index)
		default:
			w.fail("a table must be either a list or have only string keys, but has the key %s", w.describe(key))
		}
	}
	w.checkSize(depth, &w.budget, names+indices)
	_, wasObject := objectTag.text(table.Metatable)
	isEmptyObject := wasObject && indices == 0
	if names > 0 || isEmptyObject {
		return w.object(table, depth)
	}
	// A hole in a list is a null, but a table by id must not become millions of them.
	const maxHoles = 1 << 16
	if lastIndex > lua.LNumber(indices+maxHoles) {
		w.fail("a table of %d entries has the key %v, so it is no list; use strings as its keys", indices, lastIndex)
	}
	w.checkSize(depth, &w.budget, int(lastIndex)-indices)
	items := make([]any, int(lastIndex))
	for key, value := range tables.All(table) {
		items[int(key.(lua.LNumber))-1] = w.convert(value, depth)
	}
	return items
}

func (w *jsonWriter) object(table *lua.LTable, depth int) map[string]any {
	fields := map[string]any{}
	for _, key := range w.nullKeys(table) {
		w.checkSize(depth, &w.budget, 0)
		fields[w.text(lua.LString(key), depth)] = nil
	}
	for key, value := range tables.All(table) {
		fields[w.text(key.(lua.LString), depth)] = w.convert(value, depth)
	}
	return fields
}
