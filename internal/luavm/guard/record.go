package guard

import (
	"cmp"
	"iter"
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/tables"
)

// Recording watches one call.
//
// An object is outside the call if the call has read it from a root, or from another such object. All others
// are taken to be the call's own, and what it does to them is of no interest.
type Recording struct {
	*Recorder
	guard      *Guard
	roots      []lua.LValue
	removeHook func()

	// outside gives the number of each object outside the call, which indexes objects and shapes.
	outside map[lua.LValue]int
	objects []lua.LValue
	shapes  []*shape
	// seen holds the places that the guard reads.
	seen map[place]bool
	journal
	// copies maps each table among the arguments, which the call is given a copy of, to the caller's own.
	copies map[lua.LValue]original
	// newTables are the tables that the call has made and stored.
	newTables []lua.LValue

	// loading is the call of require that is in progress, if any.
	loading *loading
	// unrepeatable says why a later call may differ though the guard holds, such as "it reads a file", or is "".
	unrepeatable string
	// impure is the reason if even a call that followed at once might differ, such as "it calls math.random".
	impure string
}

// Stop ends the recording, which must be the latest to have started.
func (r *Recording) Stop() {
	r.removeHook()
	r.site = site{} // It would keep a stack alive.
	r.active = slices.Delete(r.active, len(r.active)-1, len(r.active))
}

// Guard returns the guard, or else why no guard can tell what the next call will do.
func (r *Recording) Guard() (g *Guard, unrepeatable string) {
	if r.loading != nil {
		r.giveUp("it loads a module")
	}
	if r.unrepeatable != "" {
		return nil, r.unrepeatable
	}
	r.guard.objects = len(r.objects)
	return r.guard, ""
}

// Objects returns the objects that the call has found outside itself, as [Match.Object] numbers them.
func (r *Recording) Objects() []lua.LValue { return r.objects }

// Impure says what the call has done that may give another answer each time, such as "it calls math.random", or
// returns "".
func (r *Recording) Impure() string { return r.impure }

func (r *Recording) noteImpure(reason string) {
	r.impure = cmp.Or(r.impure, reason)
	r.giveUp(reason)
}

func (r *Recording) giveUp(reason string) { r.unrepeatable = cmp.Or(r.unrepeatable, reason) }

// Enter is called just before the function. Its arguments are copies of the first roots: trees whose contents the
// caller checks by itself, and whose changes go to the roots. The guard covers the other roots.
func (r *Recording) Enter(copies []lua.LValue) {
	for i, root := range r.roots {
		if i >= len(copies) {
			r.readRoot(i)
		} else if table, ok := root.(*lua.LTable); ok {
			r.noteCopy(copies[i].(*lua.LTable), original{table: table, root: i})
		}
	}
}

func (r *Recording) readRoot(index int) {
	r.add(partOf(root{numbered{index: index}}, itself), r.expect(r.roots[index]))
}

// Pin has the guard accept only these very objects: v, or those that it holds if it is the call's own.
func (r *Recording) Pin(v lua.LValue) {
	for held := range r.within(v) {
		if index, ok := r.outside[held]; ok {
			r.shapes[index].identity = weakly(held)
		}
	}
}

// within yields v if it is an object, and all that it holds. It does not look into those outside the call.
func (r *Recording) within(v lua.LValue) iter.Seq[lua.LValue] {
	return func(yield func(lua.LValue) bool) {
		visited := map[lua.LValue]bool{}
		for pending := []lua.LValue{v}; len(pending) > 0; pending = pending[1:] {
			next := pending[0]
			if !isObject(next) || visited[next] {
				continue
			}
			visited[next] = true
			if !yield(next) {
				return
			}
			if !r.isOutside(next) {
				pending = appendHeld(pending, next)
			}
		}
	}
}

func appendHeld(values []lua.LValue, holder lua.LValue) []lua.LValue {
	switch holder := holder.(type) {
	case *lua.LTable:
		values = append(values, holder.Metatable)
		for key, value := range tables.All(holder) {
			values = append(values, key, value)
		}
	case *lua.LFunction:
		for _, up := range holder.Upvalues {
			values = append(values, (*cell)(up))
		}
	case *cell:
		values = append(values, partOf(holder, contents).get())
	}
	return values
}

