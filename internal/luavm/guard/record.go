package guard

import (
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/tables"
)

// Recorder makes the recordings of one Lua state, one at a time.
type Recorder struct {
	machine   *machine.Machine
	signature Signature
	builtins  map[*lua.LFunction]builtin
	trusted   *lua.LTable
	// current is nil unless a recording is in progress.
	current *Recording
}

// NewRecorder returns a recorder that takes the standard functions of L to be what they now are.
//
// Any other Go function may answer differently each time, unless its environment is trusted. Such a function
// tells the recorder what it reads.
func NewRecorder(m *machine.Machine, L *lua.LState, trusted *lua.LTable, signature Signature) *Recorder {
	return &Recorder{machine: m, signature: signature, builtins: findBuiltins(L), trusted: trusted}
}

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
	copies map[lua.LValue]original
	// newTables are the tables that the call has made and stored.
	newTables []lua.LValue

	// loading is the call of require that is in progress, if any, and paused counts such reasons not to look.
	loading *loading
	paused  int
	// unrepeatable says why a later call may differ though the guard holds, or is "".
	unrepeatable string
}

// Recording reports whether a recording is in progress.
func (r *Recorder) Recording() bool { return r.current != nil }

// Start records what L calls until [Recording.Stop]. Roots are the arguments of the call, followed by its function
// and any other objects that it is handed.
func (r *Recorder) Start(L *lua.LState, roots []lua.LValue) *Recording {
	r.current = &Recording{
		Recorder: r,
		guard:    &Guard{signature: r.signature},
		roots:    roots,
		outside:  map[lua.LValue]int{},
		seen:     map[place]bool{},
		journal:  journal{writes: map[place]*write{}, changed: map[lua.LValue]*changedTable{}},
		copies:   map[lua.LValue]original{},
	}
	r.current.removeHook = r.machine.SetHook(L, r.current.step)
	return r.current
}

// Stop ends the recording.
func (r *Recording) Stop() {
	r.removeHook()
	r.current = nil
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

func (r *Recording) giveUp(reason string) {
	if r.unrepeatable == "" {
		r.unrepeatable = reason
	}
}

// watching returns the recording that is to be told of a read, or nil.
func (r *Recorder) watching() *Recording {
	if r.current == nil || r.current.paused > 0 {
		return nil
	}
	return r.current
}

// ReadTable notes that Go code looks at all the keys and values of a table, and at its metatable.
func (r *Recorder) ReadTable(t *lua.LTable) {
	if recording := r.watching(); recording != nil {
		recording.read(partOf(t, metatable))
		recording.readEntries(t)
	}
}

// Call notes that Go code calls a value.
func (r *Recorder) Call(callee lua.LValue, args []lua.LValue) {
	if recording := r.watching(); recording != nil {
		recording.call(nil, callee, args)
	}
}

// Hold notes that Go code brings out an object that it has kept, and to which no path leads.
func (r *Recorder) Hold(v lua.LValue) {
	if recording := r.watching(); recording != nil {
		recording.hold(v)
	}
}

// GiveUp notes that Go code has done something that no guard can check.
func (r *Recorder) GiveUp(reason string) {
	if recording := r.watching(); recording != nil {
		recording.giveUp(reason)
	}
}

// Unobserved runs f, whose work is done once and for all, such as the loading of a module.
func (r *Recorder) Unobserved(f func()) {
	if recording := r.current; recording != nil {
		recording.paused++
		defer func() { recording.paused-- }()
	}
	f()
}

// Filled notes that Go code has filled a field on its first use, which the call has just found to be nil.
// It counts as having always been there.
func (r *Recorder) Filled(t *lua.LTable, key lua.LValue) {
	recording, filled := r.watching(), fieldOf(t, key)
	if recording == nil {
		return
	}
	if recording.seen[filled] {
		wasNil := read{recording.symbolic(filled), lua.LNil}
		recording.guard.reads = slices.DeleteFunc(recording.guard.reads, func(r read) bool { return r == wasNil })
		delete(recording.seen, filled)
	}
	recording.read(filled)
}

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
	visited := map[lua.LValue]bool{}
	for pending := []lua.LValue{v}; len(pending) > 0; {
		v, pending = pending[0], pending[1:]
		if !isObject(v) || visited[v] {
			continue
		}
		visited[v] = true
		if index, ok := r.outside[v]; ok {
			r.shapes[index].identity = weakly(v)
			continue
		}
		switch v := v.(type) {
		case *lua.LTable:
			pending = append(pending, v.Metatable)
			for key, value := range tables.All(v) {
				pending = append(pending, key, value)
			}
		case *lua.LFunction:
			for _, up := range v.Upvalues {
				pending = append(pending, (*cell)(up))
			}
		case *cell:
			pending = append(pending, partOf(v, contents).get())
		}
	}
}

func (r *Recording) isOutside(v lua.LValue) bool {
	if !isObject(v) {
		return false
	}
	_, ok := r.outside[v]
	return ok
}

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
	isCovered := p.part == field || p.part == length
	return r.seen[p] || isCovered && r.seen[partOf(p.owner, entries)]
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

// What a read, an object and a value take in a guard, rounded.
const readBytes, objectBytes, valueBytes = 80, 64, 16

func (r *Recording) add(from place, want lua.LValue) {
	r.guard.reads = append(r.guard.reads, read{from, want})
	r.guard.bytes += readBytes
}

// expect returns what the guard is to ask for in place of a value. An object becomes known as outside the call.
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
	isUnique := false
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

func (r *Recording) symbolic(p place) place { return place{r.refer(p.owner), p.part, r.refer(p.key)} }

// nameOf returns the path by which the call has found an object outside itself, or "".
func (r *Recording) nameOf(v lua.LValue) string { return r.guard.name(partOf(r.refer(v), itself)) }
