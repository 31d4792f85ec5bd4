package tables

import (
	"slices"

	lua "github.com/yuin/gopher-lua"
)

// Integer keys move between the array and the tree as they get denser or sparser. The gap between the
// two densities keeps them from moving back and forth.
const (
	denseSlots  = 8   // Keys join the array when it needs at most so many slots for each.
	sparseSlots = 16  // They leave it when it has more than so many slots for each.
	firstSlots  = 32  // The capacity that an array starts with, and so keys that cost nothing more.
	smallArray  = 256 // A shorter array is not worth emptying.
)

// isIndex reports whether i is in the range that gopher-lua looks for in the array, and not in the hash.
func isIndex(i int) bool { return 1 <= i && i < lua.MaxArrayIndex }

// asIndex returns 0 and false for a key that belongs in the hash.
func asIndex(key lua.LValue) (int, bool) {
	x, _ := key.(lua.LNumber)
	if i := int(x); lua.LNumber(i) == x && isIndex(i) {
		return i, true
	}
	return 0, false
}

func isHole(value lua.LValue) bool {
	_, isNil := value.(*lua.LNilType)
	return isNil
}

func (t *table) at(i int) lua.LValue {
	if i <= len(t.Array) {
		return t.Array[i-1]
	}
	if extra := t.extension(); extra != nil {
		return extra.tree.get(i)
	}
	return lua.LNil
}

func (t *table) setAt(i int, value lua.LValue) {
	extra := t.extension()
	switch {
	case isHole(value):
		t.removeAt(i)
	case i > len(t.Array):
		t.setPastArray(i, value)
	default:
		t.Array[i-1] = value
		if extra != nil {
			extra.leadingHoles = min(extra.leadingHoles, i-1)
		}
	}
}

func (t *table) setPastArray(i int, value lua.LValue) {
	extra := t.extension()
	treeIsEmpty := extra == nil || extra.tree.len() == 0
	if treeIsEmpty && t.arrayMayReach(i, 1) {
		t.appendAt(i, value)
		return
	}
	if i == len(t.Array)+1 {
		t.appendAt(i, value)
		t.absorbAdjacent()
		return
	}
	extra = t.extend()
	extra.tree.set(i, value)
	if last := extra.tree.lastKey(); t.arrayMayReach(last, extra.tree.len()) {
		t.Array = slices.Grow(t.Array, last-len(t.Array))
		for i, value := range extra.tree.all() {
			t.appendAt(i, value)
		}
		extra.tree = tree{}
	}
}

// arrayMayReach reports whether so many new keys are worth lengthening the array up to the last of them.
func (t *table) arrayMayReach(last, keys int) bool {
	return last <= firstSlots || last-len(t.Array) <= denseSlots*keys
}

// appendAt lengthens the array to i slots.
func (t *table) appendAt(i int, value lua.LValue) {
	if t.Array == nil {
		t.Array = make([]lua.LValue, 0, firstSlots)
	}
	for len(t.Array) < i-1 {
		t.Array = append(t.Array, lua.LNil)
	}
	t.Array = append(t.Array, value)
}

// absorbAdjacent takes from the tree the keys that continue the array, so that [Length] need not look
// there. It drops those that the array already covers.
func (t *table) absorbAdjacent() {
	extra := t.extension()
	for extra != nil && extra.tree.len() > 0 {
		i, value := extra.tree.after(0)
		if i > len(t.Array)+1 {
			return
		}
		if i > len(t.Array) {
			t.Array = append(t.Array, value)
		}
		extra.tree.remove(i)
	}
}

// SetList stores the positional values of a constructor after t[count]. As in PUC Lua they replace any
// keyed ones, so {[2] = "a", 1, 2} holds 1 and 2.
func SetList(t *lua.LTable, count int, values []lua.LValue) {
	parts := open(t)
	if length := count + len(values); length > len(parts.Array) {
		// The exact capacity is how Length knows a constructor's work.
		grown := make([]lua.LValue, length)
		copy(grown, parts.Array)
		parts.Array = grown
	}
	copy(parts.Array[count:], values)
	parts.absorbAdjacent()
}

func (t *table) removeAt(i int) {
	if i > len(t.Array) {
		if extra := t.extension(); extra != nil {
			extra.tree.remove(i)
		}
		return
	}
	if isHole(t.Array[i-1]) {
		return
	}
	t.Array[i-1] = lua.LNil
	if len(t.Array) < smallArray {
		return
	}
	extra := t.extend()
	extra.untilRecount--
	if extra.untilRecount <= 0 {
		t.recount(extra)
	}
}

// recount gives up the array if it is nearly all holes, and otherwise works out when it next could be.
func (t *table) recount(extra *extension) {
	filled, fewest := 0, len(t.Array)/sparseSlots
	for _, value := range t.Array {
		if !isHole(value) {
			filled++
		}
	}
	if filled >= fewest {
		// Waiting for at least half of the fewest keeps the cost of counting constant for each removal.
		extra.untilRecount = max(filled-fewest, fewest/2)
		return
	}
	firstHole := slices.IndexFunc(t.Array, isHole)
	for slot := firstHole; slot < len(t.Array); slot++ {
		if value := t.Array[slot]; !isHole(value) {
			extra.tree.set(slot+1, value)
		}
	}
	t.Array = append([]lua.LValue(nil), t.Array[:firstHole]...)
	extra.leadingHoles = 0
}

// nextIndex returns the least index above previous that has a value, or else 0 and nil.
func (t *table) nextIndex(previous int) (index int, value lua.LValue) {
	extra := t.extension()
	if previous == 0 && extra != nil {
		// Or else `set[next(set)] = nil` would scan the same holes again and again.
		for extra.leadingHoles < len(t.Array) && isHole(t.Array[extra.leadingHoles]) {
			extra.leadingHoles++
		}
		previous = extra.leadingHoles
	}
	for slot := previous; slot < len(t.Array); slot++ {
		if !isHole(t.Array[slot]) {
			return slot + 1, t.Array[slot]
		}
	}
	if extra == nil {
		return 0, lua.LNil
	}
	return extra.tree.after(previous)
}

// Length is #t. Unlike LTable.Len it takes logarithmic time after elements were removed, and among the
// borders of a table with holes it nearly always picks the one that PUC Lua does: 3 for {1, nil, 3},
// and 1 after t[1], t[4] = 1, 4.
func Length(t *lua.LTable) int {
	array := open(t).Array
	filled := func(i int) bool { return 0 < i && i <= len(array) && !isHole(array[i-1]) }
	n := len(array)
	constructed := n == cap(array) // A constructor sizes the array exactly.
	looksFull := filled(1) && filled(n-1)
	if filled(n) && (constructed || looksFull) {
		return n
	}
	// Bisect between an index that is filled, or 0, and one that is not.
	low, high := 0, n
	if !constructed {
		for high = 1; filled(high); high *= 2 {
			low = high
		}
	}
	for high-low > 1 {
		middle := (low + high) / 2
		if filled(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}

// LastIndex returns the greatest key of the array and the tree, or 0: 4 for {1, nil, nil, 4}.
func LastIndex(t *lua.LTable) int {
	if extra := open(t).extension(); extra != nil && extra.tree.len() > 0 {
		return extra.tree.lastKey()
	}
	return t.MaxN()
}

// GapBytes returns what gopher-lua's own RawSet would take to fill the array up to key.
func GapBytes(t *lua.LTable, key lua.LValue) int64 {
	i, _ := asIndex(key)
	return slotBytes * int64(max(i-len(open(t).Array), 0))
}
