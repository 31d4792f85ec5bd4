package machine

import (
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/peek"
)

// reword turns an error raised by the interpreter into PUC's, which names the
// variable at fault. Any other message is returned as it is.
//
//	attempt to index a non-table object(nil) with key 'x'  ->  attempt to index local 't' (a nil value)
func reword(L *lua.LState, top *peek.Frame, message string) string {
	position := innermostPosition(L)
	text, ok := strings.CutPrefix(message, position)
	if !ok {
		return message
	}
	switch {
	case text == "registry overflow":
		text = stackOverflow
	case !top.Fn.IsG && top.Pc > 0:
		text = rewordInstruction(L, top, text)
	}
	return position + text
}

const notCallable = "attempt to call a non-function object"

func rewordInstruction(L *lua.LState, frame *peek.Frame, text string) string {
	i := running(frame)
	value := func(operand int) lua.LValue { return runningOperand(L, frame, operand) }
	blame := func(verb string, operand int) string {
		return typeError(verb, value(operand).Type().String(), frame, operand)
	}
	if rest, ok := strings.CutPrefix(text, "attempt to index a non-table object("); ok {
		typeName, _, _ := strings.Cut(rest, ")")
		table := i.B()
		if i.Op() == lua.OP_SETTABLE || i.Op() == lua.OP_SETTABLEKS {
			table = i.A()
		}
		isGlobal := i.Op() == lua.OP_GETGLOBAL || i.Op() == lua.OP_SETGLOBAL
		if isGlobal || value(table).Type().String() != typeName {
			table = unnamed // The fault is further along a chain of __index.
		}
		return typeError("index", typeName, frame, table)
	}
	if bound, ok := strings.CutPrefix(text, "for statement "); ok {
		return "'for' " + strings.Replace(bound, "init", "initial value", 1)
	}
	if operation, ok := strings.CutPrefix(text, "too many recursions in "); ok {
		return "loop in " + operation
	}
	switch op := i.Op(); {
	case text == notCallable && i.IsCall():
		return blame("call", i.A())
	case text == notCallable && op == lua.OP_TFORLOOP:
		return typeError("call", value(i.A()).Type().String(), frame, unnamed)
	case text == "__unm undefined" && op == lua.OP_UNM:
		return blame(arithmeticVerb, i.B())
	case strings.HasPrefix(text, "cannot perform") && lua.OP_ADD <= op && op <= lua.OP_POW:
		if _, ok := AsNumber(value(i.B())); ok {
			return blame(arithmeticVerb, i.C())
		}
		return blame(arithmeticVerb, i.B())
	case strings.HasPrefix(text, "attempt to compare") && (op == lua.OP_LT || op == lua.OP_LE):
		return compareError(L, value(i.B()), value(i.C()))
	}
	return text
}

const (
	arithmeticVerb = "perform arithmetic on"
	unnamed        = bytecode.Constant // an operand that has no name
)

// typeError says that an operand of the instruction running in frame has the wrong type.
func typeError(verb, typeName string, frame *peek.Frame, operand int) string {
	if operand != unnamed {
		if kind, name := bytecode.Origin(frame.Fn.Proto, frame.Pc-1, operand); kind != "" {
			return fmt.Sprintf("attempt to %s %s '%s' (a %s value)", verb, kind, name, typeName)
		}
	}
	return fmt.Sprintf("attempt to %s a %s value", verb, typeName)
}

// compareError gives the __unordered of a userdata if it has one, since Lua calls no __lt for
// operands of different types.
func compareError(L *lua.LState, a, b lua.LValue) string {
	for _, v := range []lua.LValue{a, b} {
		if advice := L.GetMetaField(v, "__unordered"); v.Type() == lua.LTUserData && advice != lua.LNil {
			return advice.String()
		}
	}
	if a.Type() == b.Type() {
		return fmt.Sprintf("attempt to compare two %s values", a.Type())
	}
	return fmt.Sprintf("attempt to compare %s with %s", a.Type(), b.Type())
}

// raiseOperandError blames the n-th argument of a helper, which stands in for an instruction.
func raiseOperandError(L *lua.LState, verb string, n int) {
	caller, operand := peek.Top(L).Parent, unnamed
	if caller != nil && !caller.Fn.IsG {
		switch i := running(caller); {
		case i.IsCall():
			operand = i.A() + n
		case n == 1:
			operand = i.B()
		default:
			operand = i.C()
		}
	}
	Errorf(L, "%s", typeError(verb, L.Get(n).Type().String(), caller, operand))
}
