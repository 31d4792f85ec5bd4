package tables

import (
	"hash/maphash"
	"maps"

	lua "github.com/yuin/gopher-lua"
)

// The hash is two maps of values, a list of their keys, and a map from each key to its position in the list.
//
// A removed key stays listed for a while, since a traversal may have stopped at it and needs its position
// to go on. It is forgotten once no traversal can need it:
//
//   - when no key before it has a value, since Next goes on from the first key after any that it does not know;
//   - when a new key is inserted, which in Lua ends every traversal.
//
// The key that Next gave last is always kept, so a loop that inserts keys, as it should not, still goes on.

// smallList is the length up to which a list of keys is not worth compacting.
const smallList = 32

func (t *table) valueOf(key lua.LValue) lua.LValue {
	var value lua.LValue
	if name, ok := key.(lua.LString); ok {
		value = t.Strdict[string(name)]
	} else {
		value = t.Dict[key]
	}
	if value == nil {
		return lua.LNil
	}
	return value
}

// liveKeys counts the keys of the hash that have a value.
func (t *table) liveKeys() int { return len(t.Strdict) + len(t.Dict) }

func (t *table) setHashed(key, value lua.LValue) {
	before := t.liveKeys()
	t.setValue(key, value)
	switch {
	case t.liveKeys() > before:
		t.inserted(key)
	case t.liveKeys() < before:
		t.removed(key)
	}
}

// setValue changes the maps of values, and not the list.
func (t *table) setValue(key, value lua.LValue) {
	name, isString := key.(lua.LString)
	switch {
	case isString && value == lua.LNil:
		delete(t.Strdict, string(name))
	case value == lua.LNil:
		delete(t.Dict, key)
	case isString && t.Strdict == nil:
		t.Strdict = map[string]lua.LValue{string(name): value}
	case isString:
		t.Strdict[string(name)] = value
	case t.Dict == nil:
		t.Dict = map[lua.LValue]lua.LValue{key: value}
	default:
		t.Dict[key] = value
	}
}

// inserted lists a key that has just got a value.
func (t *table) inserted(key lua.LValue) {
	if t.Keys == nil {
		t.list(nil)
	}
	listed := len(t.Keys)
	if extra := t.extension(); extra != nil {
		listed -= extra.firstPosition
	}
	hasRemovedKeys := listed >= t.liveKeys() // The new key is live, and not listed yet.
	if hasRemovedKeys && t.revive(key) {
		return
	}
	t.K2i[key] = len(t.Keys)
	t.Keys = append(t.Keys, key)
	if len(t.Keys) > smallList {
		extra := t.extend()
		extra.traversing = false
		t.compactIfWasteful(extra)
	}
}

// revive gives a removed key its place back, and reports whether it still had one.
func (t *table) revive(key lua.LValue) bool {
	position, listed := t.positionOf(key)
	if listed {
		t.relabel(position, key)
	}
	return listed
}

// positionOf finds a key in the list, or the tombstone that it left there.
func (t *table) positionOf(key lua.LValue) (position int, listed bool) {
	if position, ok := t.K2i[key]; ok {
		return position, true
	}
	position, listed = t.K2i[tombstone(key)]
	return position, listed
}

// removed lets go of a key that has just lost its value.
func (t *table) removed(key lua.LValue) {
	stone := tombstone(key)
	if stone == nil && len(t.Keys) <= smallList {
		return
	}
	isFirstRemoval := t.extension() == nil
	extra := t.extend()
	if isFirstRemoval { // Next had nowhere to note its cursor, and this is the likely one.
		extra.cursor = t.K2i[key]
	}
	if stone != nil {
		t.relabel(t.K2i[key], stone)
	}
	t.forgetLeading(extra)
	t.compactIfWasteful(extra)
	t.shrinkMapsIfWasteful(extra)
}