func (r *Recording) isOutside(v lua.LValue) bool {
	if !isObject(v) {
		return false
	}
	_, ok := r.outside[v]
	return ok
}

// hold adds to the guard, by its identity, an object from outside that no path of reads leads to.
func (r *Recording) hold(v lua.LValue) {
	if isObject(v) && !r.isOutside(v) {
		r.add(partOf(weakly(v), itself), r.expect(v))
	}
}

// read returns the value in a place. If that is outside the call, and the call has not put it there, the guard
// will ask for the same.
func (r *Recording) read(p place) lua.LValue {
	value := p.get()
	if !r.isOutside(p.owner) || p.part == field && !r.mayHaveKey(p.key) {
		return value
	}
	if isListRead(p) {
		r.useList(p.owner)
	}
	if found, ok := r.original(p, value); ok && !r.wasRead(p) {
		r.seen[p] = true
		r.add(r.symbolic(p), r.expect(found))
	}
	return value
}

// mayHaveKey reports whether a table could have had a key before the call.
func (r *Recording) mayHaveKey(key lua.LValue) bool {
	return isValidKey(key) && (!isObject(key) || r.isOutside(key))
}

func isValidKey(key lua.LValue) bool {
	number, isNumber := key.(lua.LNumber)
	return key != lua.LNil && !(isNumber && math.IsNaN(float64(number)))
}

func (r *Recording) wasRead(p place) bool {
	isAmongEntries := p.part == field || p.part == length
	return r.seen[p] || isAmongEntries && r.seen[partOf(p.owner, entries)]
}

// readEntries has the guard ask for all the keys and values that a table had before the call.
func (r *Recording) readEntries(t *lua.LTable) {
	all := partOf(t, entries)
	if !r.isOutside(t) || r.seen[all] {
		return
	}
	r.seen[all] = true
	changes := r.changed[t]
	if changes != nil {
		r.useChanges(t, changes)
	}
	found := &snapshot{}
	for key, value := range tables.All(t) {
		if w := r.writes[fieldOf(t, key)]; w != nil {
			value = w.before
		}
		if value != lua.LNil {
			found.wants = append(found.wants, r.expect(key), r.expect(value))
		}
	}
	r.add(r.symbolic(all), found)
}

// The bytes that a read, an object and a value take in a guard, rounded.
const readBytes, objectBytes, valueBytes = 80, 64, 16

func (r *Recording) add(from place, want lua.LValue) {
	r.guard.reads = append(r.guard.reads, read{from, want})
	r.guard.bytes += readBytes
}

// expect returns what the guard is to ask for in place of a value: a number or a string itself, the [shape] of an
// object that is found for the first time, and its symbol after that. An object becomes known as outside the call.
func (r *Recording) expect(v lua.LValue) lua.LValue {
	r.guard.cost++
	r.guard.bytes += valueBytes
	if text, ok := v.(lua.LString); ok {
		r.guard.bytes += len(text)
	}
	if !isObject(v) || r.isOutside(v) {
		return r.refer(v)
	}
	s := &shape{kind: v.Type()}
	isUnique := false // No other object will do for it.
	switch v := v.(type) {
	case *lua.LFunction:
		s.code, isUnique = v.Proto, v.IsG
	case *lua.LUserData:
		s.signature = r.signature(v)
		isUnique = s.signature == ""
	case *lua.LState:
		isUnique = true
	}
	if isUnique {
		s.identity = weakly(v)
	}
	r.outside[v] = len(r.objects)
	r.objects, r.shapes = append(r.objects, v), append(r.shapes, s)
	r.guard.bytes += objectBytes
	return s
}

// refer returns the symbol for an object outside the call, and any other value as it is.
func (r *Recording) refer(v lua.LValue) lua.LValue {
	if r.isOutside(v) {
		return object{numbered{index: r.outside[v]}}
	}
	return v
}

// symbolic returns a place as the guard keeps it, with symbols for objects.
func (r *Recording) symbolic(p place) place { return place{r.refer(p.owner), p.part, r.refer(p.key)} }

// nameOf returns the path by which the call has found an object outside itself, or "".
func (r *Recording) nameOf(v lua.LValue) string { return r.guard.name(partOf(r.refer(v), itself)) }
