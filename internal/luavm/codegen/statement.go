package codegen

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/syntax"
)

// block compiles statements in a new scope that starts with the given variables.
func (f *function) block(block syntax.Block, variables ...*syntax.Variable) {
	f.enter()
	f.reserve(len(variables))
	f.activate(variables...)
	f.statements(block, true)
	f.leave()
}

// statements compiles a block in the current scope, which ends with it if closed is set.
func (f *function) statements(block syntax.Block, closed bool) {
	f.declareLabels(block, closed)
	for _, statement := range block {
		f.line = statement.Line
		f.action(statement.Action)
		f.free = len(f.locals)
		f.keepZeroFixesInReach()
	}
}

func (f *function) action(action syntax.Action) {
	switch a := action.(type) {
	case *syntax.Call:
		f.call(a, lua.OP_CALL, 0)
	case *syntax.Local:
		if a.Recursive {
			f.activate(a.Variables...)
			f.closure(a.Values[0].(*syntax.Function), f.reserve(1))
		} else {
			f.pushExactly(a.Values, len(a.Variables))
			f.activate(a.Variables...)
		}
	case *syntax.Assign:
		f.assign(a)
	case *syntax.Do:
		f.block(a.Body)
	case *syntax.If:
		f.branch(a)
	case *syntax.While:
		f.while(a)
	case *syntax.Repeat:
		f.repeat(a)
	case *syntax.NumericFor:
		f.numericFor(a)
	case *syntax.GenericFor:
		f.genericFor(a)
	case *syntax.Return:
		f.returnValues(a.Values)
	case *syntax.Break:
		f.breakLoop()
	case *syntax.Goto:
		f.goTo(a.Label)
	case *syntax.Label:
		f.placeLabel(a.Name)
	}
}

// place is the target of an assignment with its table and key, if any, evaluated.
type place struct {
	target     syntax.Expr
	table, key int
}

// assign keeps PUC's order: tables and keys, then values, then stores from the right.
func (f *function) assign(a *syntax.Assign) {
	if len(a.Targets) > maxRegisters {
		f.fail("more than %d variables in one assignment", maxRegisters)
	}
	places := make([]place, len(a.Targets))
	for i, target := range a.Targets {
		places[i].target = target
		if index, ok := target.(*syntax.Index); ok {
			// A local that is stored first must be copied while it has its old value.
			safely := func(e syntax.Expr, evaluate func(syntax.Expr) int) int {
				if slices.Contains(a.Targets[i+1:], e) {
					return f.push(e)
				}
				return evaluate(e)
			}
			places[i].table = safely(index.Table, f.register)
			places[i].key = safely(index.Key, f.operand)
		}
	}
	first, last := f.free, len(places)-1
	if len(a.Values) == len(places) {
		f.pushExactly(a.Values[:last], last)
		f.assignOne(places[last], a.Values[last], a.Line)
		places = places[:last]
	} else {
		f.pushExactly(a.Values, len(places))
	}
	f.line = a.Line
	for i, p := range slices.Backward(places) {
		f.store(p, first+i)
	}
}

// assignOne stores a value without a copy in between.
func (f *function) assignOne(p place, value syntax.Expr, line int) {
	if register, ok := f.localRegister(p.target); ok {
		f.into(value, register)
		return
	}
	evaluate := f.register
	if _, ok := p.target.(*syntax.Index); ok {
		evaluate = f.operand
	}
	source := evaluate(value)
	f.line = line
	f.store(p, source)
}

func (f *function) store(p place, source int) {
	switch target := p.target.(type) {
	case *syntax.Variable:
		if register, ok := f.localRegister(target); ok {
			f.move(register, source)
		} else {
			f.emit(lua.OP_SETUPVAL, source, f.upvalue(target), 0)
		}
	case *syntax.Global:
		f.emitWide(lua.OP_SETGLOBAL, source, f.constant(lua.LString(target.Name)))
	case *syntax.Index:
		f.setTable(p.table, target.Key, p.key, source)
	}
}

// setTable stores source under key, whose value is in keyOperand.
func (f *function) setTable(table int, key syntax.Expr, keyOperand, source int) {
	if isString(key) {
		f.emit(lua.OP_SETTABLEKS, table, keyOperand, source)
		return
	}
	f.offerShortcut()
	f.emit(lua.OP_SETTABLE, table, keyOperand, source)
}

func (f *function) branch(a *syntax.If) {
	var exits []int
	for i, condition := range a.Conditions {
		skips := f.jumpIf(condition, false)
		f.block(a.Bodies[i])
		if i+1 < len(a.Conditions) || len(a.Else) > 0 {
			exits = append(exits, f.jump())
		}
		f.patchToHere(skips...)
	}
	f.block(a.Else)
	f.patchToHere(exits...)
}

func (f *function) returnValues(values []syntax.Expr) {
	first := f.free
	if len(values) == 1 {
		// A chunk makes no tail calls, so that errors and traced ops can still name its line.
		if call, ok := values[0].(*syntax.Call); ok && f.tree.Line > 0 {
			f.call(call, lua.OP_TAILCALL, all)
			f.emit(lua.OP_RETURN, first, 0, 0)
			return
		}
		if register, ok := f.localRegister(values[0]); ok {
			f.emit(lua.OP_RETURN, register, 2, 0)
			return
		}
	}
	f.emit(lua.OP_RETURN, first, f.pushAll(values)+1, 0)
}
