package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"
)

// A tag is a metatable that holds one text, and gives a table no behaviour. It carries what the table's own keys
// cannot show, where pairs does not see it. tl.tree.map and the transforms pass it on with the table.
type tagKind string

const (
	// flatTag marks a table of leaves by path. Its text is a [structure].
	flatTag tagKind = "__flat"
	// objectTag marks a decoded JSON object. Its text lists the keys that were null.
	objectTag tagKind = "__object"
)

var tagKinds = []tagKind{flatTag, objectTag}

func (kind tagKind) new(L *lua.LState, text string) *lua.LTable {
	meta := L.CreateTable(0, 1)
	meta.RawSetString(string(kind), lua.LString(text))
	return meta
}

// text returns the text of a metatable, if that is a tag of this kind.
func (kind tagKind) text(meta lua.LValue) (string, bool) {
	table, ok := meta.(*lua.LTable)
	if !ok {
		return "", false
	}
	text, ok := table.RawGetString(string(kind)).(lua.LString)
	return string(text), ok
}

func isTag(meta lua.LValue) bool {
	return slices.ContainsFunc(tagKinds, func(kind tagKind) bool {
		_, ok := kind.text(meta)
		return ok
	})
}

// appendMetatable adds a metatable to the cache key of a jitted function. A tag counts by its text and not by its
// address, or each tl.load would have the function traced again.
func appendMetatable(key []byte, meta lua.LValue) []byte {
	for _, kind := range tagKinds {
		if text, ok := kind.text(meta); ok {
			return appendValue(append(key, kind...), lua.LString(text))
		}
	}
	return appendValue(key, meta)
}
