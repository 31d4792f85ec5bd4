package codegen

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/syntax"
)

func luaValue(c *syntax.Constant) lua.LValue {
	switch value := c.Value.(type) {
	case bool:
		return lua.LBool(value)
	case float64:
		return lua.LNumber(value)
	case string:
		return lua.LString(value)
	}
	return lua.LNil
}

func isString(e syntax.Expr) bool {
	if constant, ok := e.(*syntax.Constant); ok {
		_, ok = constant.Value.(string)
		return ok
	}
	return false
}

func (f *function) localRegister(e syntax.Expr) (int, bool) {
	if v, ok := e.(*syntax.Variable); ok && v.Owner == f.tree {
		return f.registers[v], true
	}
	return 0, false
}

// push evaluates e into a new register.
func (f *function) push(e syntax.Expr) int {
	dest := f.reserve(1)
	f.into(e, dest)
	return dest
}

func (f *function) pushConstant(value lua.LValue) int {
	dest := f.reserve(1)
	f.emitWide(lua.OP_LOADK, dest, f.constant(value))
	return dest
}

// register is push, except that a local stays where it is.
func (f *function) register(e syntax.Expr) int {
	if register, ok := f.localRegister(e); ok {
		return register
	}
	return f.push(e)
}

// operand is register, except that a constant stays a constant if its index fits.
func (f *function) operand(e syntax.Expr) int {
	if constant, ok := e.(*syntax.Constant); ok {
		return f.constantOperand(luaValue(constant))
	}
	return f.register(e)
}

func (f *function) constantOperand(value lua.LValue) int {
	if index := f.constant(value); index < bytecode.Constant {
		return bytecode.Constant + index
	}
	return f.pushConstant(value)
}

func (f *function) move(dest, operand int) {
	if operand >= bytecode.Constant {
		f.emitWide(lua.OP_LOADK, dest, operand-bytecode.Constant)
	} else if operand != dest {
		f.emit(lua.OP_MOVE, dest, operand, 0)
	}
}

func (f *function) variable(v *syntax.Variable, dest int) {
	if register, ok := f.localRegister(v); ok {
		f.move(dest, register)
	} else {
		f.emit(lua.OP_GETUPVAL, dest, f.upvalue(v), 0)
	}
}

// descend counts one more level of an expression, which the caller takes off again.
func (f *function) descend() {
	f.depth++
	if f.depth > maxDepth {
		f.fail("expression has more than %d operators in a chain", maxDepth)
	}
}

// into evaluates e into dest, which is either a local or the last register
// reserved. A local is written only once the rest of e has been evaluated.
func (f *function) into(e syntax.Expr, dest int) {
	f.descend()
	free := f.free
	if dest >= len(f.locals) {
		f.free = dest // so that a chain such as a.b.c.d needs one register
	}
	f.move(dest, f.evaluate(e, dest))
	f.free = free
	f.depth--
}

// evaluate returns the register that holds e: dest where it can be used, or else a free one.
func (f *function) evaluate(e syntax.Expr, dest int) int {
	switch e := e.(type) {
	case *syntax.Constant:
		f.emitWide(lua.OP_LOADK, dest, f.constant(luaValue(e)))
	case *syntax.Variable:
		f.variable(e, dest)
	case *syntax.Global:
		f.line = e.Line
		f.emitWide(lua.OP_GETGLOBAL, dest, f.constant(lua.LString(e.Name)))
	case *syntax.Index:
		table, key := f.register(e.Table), f.operand(e.Key)
		f.line = e.Line
		if isString(e.Key) {
			f.emit(lua.OP_GETTABLEKS, dest, table, key)
		} else {
			f.offerShortcut()
			f.emit(lua.OP_GETTABLE, dest, table, key)
		}
	case *syntax.Function:
		f.closure(e, dest)
	case *syntax.Single:
		return f.pushMultiple(e.Inner, 1)
	case *syntax.Call, *syntax.Vararg:
		return f.pushMultiple(e, 1)
	case *syntax.Table:
		return f.table(e)
	case *syntax.Unary:
		return f.unary(e, dest)
	case *syntax.Binary:
		return f.binary(e, dest)
	}
	return dest
}

func (f *function) unary(e *syntax.Unary, dest int) int {
	switch e.Operator {
	case "#":
		return f.operatorCall(f.helpers.Length, e.Line, e.Operand)
	case "not":
		return f.boolean(e, dest)
	}
	operand := f.register(e.Operand)
	f.line = e.Line
	f.emit(lua.OP_UNM, dest, operand, 0)
	return dest
}

func (f *function) binary(e *syntax.Binary, dest int) int {
	switch {
	case e.IsArithmetic():
		return f.arithmetic(e, dest)
	case e.Operator == "..":
		// a .. (b .. c) is one call, so that it builds no string in between.
		operands := []syntax.Expr{e.Left, e.Right}
		for next := as(e.Right, ".."); next != nil; next = as(next.Right, "..") {
			operands = append(operands[:len(operands)-1], next.Left, next.Right)
		}
		return f.operatorCall(f.helpers.Concat, e.Line, operands...)
	case e.Operator == "and":
		return f.conjunction(e)
	case e.Operator == "or":
		return f.disjunction(e)
	}
	return f.boolean(e, dest)
}

// as returns e if it is a use of the binary operator, or else nil.
func as(e syntax.Expr, operator string) *syntax.Binary {
	if binary, ok := e.(*syntax.Binary); ok && binary.Operator == operator {
		return binary
	}
	return nil
}
