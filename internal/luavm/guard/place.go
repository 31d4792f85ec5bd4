package guard

import (
	"weak"

	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/tables"
	lua "github.com/yuin/gopher-lua"
)

// place is somewhere that Lua keeps a value. In a guard, its owner and key may be symbols.
type place struct {
	owner lua.LValue
	part  part
	key   lua.LValue // of a field, or the number of an upvalue
}

type part uint8

const (
	itself      part = iota
	field            // of a table, with no metamethod
	length           // of a table
	entries          // of a table: all its keys and values
	metatable        // of a table or userdata
	environment      // of a function: its table of globals
	upvalue          // of a function: the *cell, which other closures may share
	contents         // of a cell
)

func (p place) get() lua.LValue {
	switch p.part {
	case field:
		return tables.Get(p.owner.(*lua.LTable), p.key)
	case length:
		return lua.LNumber(tables.Length(p.owner.(*lua.LTable)))
	case metatable:
		if t, ok := p.owner.(*lua.LTable); ok {
			return t.Metatable
		}
		return p.owner.(*lua.LUserData).Metatable
	case environment:
		return p.owner.(*lua.LFunction).Env
	case upvalue:
		return (*cell)(p.owner.(*lua.LFunction).Upvalues[int(p.key.(lua.LNumber))])
	case contents:
		return (*lua.Upvalue)(p.owner.(*cell)).Value()
	}
	return p.owner
}

func (p place) set(m *machine.Machine, value lua.LValue) {
	switch p.part {
	case field:
		m.Set(p.owner.(*lua.LTable), p.key, value)
	case metatable:
		m.BeforeChange(p.owner)
		p.owner.(*lua.LTable).Metatable = value
	case contents:
		variable := (*lua.Upvalue)(p.owner.(*cell))
		m.BeforeChange(variable)
		variable.SetValue(value)
	}
}

func fieldOf(t lua.LValue, key lua.LValue) place { return place{t, field, key} }

func elementOf(t lua.LValue, index int) place { return place{t, field, lua.LNumber(index)} }

func partOf(owner lua.LValue, p part) place { return place{owner: owner, part: p} }

// cell is the variable behind an upvalue, as a value that a guard can find and compare.
type cell lua.Upvalue

func (*cell) String() string       { return "upvalue" }
func (*cell) Type() lua.LValueType { return noType }

// noType is the type of the values that only this package knows.
const noType lua.LValueType = -1

func isObject(v lua.LValue) bool {
	switch v.(type) {
	case *lua.LTable, *lua.LFunction, *lua.LUserData, *lua.LState, *cell:
		return true
	}
	return false
}

// symbol lets a type stand in a guard where a Lua value could.
type symbol struct{}

func (symbol) String() string       { return "?" }
func (symbol) Type() lua.LValueType { return noType }

type numbered struct {
	symbol
	index int
}

// The symbols for values that differ from call to call.
type (
	root     struct{ numbered } // one that the caller hands in
	object   struct{ numbered } // one that an earlier read has found
	newTable struct{ numbered } // a table that the call makes
	output   struct{ numbered } // one that the call computes, which the caller hands in afterwards
)

// weakObject refers to an object without keeping it alive.
type weakObject struct {
	symbol
	// get returns nil once the object is gone.
	get func() lua.LValue
}

func weakly(v lua.LValue) *weakObject {
	switch v := v.(type) {
	case *lua.LTable:
		return weakPointer(v)
	case *lua.LFunction:
		return weakPointer(v)
	case *lua.LUserData:
		return weakPointer(v)
	case *lua.LState:
		return weakPointer(v)
	}
	return weakPointer(v.(*cell))
}

func weakPointer[T any, P interface {
	*T
	lua.LValue
}](strong P) *weakObject {
	pointer := weak.Make((*T)(strong))
	return &weakObject{get: func() lua.LValue {
		if alive := pointer.Value(); alive != nil {
			return P(alive)
		}
		return lua.LNil
	}}
}
