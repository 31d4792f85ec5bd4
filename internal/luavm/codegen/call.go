package codegen

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/syntax"
)

// all is a count of values that is known only at run time. Instructions hold counts plus one.
const all = -1

// pushMultiple leaves want values of a call or `...` in new registers, and returns the first.
func (f *function) pushMultiple(e syntax.Expr, want int) int {
	if call, ok := e.(*syntax.Call); ok {
		return f.call(call, lua.OP_CALL, want)
	}
	first := f.reserve(max(want, 0))
	f.emit(lua.OP_VARARG, first, want+1, 0)
	return first
}

// pushAll evaluates a list into new registers and returns the count of values.
func (f *function) pushAll(list []syntax.Expr) int {
	for i, e := range list {
		if i == len(list)-1 && syntax.IsMultiple(e) {
			f.pushMultiple(e, all)
			return all
		}
		f.push(e)
	}
	return len(list)
}

// pushExactly evaluates a list, cut or padded with nil, into want new registers.
func (f *function) pushExactly(list []syntax.Expr, want int) {
	end := f.free + want
	for i, e := range list {
		if i == len(list)-1 && syntax.IsMultiple(e) {
			f.pushMultiple(e, max(end-f.free, 0))
		} else {
			f.push(e)
		}
	}
	if f.free < end {
		f.emit(lua.OP_LOADNIL, f.reserve(end-f.free), end-1, 0)
	}
	f.free = end
}

func (f *function) call(e *syntax.Call, op, want int) int {
	if calleeName(e) == "assert" && len(e.Args) > 0 {
		mark := bytecode.TestedAndKept
		if want == 0 {
			mark = bytecode.OnlyTested
		}
		f.markTested(e.Args[0], mark)
	}
	base := f.free
	if e.Method == "" {
		f.push(e.Callee)
	} else {
		receiver, key := f.register(e.Callee), f.constantOperand(lua.LString(e.Method))
		f.line, f.free = e.Line, base
		f.emit(lua.OP_SELF, f.reserve(2), receiver, key)
	}
	count := f.pushAll(e.Args)
	if count != all && e.Method != "" {
		count++ // for self
	}
	f.line = e.Line
	f.proto.DbgCalls = append(f.proto.DbgCalls, lua.DbgCall{Name: calleeName(e), Pc: f.pc()})
	f.finishCall(op, base, count, want)
	if mark, ok := f.tested[e]; ok {
		f.add(mark)
	}
	return base
}

// calleeName is what gopher-lua's own argument errors call the function.
func calleeName(e *syntax.Call) string {
	if e.Method != "" {
		return e.Method
	}
	switch callee := e.Callee.(type) {
	case *syntax.Variable:
		return callee.Name
	case *syntax.Global:
		return callee.Name
	case *syntax.Index:
		if key, ok := callee.Key.(*syntax.Constant); ok {
			if name, _ := key.Value.(string); name != "" {
				return name
			}
		}
	}
	return "?"
}

// finishCall calls the function in base and leaves its results from there on.
func (f *function) finishCall(op, base, arguments, want int) int {
	f.free = base
	f.reserve(max(want, 0))
	f.emit(op, base, arguments+1, want+1)
	return base
}

// operatorCall evaluates operands, in order, for a helper with one result.
func (f *function) operatorCall(helper *lua.LFunction, line int, operands ...syntax.Expr) int {
	base := f.pushConstant(helper)
	for _, e := range operands {
		f.push(e)
	}
	f.line = line
	if helper == f.helpers.Length || helper == f.helpers.Mod {
		f.offerShortcut()
	}
	return f.finishCall(lua.OP_CALL, base, len(operands), 1)
}

// callHelper calls a helper on operands that are already evaluated.
func (f *function) callHelper(helper *lua.LFunction, want int, operands ...int) int {
	base := f.pushConstant(helper)
	for _, operand := range operands {
		f.move(f.reserve(1), operand)
	}
	return f.finishCall(lua.OP_CALL, base, len(operands), want)
}
