package machine

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/number"
	"github.com/tlua/tlua/internal/luavm/peek"
	"github.com/tlua/tlua/internal/luavm/tables"
)

// shortcut does the work of an instruction in the interpreter's place. That takes `t[key]` and `t[key] = value`
// through package tables, and spares `#t` and `a % b` the call of their helpers.
//
// The interpreter cannot be given an instruction of ours, and a call would double the cost of a loop over
// a list. But a comparison asks its operands for their Type, and that runs Go. So the compiler writes
//
//	EQ        shortcut, nil    if they differ, skip the next instruction
//	GETTABLE  dest, t, key     (or SETTABLE, or the CALL of a helper)
//
// and Type does the work of the second instruction. Where that would call a metamethod or raise an
// error, Type answers nil, and so leaves it to the interpreter.
type shortcut struct{ machine *Machine }

func (*shortcut) String() string { return "(shortcut)" }

func (s *shortcut) Type() lua.LValueType {
	const done, leftToInterpreter = lua.LTUserData, lua.LTNil
	L := s.machine.Main.G.CurrentThread
	frame, stack := peek.Top(L), peek.ValuesOf(L)
	proto, registers := frame.Fn.Proto, stack.Array[frame.LocalBase:]
	i := bytecode.Instruction(proto.Code[frame.Pc])

	var result lua.LValue
	switch i.Op() {
	case lua.OP_SETTABLE:
		key, value := operandValue(proto, registers, i.B()), operandValue(proto, registers, i.C())
		if s.machine.store(L, registers[i.A()], key, value) {
			return done
		}
	case lua.OP_GETTABLE:
		result = lookUpField(L, registers[i.B()], operandValue(proto, registers, i.C()))
	case lua.OP_CALL:
		result = s.helperResult(registers[i.A():])
	}
	if result == nil {
		return leftToInterpreter
	}
	registers[i.A()] = result
	stack.Top = max(stack.Top, frame.LocalBase+i.A()+1)
	return done
}

// helperResult returns what the helper in call[0] gives for the operands after it, or nil if it must be called.
func (s *shortcut) helperResult(call []lua.LValue) lua.LValue {
	switch helpers := s.machine.helpers; call[0].(*lua.LFunction) {
	case helpers.Length:
		if t, ok := call[1].(*lua.LTable); ok {
			return lua.LNumber(tables.Length(t))
		}
	case helpers.Mod:
		a, leftIsNumber := call[1].(lua.LNumber)
		b, rightIsNumber := call[2].(lua.LNumber)
		if leftIsNumber && rightIsNumber {
			return lua.LNumber(number.Apply('%', float64(a), float64(b)))
		}
	}
	return nil
}

// operandValue returns the register or the constant that an operand names.
func operandValue(proto *lua.FunctionProto, registers []lua.LValue, operand int) lua.LValue {
	if operand >= bytecode.Constant {
		return proto.Constants[operand-bytecode.Constant]
	}
	return registers[operand]
}

// Upcoming returns the instruction that a Lua frame has just fetched or, if that is the comparison
// with a shortcut, the one that it stands for.
func Upcoming(frame *peek.Frame) bytecode.Instruction {
	i := running(frame)
	if i.Op() == lua.OP_EQ {
		// Any other comparison is followed by a jump.
		if next := bytecode.Instruction(frame.Fn.Proto.Code[frame.Pc]); next.Op() != lua.OP_JMP {
			return next
		}
	}
	return i
}
