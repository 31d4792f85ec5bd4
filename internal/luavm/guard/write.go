package guard

import (
	"iter"
	"slices"

	"github.com/tlua/tlua/internal/luavm/tables"
	lua "github.com/yuin/gopher-lua"
)

// journal is what a call has written outside itself.
type journal struct {
	writes map[place]*write
	// order lists the places in the order of their first writes.
	order   []place
	changed map[lua.LValue]*changedTable
	// counters lists the places that the call has added to.
	counters []place
}

type write struct {
	// before is what the place held before the call.
	before lua.LValue
	// tally marks a counter that the call has only added to, or a new entry of a list that it has only appended
	// to. The call does not depend on a tally, so the guard neither checks nor repeats it.
	tally bool
	// tallyStore is the instruction that adds to the tally. A write by any other is an ordinary one.
	tallyStore *uint32
}

// changedTable is a table outside the call that the call has written to.
type changedTable struct {
	lengthBefore int
	keys         []lua.LValue
	// isLog says that the call has appended to it, and has not looked at its list.
	isLog bool
}

// write notes that an instruction, or a builtin if that is nil, is about to change a place.
func (r *Recording) write(p place, instruction *uint32) {
	_, isCopy := r.copies[p.owner]
	if !isCopy && !r.isOutside(p.owner) {
		return
	}
	w := r.writes[p]
	if w != nil && instruction != nil && w.tallyStore == instruction {
		return
	}
	if isListRead(p) {
		r.useList(p.owner)
	}
	r.noteWrite(p).tally = false
}

// tally notes that an instruction, or a builtin if that is nil, is going to add to a counter or a list.
func (r *Recording) tally(p place, instruction *uint32) {
	isFirst := r.writes[p] == nil
	w := r.noteWrite(p)
	w.tallyStore = instruction
	if isFirst {
		w.tally = !r.wasRead(p)
	}
}

// appendTo notes that the call is going to add an entry at the end of a list outside itself.
func (r *Recording) appendTo(list *lua.LTable, instruction *uint32) {
	end := elementOf(list, tables.Length(list)+1)
	if r.wasRead(partOf(list, length)) {
		r.write(end, nil)
		return
	}
	r.tally(end, instruction)
	r.changed[list].isLog = true
}

func (r *Recording) noteWrite(p place) *write {
	if w := r.writes[p]; w != nil {
		return w
	}
	w := &write{before: p.get()}
	r.writes[p] = w
	r.order = append(r.order, p)
	if p.part == field {
		if r.changed[p.owner] == nil {
			r.changed[p.owner] = &changedTable{lengthBefore: tables.Length(p.owner.(*lua.LTable))}
		}
		r.changed[p.owner].keys = append(r.changed[p.owner].keys, p.key)
	}
	return w
}

// original returns what a place held before the call, and whether its value now depends on that. It does not once the
// call has overwritten it. A tally does, and by being read it becomes ordinary state.
func (r *Recording) original(p place, value lua.LValue) (before lua.LValue, matters bool) {
	if changes := r.changed[p.owner]; changes != nil && p.part == length {
		return lua.LNumber(changes.lengthBefore), true
	}
	w := r.writes[p]
	if w == nil {
		return value, true
	}
	wasTally := w.tally
	w.tally = false
	return w.before, wasTally
}

// isListRead reports whether what a place holds depends on where entries were appended to its owner.
func isListRead(p place) bool {
	return p.part == length || p.part == field && p.key.Type() == lua.LTNumber
}

// useList notes that the call looks at the list of a table, so that what it has appended is no mere log.
func (r *Recording) useList(t lua.LValue) {
	changes := r.changed[t]
	if changes == nil || !changes.isLog {
		return
	}
	changes.isLog = false
	r.read(partOf(t, length))
	for _, key := range changes.keys {
		if index, ok := key.(lua.LNumber); ok && int(index) > changes.lengthBefore {
			r.writes[fieldOf(t, key)].tally = false
		}
	}
}

// useChanges notes that the call goes through all of a table that it has written to.
func (r *Recording) useChanges(t *lua.LTable, changes *changedTable) {
	changes.isLog = false
	for _, key := range changes.keys {
		w := r.writes[fieldOf(t, key)]
		w.tally = false
		if w.before != lua.LNil && fieldOf(t, key).get() == lua.LNil { // Its place in the order is lost.
			r.giveUp("it removes keys from " + r.nameOf(t) + " and then goes through it")
		}
	}
}

// checkCounters finds those that have come to hold something else than a number, such as a sum of tensors.
// They are state like any other.
func (r *Recording) checkCounters() {
	for _, p := range r.counters {
		if p.get().Type() != lua.LTNumber {
			r.read(p)
		}
	}
}

// isState reports whether the call has both used and changed what a place held.
func (r *Recording) isState(p place) bool {
	_, isCopy := r.copies[p.owner]
	return isCopy || r.wasRead(p) && !r.writes[p].tally
}

// state yields the places outside the call that it has both used and changed, the latest first.
func (r *Recording) state() iter.Seq2[place, *write] {
	r.checkCounters()
	return func(yield func(place, *write) bool) {
		for _, p := range slices.Backward(r.order) {
			if w := r.writes[p]; r.isState(p) && !same(p.get(), w.before) && !yield(p, w) {
				return
			}
		}
	}
}

// ChangedState names a variable that the call has both used and changed, or returns "". One that it found to be nil
// is passed over, since that is how a cache is filled.
func (r *Recording) ChangedState() string {
	for p, w := range r.state() {
		if w.before != lua.LNil {
			return r.guard.name(r.symbolic(p))
		}
	}
	return ""
}

// Undo puts back what the call has both used and changed.
func (r *Recording) Undo() {
	for p, w := range r.state() {
		p.set(r.machine, w.before)
	}
}

// UndoWhere is Undo for only those places whose new value is, or holds, an object of some kind.
func (r *Recording) UndoWhere(holds func(lua.LValue) bool) {
	for p, w := range r.state() {
		if slices.ContainsFunc(slices.Collect(r.within(p.get())), holds) {
			p.set(r.machine, w.before)
		}
	}
}
