package bytecode

import lua "github.com/yuin/gopher-lua"

// LocalName returns the name of the local that a register holds at pc, or "".
func LocalName(proto *lua.FunctionProto, pc, register int) string {
	for _, local := range proto.DbgLocals {
		if local.StartPc <= pc && pc < local.EndPc {
			if register == 0 {
				return local.Name
			}
			register--
		}
	}
	return ""
}

// Origin tells where the value in an operand at pc came from. The kind is
// local, upvalue, global, field or method, or "" for a value with no name.
// In `a.b.c`, the table that is asked for c is the field "b".
func Origin(proto *lua.FunctionProto, pc, operand int) (kind, name string) {
	if operand >= Constant {
		return "", ""
	}
	if name := LocalName(proto, pc, operand); name != "" {
		return "local", name
	}
	writer := pc - 1
	for writer >= 0 && !Instruction(proto.Code[writer]).Writes(operand) {
		writer--
	}
	if writer < 0 || mayBeSkipped(proto.Code, writer, pc) {
		return "", ""
	}
	switch i := Instruction(proto.Code[writer]); i.Op() {
	case lua.OP_MOVE, lua.OP_MOVEN:
		if i.B() < i.A() {
			return Origin(proto, writer, i.B())
		}
	case lua.OP_GETUPVAL:
		return "upvalue", proto.DbgUpvalues[i.B()]
	case lua.OP_GETGLOBAL:
		return "global", proto.Constants[i.Bx()].String()
	case lua.OP_GETTABLE, lua.OP_GETTABLEKS:
		return "field", keyName(proto, i.C())
	case lua.OP_SELF:
		return "method", keyName(proto, i.C())
	}
	return "", ""
}

// mayBeSkipped reports whether a jump passes over writer on the way to pc, as `and` and `or` do.
func mayBeSkipped(code []uint32, writer, pc int) bool {
	for from, word := range code[:writer] {
		if i := Instruction(word); i.Op() == lua.OP_JMP {
			if to := from + 1 + i.Bx() - MaxJump; writer < to && to <= pc {
				return true
			}
		}
	}
	return false
}

func keyName(proto *lua.FunctionProto, operand int) string {
	if operand >= Constant {
		if name, ok := proto.Constants[operand-Constant].(lua.LString); ok {
			return string(name)
		}
	}
	return "?"
}
