package guard

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/machine"
	"github.com/tlua/tlua/internal/luavm/peek"
)

// site is an instruction that a thread is about to run.
type site struct {
	bytecode.Instruction
	thread    *lua.LState
	frame     *peek.Frame
	pc        int
	registers []lua.LValue
}

func (s *site) moveTo(thread *lua.LState, frame *peek.Frame) {
	*s = site{machine.Upcoming(frame), thread, frame, frame.Pc - 1, peek.ValuesOf(thread).Array[frame.LocalBase:]}
	if s.Instruction != s.at(s.pc) { // A shortcut (see package machine) may do the work of the next instruction.
		s.pc++
	}
}

func (s *site) code() []uint32 { return s.frame.Fn.Proto.Code }

func (s *site) at(pc int) bytecode.Instruction { return bytecode.Instruction(s.code()[pc]) }

// dropsResults reports whether the instruction is a call that is a statement.
func (s *site) dropsResults() bool { return s.Op() == lua.OP_CALL && s.C() == 1 }

// operand returns the value of a register or of a constant.
func (s *site) operand(number int) lua.LValue {
	if number >= bytecode.Constant {
		return s.frame.Fn.Proto.Constants[number-bytecode.Constant]
	}
	return s.registers[number]
}

var events = map[int]lua.LString{
	lua.OP_ADD: "__add", lua.OP_SUB: "__sub", lua.OP_MUL: "__mul", lua.OP_DIV: "__div", lua.OP_MOD: "__mod",
	lua.OP_POW: "__pow", lua.OP_EQ: "__eq", lua.OP_LT: "__lt",
}

// step notes what an instruction is about to read and write.
func (r *Recording) step(s *site) {
	fn := s.frame.Fn
	switch op := s.Op(); op {
	case lua.OP_GETUPVAL:
		r.load(s, r.variable(fn, s.B()))
	case lua.OP_SETUPVAL:
		r.write(r.variable(fn, s.B()), &s.code()[s.pc])
	case lua.OP_GETGLOBAL:
		r.index(s, r.read(partOf(fn, environment)), fn.Proto.Constants[s.Bx()])
	case lua.OP_SETGLOBAL:
		r.assign(s, r.read(partOf(fn, environment)), fn.Proto.Constants[s.Bx()])
	case lua.OP_GETTABLE, lua.OP_GETTABLEKS, lua.OP_SELF:
		r.index(s, s.operand(s.B()), s.operand(s.C()))
	case lua.OP_SETTABLE, lua.OP_SETTABLEKS:
		r.assign(s, s.operand(s.A()), s.operand(s.B()))
	case lua.OP_CLOSURE:
		r.handDown(fn)
	case lua.OP_CALL, lua.OP_TAILCALL:
		end := s.A() + s.B()
		if s.B() == 0 { // The arguments go up to the top of the stack, as in f(g()).
			end = s.thread.GetTop()
		}
		r.call(s, s.operand(s.A()), s.registers[s.A()+1:end])
	case lua.OP_TFORLOOP:
		r.call(s, s.operand(s.A()), s.registers[s.A()+1:s.A()+3])
	case lua.OP_ADD, lua.OP_SUB, lua.OP_MUL, lua.OP_DIV, lua.OP_MOD, lua.OP_POW, lua.OP_EQ, lua.OP_LT:
		if left, right := s.operand(s.B()), s.operand(s.C()); isObject(left) || isObject(right) {
			r.operate(events[op], left, right)
		}
	case lua.OP_LE: // Without __le, Lua tries not (b < a).
		r.operate("__le", s.operand(s.B()), s.operand(s.C()))
		r.operate("__lt", s.operand(s.B()), s.operand(s.C()))
	case lua.OP_UNM:
		r.operate("__unm", s.operand(s.B()))
	case lua.OP_LEN: // Only gopher-lua's own compiler emits these two.
		r.measure(s, s.operand(s.B()))
	case lua.OP_CONCAT:
		r.operate("__concat", s.registers[s.B():s.C()+1]...)
	}
}

