package tables

import (
	"iter"

	"github.com/tidwall/btree"
	lua "github.com/yuin/gopher-lua"
)

// tree holds integer keys in order, however far apart they are.
//
// A B-tree that splits a node leaves stale copies of its items in the old node's memory. So the items only point
// to the values, and emptying that one cell lets go of a value.
type tree struct {
	cells btree.Map[int, *lua.LValue]
}

func (t *tree) len() int { return t.cells.Len() }

// get returns nil for a key that the tree lacks.
func (t *tree) get(key int) lua.LValue {
	if cell, ok := t.cells.Get(key); ok {
		return *cell
	}
	return lua.LNil
}

func (t *tree) set(key int, value lua.LValue) {
	if old, replaced := t.cells.Set(key, &value); replaced {
		*old = nil
	}
}

func (t *tree) remove(key int) {
	if cell, ok := t.cells.Delete(key); ok {
		*cell = nil
	}
}

// after returns the entry with the least key above another, or else 0 and nil.
func (t *tree) after(previous int) (key int, value lua.LValue) {
	value = lua.LNil
	t.cells.Ascend(previous+1, func(i int, cell *lua.LValue) bool {
		key, value = i, *cell
		return false
	})
	return key, value
}

// lastKey returns 0 if the tree is empty.
func (t *tree) lastKey() int {
	last, _, _ := t.cells.Max()
	return last
}

// all yields the entries in the order of their keys.
func (t *tree) all() iter.Seq2[int, lua.LValue] {
	return func(yield func(int, lua.LValue) bool) {
		t.cells.Scan(func(key int, cell *lua.LValue) bool { return yield(key, *cell) })
	}
}
