// Package guard tells whether a Lua function would do again what it once did, without running it. These are the
// guards of a tracing JIT, like those of TorchDynamo.
//
// A [Recording] watches one call, and notes all that it reads and writes outside itself: upvalues, globals
// and fields, in every function that it calls. The result is a [Guard]. Checking that repeats the reads, which
// takes as long as they are many. Where they all agree, the writes can be repeated too.
//
// A read is known by its path from the function, and not by the table that it found. So for
//
//	function(x) return x * config.scale end
//
// the guard is "the function has this code; its upvalue is a table; that has no metatable; its field scale
// is 2". It accepts another table, or another closure, that fits this, and it keeps neither alive.
package guard

import (
	"math"
	"reflect"
	"slices"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/tables"
	lua "github.com/yuin/gopher-lua"
)

// Guard is what one call read and wrote.
type Guard struct {
	machine   *machine.Machine
	signature Signature
	reads     []read
	// objects counts the tables, functions, upvalues and userdata that the reads find.
	objects int
	// distinct holds the addresses of the last objects that were shown to be all different.
	distinct []uintptr
	// cost counts the values that a check compares, and bytes what the guard takes.
	cost, bytes int

	stores []store
	// newTables counts the tables that the call made and stored.
	newTables int
	// kept lists the values that a repeat of the call uses as they are: those that it stores, or has deferred.
	kept []lua.LValue
}

// Signature describes a userdata for which any other with the same description will do, such as a tensor
// by its type. For one that is known by its identity it returns "".
type Signature func(*lua.LUserData) string

// read is a place, and what it held: a constant, an [object] found before, a *[shape], or a *[snapshot].
type read struct {
	from place
	want lua.LValue
}

// shape is what an object must be like when a read first finds it: its Lua type, and its code or its [Signature].
type shape struct {
	symbol
	kind      lua.LValueType
	code      *lua.FunctionProto
	signature string
	// identity, unless nil, is the one object that will do.
	identity *weakObject
}

// snapshot is all the keys of a table, each followed by its value, in the order of next.
type snapshot struct {
	symbol
	wants []lua.LValue
}

// Cost returns the number of values that a check compares.
func (g *Guard) Cost() int { return g.cost }

// Bytes estimates the memory that the guard holds.
func (g *Guard) Bytes() int { return g.bytes }

// Kept returns the values that every repeat of the call shares.
func (g *Guard) Kept() []lua.LValue { return g.kept }

// Match is the objects that the reads of a guard have found.
type Match struct {
	guard                              *Guard
	roots, objects, newTables, outputs []lua.LValue
}

// Check reports whether a call from these roots would read what the recorded one did.
func (g *Guard) Check(roots []lua.LValue) (Match, bool) {
	m, failed := g.match(roots)
	return m, failed == nil && g.allDifferent(m.objects)
}

// Changed names the first thing that is no longer as it was, such as "config.scale", or returns "".
func (g *Guard) Changed(roots []lua.LValue) string {
	if _, failed := g.match(roots); failed != nil {
		return g.name(failed.from)
	}
	return ""
}

// Expired reports whether an object that the guard knows by identity is gone, so that no check can succeed.
func (g *Guard) Expired() bool {
	for _, s := range g.shapes() {
		if s.identity != nil && s.identity.get() == lua.LNil {
			return true
		}
	}
	return false
}

// Object returns what stands in this call where object number i of the recording did.
func (m *Match) Object(i int) lua.LValue { return m.objects[i] }

func (g *Guard) match(roots []lua.LValue) (m Match, failed *read) {
	m = Match{guard: g, roots: roots, objects: make([]lua.LValue, 0, g.objects)}
	for i := range g.reads {
		r := &g.reads[i]
		if !m.fits(m.locate(r.from).get(), r.want) {
			return m, r
		}
	}
	return m, nil
}

// locate turns a recorded place into the one that it stands for now.
func (m *Match) locate(p place) place { return place{m.resolve(p.owner), p.part, m.resolve(p.key)} }

func (m *Match) resolve(v lua.LValue) lua.LValue {
	switch v := v.(type) {
	case object:
		return m.objects[v.index]
	case root:
		return m.roots[v.index]
	case *weakObject:
		return v.get()
	case newTable:
		return m.newTables[v.index]
	case output:
		return m.outputs[v.index]
	}
	return v
}

func (m *Match) fits(got, want lua.LValue) bool {
	switch want := want.(type) {
	case *shape:
		m.objects = append(m.objects, got)
		return m.hasShape(got, want)
	case *snapshot:
		return m.hasEntries(got.(*lua.LTable), want.wants)
	}
	return same(got, m.resolve(want))
}

func (m *Match) hasShape(v lua.LValue, want *shape) bool {
	if want.identity != nil && v != want.identity.get() {
		return false
	}
	switch v := v.(type) {
	case *lua.LFunction:
		return want.kind == lua.LTFunction && v.Proto == want.code
	case *lua.LUserData:
		return want.kind == lua.LTUserData && m.guard.signature(v) == want.signature
	}
	return v.Type() == want.kind
}

func (m *Match) hasEntries(t *lua.LTable, wants []lua.LValue) bool {
	for key, value := range tables.All(t) {
		if len(wants) == 0 || !m.fits(key, wants[0]) || !m.fits(value, wants[1]) {
			return false
		}
		wants = wants[2:]
	}
	return len(wants) == 0
}

// same is rawequal, except that NaN is NaN and that 0 is not -0.
func same(a, b lua.LValue) bool {
	if x, ok := a.(lua.LNumber); ok {
		y, ok := b.(lua.LNumber)
		return ok && math.Float64bits(float64(x)) == math.Float64bits(float64(y))
	}
	return a == b
}

// allDifferent reports whether objects that were apart in the recording still are. If two had become one,
// == would give another answer, and a write to one would show in the other.
func (g *Guard) allDifferent(objects []lua.LValue) bool {
	isAt := func(v lua.LValue, at uintptr) bool { return address(v) == at }
	if slices.EqualFunc(objects, g.distinct, isAt) {
		return true
	}
	addresses := make([]uintptr, len(objects))
	for i, v := range objects {
		addresses[i] = address(v)
	}
	sorted := slices.Clone(addresses)
	slices.Sort(sorted)
	if len(slices.Compact(sorted)) < len(objects) {
		return false
	}
	g.distinct = addresses
	return true
}

func address(v lua.LValue) uintptr { return reflect.ValueOf(v).Pointer() }
