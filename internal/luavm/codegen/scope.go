package codegen

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/syntax"
)

// local is a variable that has a register.
type local struct {
	captured bool // An inner function uses it.
	info     *lua.DbgLocalInfo
}

// scope is a block that is being compiled.
type scope struct {
	outer  *scope
	base   int // how many locals were in scope before it
	isLoop bool
	breaks []int // the jumps that leave the loop
	labels map[string]*label
}

type label struct {
	locals  int   // how many are in scope at it
	pc      int   // -1 until it is reached
	waiting []int // the jumps to it from before it
}

func (f *function) enter() *scope {
	f.scope = &scope{outer: f.scope, base: len(f.locals)}
	return f.scope
}

func (f *function) leave() {
	f.closeFrom(f.scope.base)
	f.forget()
}

// forget is leave for a scope whose upvalues are already closed.
func (f *function) forget() {
	base := f.scope.base
	for _, l := range f.locals[base:] {
		l.info.EndPc = f.pc()
	}
	f.locals, f.free, f.scope = f.locals[:base], base, f.scope.outer
}

// activate names the registers that follow the locals.
func (f *function) activate(variables ...*syntax.Variable) {
	for _, v := range variables {
		info := &lua.DbgLocalInfo{Name: v.Name, StartPc: f.pc()}
		f.proto.DbgLocals = append(f.proto.DbgLocals, info)
		f.registers[v] = len(f.locals)
		f.locals = append(f.locals, local{v.Captured, info})
	}
}

func (f *function) capturesFrom(base int) bool {
	return slices.ContainsFunc(f.locals[base:], func(l local) bool { return l.captured })
}

// closeFrom detaches closures from the locals at and above base, if there are any.
func (f *function) closeFrom(base int) {
	if f.capturesFrom(base) {
		f.emit(lua.OP_CLOSE, base, 0, 0)
	}
}

func (f *function) breakLoop() {
	loop := f.scope
	for !loop.isLoop {
		loop = loop.outer
	}
	f.closeFrom(loop.base)
	loop.breaks = append(loop.breaks, f.jump())
}

// declareLabels makes a block's labels known before its first goto. Labels that
// end a closed block are outside the scope of its locals, as in Lua 5.2.
func (f *function) declareLabels(block syntax.Block, closed bool) {
	end := len(block)
	for closed && end > 0 {
		if _, ok := block[end-1].Action.(*syntax.Label); !ok {
			break
		}
		end--
	}
	locals := len(f.locals)
	for i, statement := range block {
		if i == end {
			locals = len(f.locals)
		}
		switch action := statement.Action.(type) {
		case *syntax.Local:
			locals += len(action.Variables)
		case *syntax.Label:
			if f.scope.labels == nil {
				f.scope.labels = map[string]*label{}
			}
			if f.scope.labels[action.Name] != nil {
				f.line = statement.Line
				f.fail("label '%s' already defined", action.Name)
			}
			f.scope.labels[action.Name] = &label{locals: locals, pc: -1}
		}
	}
}

func (f *function) placeLabel(name string) {
	target := f.scope.labels[name]
	target.pc = f.pc()
	f.patchToHere(target.waiting...)
}

// goTo jumps to the label of that name in the innermost block that has one.
func (f *function) goTo(name string) {
	for s, locals := f.scope, len(f.locals); s != nil; s, locals = s.outer, s.base {
		target := s.labels[name]
		if target == nil {
			continue
		}
		if target.locals > locals {
			f.fail("<goto %s> jumps into the scope of a local", name)
		}
		f.closeFrom(target.locals)
		if target.pc >= 0 {
			f.patchJumps(target.pc, f.jump())
		} else {
			target.waiting = append(target.waiting, f.jump())
		}
		return
	}
	f.fail("no visible label '%s' for <goto>", name)
}
