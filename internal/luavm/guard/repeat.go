package guard

import (
	"github.com/tlua/tlua/internal/luavm/tables"
	lua "github.com/yuin/gopher-lua"
)

// store is a write that is repeated after each call that the guard accepts.
type store struct {
	to    place
	value lua.LValue
}

// Repeat does the writes of the recorded call, with the given values in place of its outputs.
func (m *Match) Repeat(L *lua.LState, outputs []lua.LValue) {
	m.outputs = outputs
	for len(m.newTables) < m.guard.newTables {
		m.newTables = append(m.newTables, L.CreateTable(0, 1))
	}
	for _, s := range m.guard.stores {
		m.locate(s.to).set(m.guard.machine, m.resolve(s.value))
	}
}

// Lifetime says of a userdata that the call has made whether another call would make the same.
type Lifetime int

const (
	Constant Lifetime = iota // it would
	Computed                 // it would not, and the caller can compute it
	Lost                     // it would not, and the caller cannot
)

// Finish is called when the recorded function has returned. It returns the outputs: the computed values that the
// function has stored in its state, which [Match.Repeat] will replace.
//
// After `w = w - g; last = w`, the output is w, and both variables are given it.
// A value that is only ever stored where the call reads nothing is no output, since it is most often a scratch
// value in a global.
func (r *Recording) Finish(lifetime func(*lua.LUserData) Lifetime) (outputs []lua.LValue) {
	r.checkCounters()
	b := &storeBuilder{Recording: r, lifetime: lifetime, symbols: map[lua.LValue]lua.LValue{}}
	// State goes first, so that a value which is stored in both kinds of place is an output in both.
	for _, isState := range []bool{true, false} {
		for _, p := range r.order {
			if r.isState(p) == isState && !r.writes[p].tally {
				b.add(p, isState)
			}
		}
	}
	r.guard.newTables = len(b.newTables)
	r.guard.cost += len(r.guard.stores)
	r.guard.bytes += readBytes * len(r.guard.stores)
	return b.outputs
}

// Match returns the match of the recorded call itself.
func (r *Recording) Match() Match {
	return Match{guard: r.guard, roots: r.roots, objects: r.objects, newTables: r.newTables}
}

// storeBuilder turns the writes of a recording into stores.
type storeBuilder struct {
	*Recording
	lifetime func(*lua.LUserData) Lifetime
	symbols  map[lua.LValue]lua.LValue
	outputs  []lua.LValue
}

func (b *storeBuilder) add(p place, isState bool) {
	value := p.get()
	if isState && same(value, b.writes[p].before) {
		return
	}
	if _, isCopy := b.copies[p.owner]; isCopy && b.isLost(value) {
		return // It would spoil the argument for the next call.
	}
	filled := len(b.newTables)
	b.store(p, isState)
	for ; filled < len(b.newTables); filled++ { // Storing a new table also stores all that it holds.
		table := b.newTables[filled].(*lua.LTable)
		b.store(partOf(table, metatable), isState)
		for key := range tables.All(table) {
			b.store(fieldOf(table, key), isState)
		}
	}
}

func (b *storeBuilder) isLost(v lua.LValue) bool {
	userdata, ok := v.(*lua.LUserData)
	return ok && b.lifetime(userdata) == Lost
}

func (b *storeBuilder) store(p place, isState bool) {
	to := place{b.symbolFor(p.owner, isState), p.part, b.symbolFor(p.key, isState)}
	b.guard.stores = append(b.guard.stores, store{to, b.symbolFor(p.get(), isState)})
}

func (b *storeBuilder) symbolFor(v lua.LValue, isState bool) lua.LValue {
	if _, isCopy := b.copies[v]; isCopy {
		v = b.reach(v)
	}
	if !isObject(v) || b.isOutside(v) {
		return b.refer(v)
	}
	if b.symbols[v] == nil {
		b.symbols[v] = b.newSymbol(v, isState)
	}
	return b.symbols[v]
}

// newSymbol returns what stands for an object that the call has made.
func (b *storeBuilder) newSymbol(v lua.LValue, isState bool) lua.LValue {
	switch v := v.(type) {
	case *lua.LTable:
		b.newTables = append(b.newTables, v)
		return newTable{numbered{index: len(b.newTables) - 1}}
	case *lua.LUserData:
		if isState && b.lifetime(v) == Computed {
			b.outputs = append(b.outputs, v)
			return output{numbered{index: len(b.outputs) - 1}}
		}
	default:
		if isState {
			b.giveUp("it keeps a new " + v.Type().String() + " for the next call")
		}
		b.Pin(v)
	}
	b.guard.kept = append(b.guard.kept, v)
	return v
}
