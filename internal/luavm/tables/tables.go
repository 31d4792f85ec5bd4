// Package tables reads and writes gopher-lua's tables so that they cost what they hold.
//
// Left to itself, gopher-lua fills the whole gap below an integer key, and lists every other key
// for ever. Here a table has three parts:
//
//	the array    t[1] to t[n], with nil in the holes
//	the tree     integer keys that are too far apart for the array
//	the hash     all other keys, listed in the order of insertion
//
// The array and the hash are gopher-lua's own, so RawGetString and RawSetString work on any table,
// and RawSetInt fills a new list. Its other methods do not see the tree: use this package instead.
package tables

import (
	"iter"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/peek"
)

// table is an LTable with its fields in view.
type table peek.Table

func open(t *lua.LTable) *table { return (*table)(peek.TableOf(t)) }

// Get is rawget(t, key).
func Get(t *lua.LTable, key lua.LValue) lua.LValue {
	if i, ok := asIndex(key); ok {
		return open(t).at(i)
	}
	return t.RawGetH(key)
}

// At is rawget(t, i).
func At(t *lua.LTable, i int) lua.LValue {
	if isIndex(i) {
		return open(t).at(i)
	}
	return t.RawGetH(lua.LNumber(i))
}

// Set is rawset(t, key, value), for a key that is neither nil nor NaN.
func Set(t *lua.LTable, key, value lua.LValue) {
	if i, ok := asIndex(key); ok {
		open(t).setAt(i, value)
	} else {
		open(t).setHashed(key, value)
	}
}

// SetAt is rawset(t, i, value).
func SetAt(t *lua.LTable, i int, value lua.LValue) {
	if isIndex(i) {
		open(t).setAt(i, value)
	} else {
		open(t).setHashed(lua.LNumber(i), value)
	}
}

// Next is next(t, key): the array and the tree in ascending order, and then the hash. Any key may be
// removed between two calls, the one just returned included.
func Next(t *lua.LTable, key lua.LValue) (nextKey, value lua.LValue) {
	previous, afterIndex := asIndex(key)
	if !afterIndex && key != lua.LNil {
		return open(t).nextHashed(key)
	}
	if i, value := open(t).nextIndex(previous); value != lua.LNil {
		return lua.LNumber(i), value
	}
	return open(t).firstHashed()
}

// All yields the entries of t in the order of [Next].
func All(t *lua.LTable) iter.Seq2[lua.LValue, lua.LValue] {
	return func(yield func(key, value lua.LValue) bool) {
		for i, value := open(t).nextIndex(0); value != lua.LNil; i, value = open(t).nextIndex(i) {
			if !yield(lua.LNumber(i), value) {
				return
			}
		}
		for _, key := range open(t).Keys {
			if value := t.RawGetH(key); value != lua.LNil && !yield(key, value) {
				return
			}
		}
	}
}

const slotBytes = 16

// Measure returns about how many bytes t itself takes on a 64-bit machine, and visits every value that it keeps alive.
func Measure(t *lua.LTable, visit func(lua.LValue)) int64 {
	const (
		treeItemBytes = 64
		mapBytes      = 640 // the maps behind the first keys
		keyBytes      = 128
	)
	parts := open(t)
	bytes := slotBytes * cap(parts.Array)
	for _, value := range parts.Array {
		visit(value)
	}
	if extra := parts.extension(); extra != nil {
		bytes += treeItemBytes * extra.tree.len()
		for _, value := range extra.tree.all() {
			visit(value)
		}
	}
	if len(parts.Keys) > 0 {
		bytes += mapBytes + keyBytes*len(parts.Keys)
	}
	for _, key := range parts.Keys {
		visit(key)
		visit(t.RawGetH(key))
	}
	return int64(bytes)
}

// extension holds what an LTable has no field for. Only a table that is large, sparse or has had keys
// removed needs one. It is kept as the first of the listed keys, where gopher-lua, finding no value
// for it, passes over it.
type extension struct {
	notAValue

	tree         tree // Its keys are all above len(Array) + 1.
	leadingHoles int  // The array starts with at least so many holes.
	untilRecount int  // Removals from the array before its holes are counted again.

	firstPosition int  // The keys listed before it are all forgotten.
	cursor        int  // The position of the key that Next gave last, or 0.
	traversing    bool // Next may have got past the first key since the last insertion.
	mostKeys      int  // The most that the maps of values have been seen to hold.
}

// notAValue lets a Go type stand in gopher-lua's list of keys. Scripts never see one.
type notAValue struct{}

func (notAValue) String() string       { return "(internal)" }
func (notAValue) Type() lua.LValueType { return lua.LTUserData }

// extension returns nil if t has none.
func (t *table) extension() *extension {
	if len(t.Keys) == 0 {
		return nil
	}
	extra, _ := t.Keys[0].(*extension)
	return extra
}

// extend returns the extension of t, which it makes if need be.
func (t *table) extend() *extension {
	if extra := t.extension(); extra != nil {
		return extra
	}
	extra := &extension{firstPosition: 1, traversing: true}
	t.list(slices.Concat([]lua.LValue{extra}, t.Keys))
	return extra
}
