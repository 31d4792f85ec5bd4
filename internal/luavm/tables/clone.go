package tables

import (
	"maps"
	"slices"

	lua "github.com/yuin/gopher-lua"
)

// Clone returns a table that nothing but its address tells from t: it has the same order of keys, and the same length
// where there are holes.
func Clone(t *lua.LTable) *lua.LTable {
	clone := *t
	parts := open(&clone)
	if parts.Array != nil { // Length goes by the capacity too.
		parts.Array = append(make([]lua.LValue, 0, cap(parts.Array)), parts.Array...)
	}
	parts.Dict, parts.Strdict = maps.Clone(parts.Dict), maps.Clone(parts.Strdict)
	parts.Keys, parts.K2i = slices.Clone(parts.Keys), maps.Clone(parts.K2i)
	if extra := parts.extension(); extra != nil {
		own := *extra
		own.tree = tree{}
		for key, value := range extra.tree.all() {
			own.tree.set(key, value)
		}
		parts.relabel(0, &own)
	}
	return &clone
}
