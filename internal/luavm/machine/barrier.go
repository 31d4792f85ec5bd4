package machine

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/peek"
)

// This file is the write barrier of a [Snapshot]. The meter calls it for the interpreter, and Go code calls it itself.

// BeforeChange must come before Go code writes to an object that it has not just made.
func (m *Machine) BeforeChange(object any) {
	if m.snapshot != nil {
		m.snapshot.save(object)
	}
}

// BeforeAssignment is [Machine.BeforeChange] for `object[key] = value`, which a __newindex may send to another table.
func (m *Machine) BeforeAssignment(L *lua.LState, object lua.LValue) {
	if m.snapshot == nil {
		return
	}
	for range lua.MaxTableGetLoop {
		if t, isTable := object.(*lua.LTable); isTable {
			m.snapshot.save(t)
			if isNil(t.Metatable) {
				return
			}
		}
		object = L.GetMetaField(object, "__newindex")
		if !isIndexable(object) {
			return
		}
	}
}

// beforeInstruction looks at the one that the running thread has just fetched.
func (m *Machine) beforeInstruction() {
	L := m.Main.G.CurrentThread
	frame := peek.Top(L)
	switch i := running(frame); i.Op() {
	case lua.OP_SETUPVAL:
		m.snapshot.save(frame.Fn.Upvalues[i.B()])
	case lua.OP_SETGLOBAL:
		m.BeforeAssignment(L, frame.Fn.Env)
	case lua.OP_SETTABLE, lua.OP_SETTABLEKS:
		m.BeforeAssignment(L, peek.ValuesOf(L).Array[frame.LocalBase+i.A()])
	}
}

// RefuseLasting comes before a change that no rollback could undo, such as resuming a coroutine. What names the object.
func (m *Machine) RefuseLasting(L *lua.LState, object lua.LValue, what string) {
	if m.snapshot.Has(object) {
		Errorf(L, "the %s is from the pool's set-up, and later calls need it unused; make one in the call", what)
	}
}