// shrinkMapsIfWasteful rebuilds the maps of values once they have lost three quarters of their entries,
// since Go's maps never shrink.
func (t *table) shrinkMapsIfWasteful(extra *extension) {
	extra.mostKeys = max(extra.mostKeys, t.liveKeys())
	if extra.mostKeys > max(smallList, 4*t.liveKeys()) {
		t.Strdict, t.Dict = shrunk(t.Strdict), shrunk(t.Dict)
		extra.mostKeys = t.liveKeys()
	}
}

// tombstone returns what stands in the list for a removed key that would keep much memory alive.
// It returns nil for a key that is small enough to stand for itself.
func tombstone(key lua.LValue) lua.LValue {
	const longString = 256
	if text, ok := key.(lua.LString); ok && len(text) > longString {
		return digest{sum: maphash.String(digestSeed, string(text))}
	}
	if reference := weaken(key); reference != nil {
		return reference
	}
	return nil
}

// digest is the tombstone of a long string.
type digest struct {
	notAValue
	sum uint64
}

var digestSeed = maphash.MakeSeed()

// relabel puts another key at a position of the list. Nil forgets the position.
func (t *table) relabel(position int, key lua.LValue) {
	delete(t.K2i, t.Keys[position])
	t.Keys[position] = key
	if key != lua.LNil {
		t.K2i[key] = position
	}
}

// forgetLeading forgets the removed keys at the front of the list.
func (t *table) forgetLeading(extra *extension) {
	for ; extra.firstPosition < len(t.Keys); extra.firstPosition++ {
		position := extra.firstPosition
		if position == extra.cursor || t.valueOf(t.Keys[position]) != lua.LNil {
			return
		}
		t.relabel(position, lua.LNil)
	}
}

// compactIfWasteful rebuilds the list of keys if three quarters of it can be dropped.
func (t *table) compactIfWasteful(extra *extension) {
	keepRemoved := extra.traversing && t.liveKeys() > 0
	kept := t.liveKeys()
	if keepRemoved {
		kept = len(t.Keys) - extra.firstPosition
	}
	if len(t.Keys) <= max(smallList, 4*kept) {
		return
	}
	keys, cursor := append(make([]lua.LValue, 0, kept+2), extra), 0
	for position := extra.firstPosition; position < len(t.Keys); position++ {
		key := t.Keys[position]
		if position == extra.cursor {
			cursor = len(keys)
		}
		if keepRemoved || position == extra.cursor || t.valueOf(key) != lua.LNil {
			keys = append(keys, key)
		}
	}
	t.list(keys)
	extra.firstPosition, extra.cursor = 1, cursor
}

// list replaces the list of keys.
func (t *table) list(keys []lua.LValue) {
	t.Keys, t.K2i = keys, make(map[lua.LValue]int, len(keys))
	for position, key := range keys {
		t.K2i[key] = position
	}
}

// shrunk copies a map into one of the size that it needs, which maps.Clone does not.
func shrunk[K comparable](old map[K]lua.LValue) map[K]lua.LValue {
	fresh := make(map[K]lua.LValue, len(old))
	maps.Copy(fresh, old)
	return fresh
}

func (t *table) firstHashed() (key, value lua.LValue) {
	extra := t.extension()
	if extra == nil {
		return t.scanFrom(0)
	}
	extra.cursor = 0
	t.forgetLeading(extra)
	return t.scanFrom(extra.firstPosition)
}

func (t *table) nextHashed(previous lua.LValue) (key, value lua.LValue) {
	if extra := t.extension(); extra != nil {
		extra.traversing = true
	}
	position, listed := t.positionOf(previous)
	if !listed {
		return t.firstHashed()
	}
	return t.scanFrom(position + 1)
}

// scanFrom returns the first entry at or after a position, or nil and nil, and moves the cursor there.
func (t *table) scanFrom(start int) (key, value lua.LValue) {
	key, value = lua.LNil, lua.LNil
	cursor := 0
	for position := start; position < len(t.Keys); position++ {
		if found := t.valueOf(t.Keys[position]); found != lua.LNil {
			key, value, cursor = t.Keys[position], found, position
			break
		}
	}
	if extra := t.extension(); extra != nil {
		extra.cursor = cursor
	}
	return key, value
}
