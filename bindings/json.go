package bindings

import (
	"encoding/json"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/tables"
)

// jsonNull is the type of tl.json.null. It stands for null in a list, where nil would leave a hole.
//
// In an object a null reads as nil, so that `config.window or 4096` does what it seems to. The object's tag remembers
// the key.
type jsonNull struct{}

func (jsonNull) String() string { return "null" }

func (m *Module) openJSON() {
	defineClass(m, "null", methods[jsonNull]{})
	m.null = m.toLua(jsonNull{})
	m.define(functions{
		"json.decode": func(c call) int {
			return c.push(c.decodeJSON("the text", strings.NewReader(c.arg(1, "text").text())))
		},
		"json.load": func(c call) int {
			name := c.arg(1, "path").text()
			file := c.open(name)
			defer file.Close() //nolint:errcheck // It is only read.
			return c.push(c.decodeJSON(name, file))
		},
		"json.encode":  func(c call) int { return c.push(c.encodeJSON(c.Get(1))) },
		"json.is_null": isNull,
	})
	m.set("json.null", m.null)
}

func isNull(c call) int {
	table, ok := c.Get(1).(*lua.LTable)
	if !ok {
		c.arg(1, "object").wrong("a table")
	}
	c.readTable(table)
	key := c.Get(2)
	if key.Type() != lua.LTString && key.Type() != lua.LTNumber {
		c.arg(2, "key").wrong("a string or a number")
	}
	if value := tables.Get(table, key); value != lua.LNil {
		_, isNull := is[jsonNull](value)
		return c.push(isNull)
	}
	name, isName := key.(lua.LString)
	return c.push(isName && slices.Contains(c.nullKeys(table), string(name)))
}

// nullKeys returns the keys that were null when an object was decoded.
func (c call) nullKeys(object *lua.LTable) (keys []string) {
	if text, _ := objectTag.text(object.Metatable); text != "" {
		c.machine.Spend(c.LState, len(text))
		c.check(json.Unmarshal([]byte(text), &keys))
	}
	return keys
}
