package machine

import (
	"maps"
	"slices"
	"unsafe"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/peek"
	"github.com/tlua/tlua/internal/luavm/tables"
)

// Snapshot is a state that a machine can go back to, as the runtime of a pool does after each call.
//
// It is copy-on-write. Taking it lists the objects that exist, which are called lasting. The first write to one saves
// what it holds, and a rollback puts that back, after which nothing leads to any newer object. So a rollback costs as
// much as the objects that were written to, however large the state is.
//
// An object is a table, a function, a userdata, a thread or the variable behind an upvalue.
type Snapshot struct {
	machine *Machine
	// isSaved has an entry for each lasting object.
	isSaved map[unsafe.Pointer]bool
	changes []change
	// bytes is the size of the state, if it has an account.
	bytes int64
	// rollBackKeeper may be nil.
	rollBackKeeper func()
}

// change is a lasting object that has been written to.
type change struct {
	object any
	// exchange swaps what it holds with what is saved.
	exchange func()
}

// Keeper is Go code that keeps state for a machine's scripts, as tl does.
type Keeper interface {
	// Save returns the values that only it refers to, and a function that undoes its own changes from now on.
	Save() (roots []lua.LValue, rollBack func())
	// Protect is told of the value of each lasting userdata. It returns the Lua values inside.
	Protect(value any) []lua.LValue
}

// TakeSnapshot may be called once, between calls.
func (m *Machine) TakeSnapshot() *Snapshot {
	s := &Snapshot{machine: m, isSaved: map[unsafe.Pointer]bool{}}
	roots := []lua.LValue{m.Main, m.Main.G.Global, m.Main.G.Registry}
	if m.Keeper != nil {
		var kept []lua.LValue
		kept, s.rollBackKeeper = m.Keeper.Save()
		roots = append(roots, kept...)
	}
	s.Include(roots...)
	if m.account != nil {
		s.bytes = m.Size(true)
	}
	m.snapshot = s
	return s
}

// Snapshot returns nil if none has been taken.
func (m *Machine) Snapshot() *Snapshot { return m.snapshot }

// RollBack undoes all that calls have done since the snapshot was taken. No call may be in progress.
func (s *Snapshot) RollBack() {
	s.withdraw()
	if s.rollBackKeeper != nil {
		s.rollBackKeeper()
	}
	if a := s.machine.account; a != nil {
		a.size.Store(s.bytes)
	}
}

// Has reports whether an object is lasting. A nil snapshot has none.
func (s *Snapshot) Has(object any) bool {
	if s == nil {
		return false
	}
	_, isLasting := s.isSaved[address(object)]
	return isLasting
}

// Include makes values lasting as they now are, with all that they lead to.
func (s *Snapshot) Include(values ...lua.LValue) {
	var pending []any
	for _, v := range values {
		pending = append(pending, v)
	}
	s.include(pending)
}

func (s *Snapshot) include(pending []any) {
	for len(pending) > 0 {
		last := len(pending) - 1
		object := pending[last]
		pending = pending[:last]
		if address(object) != nil && !s.Has(object) {
			s.isSaved[address(object)] = false
			pending = s.appendContents(pending, object)
		}
	}
}

// Extend adds the work of f to the snapshot, with the value that it returns, so that later calls need not repeat it.
// Meanwhile the changes of the running call are withdrawn, so that the work cannot depend on them. If f raises an
// error, nothing is added.
func (s *Snapshot) Extend(L *lua.LState, f func() lua.LValue) {
	callsChanges := s.withdraw()
	callsEnvironment := L.Env
	L.Env = s.machine.Main.Env // A coroutine may have another.
	defer func() {
		s.withdraw()
		L.Env = callsEnvironment
		s.changes = callsChanges
		s.exchangeAll(true)
	}()

	added := []any{f()}
	for _, c := range s.changes {
		s.isSaved[address(c.object)] = false
		added = s.appendContents(added, c.object)
	}
	s.changes = nil
	s.include(added)
}

// withdraw gives the lasting objects their saved contents, and returns the changes, which then hold the newer ones.
func (s *Snapshot) withdraw() (changes []change) {
	s.exchangeAll(false)
	changes, s.changes = s.changes, nil
	return changes
}

func (s *Snapshot) exchangeAll(isSaved bool) {
	for _, c := range s.changes {
		c.exchange()
		s.isSaved[address(c.object)] = isSaved
	}
}

// BuiltinTypesChanged reports whether the running call has written to the metatable of strings, or of another type
// that has one for all its values.
func (s *Snapshot) BuiltinTypesChanged() bool {
	main := s.machine.Main
	isChanged := func(object lua.LValue) bool { return s.isSaved[address(object)] }
	return isChanged(main) || slices.ContainsFunc(slices.Collect(maps.Values(*peek.TypeMetatables(main))), isChanged)
}

func (s *Snapshot) save(object any) {
	at := address(object)
	if isSaved, isLasting := s.isSaved[at]; isLasting && !isSaved {
		s.isSaved[at] = true
		s.changes = append(s.changes, change{object, saveContents(object)})
	}
}

// saveContents copies what can change in an object, and returns a function that swaps the two.
func saveContents(object any) (exchange func()) {
	switch object := object.(type) {
	case *lua.LTable:
		saved := tables.Clone(object)
		return func() { *object, *saved = *saved, *object }
	case *lua.LUserData:
		saved := *object
		return func() { *object, saved = saved, *object }
	case *lua.LFunction:
		saved := object.Env
		return func() { object.Env, saved = saved, object.Env }
	case *lua.LState: // The metatables of types count as part of the main thread.
		metatables := peek.TypeMetatables(object)
		savedEnvironment, savedMetatables := object.Env, maps.Clone(*metatables)
		return func() {
			object.Env, savedEnvironment = savedEnvironment, object.Env
			if object == object.G.MainThread {
				*metatables, savedMetatables = savedMetatables, *metatables
			}
		}
	}
	variable := object.(*lua.Upvalue)
	saved := variable.Value()
	return func() {
		current := variable.Value()
		variable.SetValue(saved)
		saved = current
	}
}

// appendContents adds the objects that one refers to.
func (s *Snapshot) appendContents(objects []any, holder any) []any {
	add := func(values ...lua.LValue) {
		for _, v := range values {
			if address(v) != nil {
				objects = append(objects, v)
			}
		}
	}
	switch holder := holder.(type) {
	case *lua.LTable:
		add(holder.Metatable)
		for key, value := range tables.All(holder) {
			add(key, value)
		}
	case *lua.LFunction:
		add(holder.Env)
		for _, variable := range holder.Upvalues {
			objects = append(objects, variable)
		}
	case *lua.Upvalue:
		add(holder.Value())
	case *lua.LUserData:
		add(holder.Metatable, holder.Env)
		if keeper := s.machine.Keeper; keeper != nil {
			add(keeper.Protect(holder.Value)...)
		}
	case *lua.LState: // No call can resume a lasting coroutine, and so reach its stack.
		add(holder.Env)
		add(slices.Collect(maps.Values(*peek.TypeMetatables(holder)))...)
	}
	return objects
}

// address returns nil for what is no object.
func address(object any) unsafe.Pointer {
	switch object := object.(type) {
	case *lua.LTable:
		return unsafe.Pointer(object)
	case *lua.Upvalue:
		return unsafe.Pointer(object)
	case *lua.LFunction:
		return unsafe.Pointer(object)
	case *lua.LUserData:
		return unsafe.Pointer(object)
	case *lua.LState:
		return unsafe.Pointer(object)
	}
	return nil
}
