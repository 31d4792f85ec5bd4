package tables

import (
	"runtime"
	"strings"
	"weak"

	lua "github.com/yuin/gopher-lua"
)

// weakReference points to a table, function, userdata or thread without keeping it alive.
// Two references to one object are equal.
type weakReference interface {
	lua.LValue
	// object returns LNil once the object has been collected.
	object() lua.LValue
}

type weakTo[T any] struct {
	notAValue
	pointer weak.Pointer[T]
}

func (w weakTo[T]) object() lua.LValue {
	if object := w.pointer.Value(); object != nil {
		return any(object).(lua.LValue)
	}
	return lua.LNil
}

// weaken returns nil for a value that is not an object, such as a number or a string.
func weaken(value lua.LValue) weakReference {
	switch object := value.(type) {
	case *lua.LTable:
		return weakTo[lua.LTable]{pointer: weak.Make(object)}
	case *lua.LFunction:
		return weakTo[lua.LFunction]{pointer: weak.Make(object)}
	case *lua.LUserData:
		return weakTo[lua.LUserData]{pointer: weak.Make(object)}
	case *lua.LState:
		return weakTo[lua.LState]{pointer: weak.Make(object)}
	}
	return nil
}

// weakMode returns the __mode of t's metatable: "k" for weak keys, "v" for weak values, or both.
func weakMode(t *lua.LTable) string {
	if metatable, ok := t.Metatable.(*lua.LTable); ok {
		mode, _ := metatable.RawGetString("__mode").(lua.LString)
		return string(mode)
	}
	return ""
}

// IsWeak reports whether t's metatable asks for weak keys or values.
func IsWeak(t *lua.LTable) bool { return strings.ContainsAny(weakMode(t), "kv") }

// CollectWeak runs Go's collector, and removes from some weak tables the entries that it finds unused.
//
// The interpreter reads a table's maps itself, so they cannot hold weak references for good. They do
// for the length of one collection, which sees every user of an object, in Go as well as in Lua.
func CollectWeak(weakTables []*lua.LTable) {
	var entries []weakEntry
	for _, t := range weakTables {
		entries = weakenEntries(t, entries)
	}
	runtime.GC()
	for _, entry := range entries {
		entry.restore()
	}
	// Removals may compact a table, so they wait until all of its entries are back.
	for _, entry := range entries {
		entry.removeIfCollected()
	}
}

// weakEntry is an entry whose key or value, or both, has been replaced by a weakReference.
type weakEntry struct {
	table      *lua.LTable
	key, value lua.LValue
}

func weakenEntries(t *lua.LTable, entries []weakEntry) []weakEntry {
	weakKeys, weakValues := strings.Contains(weakMode(t), "k"), strings.Contains(weakMode(t), "v")
	for key, value := range All(t) {
		entry := weakEntry{t, key, value}
		if weakValues {
			entry.value = heldWeakly(value)
		}
		if weakKeys {
			entry.key = heldWeakly(key)
		}
		if entry.key != key || entry.value != value {
			replaceEntry(t, key, entry.key, entry.value)
			entries = append(entries, entry)
		}
	}
	return entries
}

// restore makes the entry an ordinary one again, unless its key or value is gone.
func (e weakEntry) restore() {
	key, value := resolved(e.key), resolved(e.value)
	if key != lua.LNil && value != lua.LNil {
		replaceEntry(e.table, e.key, key, value)
	}
}

func (e weakEntry) removeIfCollected() {
	value := Get(e.table, e.key)
	keyIsStillWeak := isWeakReference(e.key) && value != lua.LNil
	if keyIsStillWeak || isWeakReference(value) {
		Set(e.table, e.key, lua.LNil)
	}
}

// replaceEntry changes the key and the value of an entry, which keeps its place in the order.
func replaceEntry(t *lua.LTable, oldKey, key, value lua.LValue) {
	if key == oldKey {
		Set(t, key, value)
		return
	}
	parts := open(t)
	parts.setValue(oldKey, lua.LNil)
	parts.setValue(key, value)
	parts.relabel(parts.K2i[oldKey], key)
}

func isWeakReference(value lua.LValue) bool {
	_, ok := value.(weakReference)
	return ok
}

// heldWeakly returns a weak reference to an object, and any other value as it is.
func heldWeakly(value lua.LValue) lua.LValue {
	if reference := weaken(value); reference != nil {
		return reference
	}
	return value
}

// resolved undoes loosened, or returns LNil if the object is gone.
func resolved(value lua.LValue) lua.LValue {
	if reference, ok := value.(weakReference); ok {
		return reference.object()
	}
	return value
}
