package guard

import (
	"iter"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/peek"
)

// Recorder makes the recordings of one Lua state. It sees what Lua code does, and Go code tells it the rest.
// Its methods do nothing, and cost next to nothing, while no recording is in progress.
type Recorder struct {
	machine   *machine.Machine
	signature Signature
	builtins  map[*lua.LFunction]builtin
	trusted   *lua.LTable
	// active lists the recordings in progress, the outermost first.
	active []*Recording
	// unobserved counts the running calls of [Recorder.Unobserved].
	unobserved int
	// site is the instruction that the hook has been called for. There is one, so that a step allocates nothing.
	site site
}

// NewRecorder returns a recorder that takes the standard functions of L to be what they now are.
//
// Any other Go function may answer differently each time, unless its environment is trusted. Such a function
// tells the recorder what it reads.
func NewRecorder(m *machine.Machine, L *lua.LState, trusted *lua.LTable, signature Signature) *Recorder {
	return &Recorder{machine: m, signature: signature, builtins: findBuiltins(L), trusted: trusted}
}

// Recording reports whether a recording is in progress.
func (r *Recorder) Recording() bool { return len(r.active) > 0 }

// Start records what L calls until [Recording.Stop]. Roots are the arguments of the call, followed by its function
// and any other objects that it is handed.
func (r *Recorder) Start(L *lua.LState, roots []lua.LValue) *Recording {
	recording := &Recording{
		Recorder:   r,
		guard:      &Guard{machine: r.machine, signature: r.signature},
		roots:      roots,
		removeHook: r.machine.SetHook(L, r.hook),
		outside:    map[lua.LValue]int{},
		seen:       map[place]bool{},
		journal:    journal{writes: map[place]*write{}, changed: map[lua.LValue]*changedTable{}},
		copies:     map[lua.LValue]original{},
	}
	r.active = append(r.active, recording)
	return recording
}

func (r *Recorder) hook(thread *lua.LState) {
	frame := peek.Top(thread)
	if frame == nil || frame.Fn.IsG || r.unobserved > 0 {
		return
	}
	r.site.moveTo(thread, frame)
	for _, recording := range r.active {
		if recording.loading == nil || recording.finishLoading(&r.site) {
			recording.step(&r.site)
		}
	}
}

// watching yields the recordings that are to be told of what Go code does.
func (r *Recorder) watching() iter.Seq[*Recording] {
	return func(yield func(*Recording) bool) {
		for _, recording := range r.active {
			if r.unobserved == 0 && recording.loading == nil && !yield(recording) {
				return
			}
		}
	}
}

// ReadTable notes that Go code looks at all the keys and values of a table, and at its metatable.
func (r *Recorder) ReadTable(t *lua.LTable) {
	for recording := range r.watching() {
		recording.read(partOf(t, metatable))
		recording.readEntries(t)
	}
}

// Call notes that Go code calls a value.
func (r *Recorder) Call(callee lua.LValue, args []lua.LValue) {
	for recording := range r.watching() {
		recording.call(nil, callee, args)
	}
}

// Hold notes that Go code brings out an object that it keeps, and to which no path leads.
func (r *Recorder) Hold(v lua.LValue) {
	for recording := range r.watching() {
		recording.hold(v)
	}
}

// Defer notes that a program keeps a value, such as a function to call when it runs. The guard then accepts only the
// objects that it holds now. Defer reports false if one of those is the call's own copy of an argument.
func (r *Recorder) Defer(v lua.LValue) bool {
	for recording := range r.watching() {
		recording.Pin(v)
		recording.guard.kept = append(recording.guard.kept, v)
		for held := range recording.within(v) {
			if _, isCopy := recording.copies[held]; isCopy {
				return false
			}
		}
	}
	return true
}

// GiveUp notes that Go code does something that no guard can check, such as "it reads a file".
func (r *Recorder) GiveUp(reason string) {
	for recording := range r.watching() {
		recording.giveUp(reason)
	}
}

// Unobserved runs f, whose work is done once and for all, such as the loading of a module.
func (r *Recorder) Unobserved(f func()) {
	r.unobserved++
	defer func() { r.unobserved-- }()
	f()
}

// Filled notes that Go code has filled a field on its first use, which the call has just found to be nil.
// It counts as having always been there.
func (r *Recorder) Filled(t *lua.LTable, key lua.LValue) {
	filled := fieldOf(t, key)
	for recording := range r.watching() {
		wasNil := read{recording.symbolic(filled), lua.LNil}
		recording.guard.reads = slices.DeleteFunc(recording.guard.reads, func(r read) bool { return r == wasNil })
		delete(recording.seen, filled)
		recording.read(filled)
	}
}