// variable returns the place behind an upvalue of a function.
func (r *Recording) variable(fn *lua.LFunction, index int) place {
	return partOf(r.read(place{fn, upvalue, lua.LNumber(index)}), contents)
}

// handDown reads the upvalues and the environment of a function that makes a closure, which may share them.
func (r *Recording) handDown(fn *lua.LFunction) {
	if r.isOutside(fn) {
		r.read(partOf(fn, environment))
		for index := range fn.Upvalues {
			r.variable(fn, index)
		}
	}
}

// load is read, unless the instruction at a site, which may be nil, only begins to add to a counter.
func (r *Recording) load(s *site, p place) lua.LValue {
	if s != nil && r.isOutside(p.owner) {
		if store, ok := s.countingStore(p); ok {
			r.tally(p, store)
			r.counters = append(r.counters, p)
			return p.get()
		}
	}
	return r.read(p)
}

// index notes v[key], through any chain of __index.
func (r *Recording) index(s *site, v, key lua.LValue) {
	if s != nil && v.Type() == lua.LTString { // A method such as text:upper() comes from the table string.
		v = s.thread.GetMetaField(v, "__index")
		r.hold(v)
	}
	for range lua.MaxTableGetLoop {
		if v.Type() == lua.LTTable && r.load(s, fieldOf(v, key)) != lua.LNil {
			return
		}
		handler := r.metamethod(v, "__index")
		if handler == lua.LNil {
			return
		}
		if handler.Type() == lua.LTFunction {
			r.call(nil, handler, []lua.LValue{v, key})
			return
		}
		v, s = handler, nil
	}
}

// assign notes that v[key] is set, through any chain of __newindex.
func (r *Recording) assign(s *site, v, key lua.LValue) {
	for range lua.MaxTableGetLoop {
		handler := r.metamethod(v, "__newindex")
		if v.Type() == lua.LTTable && (handler == lua.LNil || r.hasField(v, key)) {
			if isValidKey(key) {
				r.write(fieldOf(v, key), &s.code()[s.pc])
			}
			return
		}
		if handler == lua.LNil {
			return
		}
		if handler.Type() == lua.LTFunction {
			r.call(nil, handler, []lua.LValue{v, key})
			return
		}
		v = handler
	}
}

// hasField reports whether a store goes into a table and not to its __newindex. A counter is known to be there.
func (r *Recording) hasField(t, key lua.LValue) bool {
	p := fieldOf(t, key)
	if w := r.writes[p]; w != nil && w.tally && p.get() != lua.LNil {
		return true
	}
	return r.read(p) != lua.LNil
}

// metamethod reads the handler of a table or userdata for an event.
func (r *Recording) metamethod(v lua.LValue, event lua.LString) lua.LValue {
	switch v.(type) {
	case *lua.LTable:
	case *lua.LUserData:
		if index, ok := r.outside[v]; !ok || r.shapes[index].signature != "" {
			return lua.LNil // Scripts cannot change the methods of such a value.
		}
	default:
		return lua.LNil
	}
	if events, ok := r.read(partOf(v, metatable)).(*lua.LTable); ok {
		return r.read(fieldOf(events, event))
	}
	return lua.LNil
}

// operate notes an operator, which may run a metamethod of any operand.
func (r *Recording) operate(event lua.LString, operands ...lua.LValue) {
	for _, operand := range operands {
		if handler := r.metamethod(operand, event); handler.Type() == lua.LTFunction {
			r.call(nil, handler, nil)
		}
	}
}

// measure notes #v.
func (r *Recording) measure(s *site, v lua.LValue) {
	r.operate("__len", v)
	list, ok := v.(*lua.LTable)
	if !ok || !r.isOutside(list) {
		return
	}
	if store, ok := s.appendingStore(list); ok {
		r.appendTo(list, store)
	} else {
		r.read(partOf(list, length))
	}
}
