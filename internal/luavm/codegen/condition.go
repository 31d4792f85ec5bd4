package codegen

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/syntax"
)

// jumpIf emits the jumps taken when e has the given truth. Otherwise control falls through.
func (f *function) jumpIf(e syntax.Expr, truth bool) []int {
	f.descend()
	defer func(free int) { f.free, f.depth = free, f.depth-1 }(f.free)
	switch e := e.(type) {
	case *syntax.Constant:
		if lua.LVAsBool(luaValue(e)) == truth {
			return []int{f.jump()}
		}
		return nil
	case *syntax.Unary:
		if e.Operator == "not" {
			return f.jumpIf(e.Operand, !truth)
		}
	case *syntax.Binary:
		switch e.Operator {
		case "and", "or":
			decisive := e.Operator == "or"
			early := f.jumpIf(e.Left, decisive)
			late := f.jumpIf(e.Right, truth)
			if decisive == truth {
				return append(early, late...)
			}
			f.land(early...)
			return late
		case "==", "~=", "<", "<=", ">", ">=":
			return []int{f.compare(e, truth)}
		}
	}
	return []int{f.test(f.register(e), truth)}
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (f *function) test(register int, truth bool) int {
	f.emit(lua.OP_TEST, register, 0, bit(truth))
	return f.jump()
}

func (f *function) compare(e *syntax.Binary, truth bool) int {
	a, b := f.operand(e.Left), f.operand(e.Right)
	if e.Operator[0] == '>' {
		a, b = b, a
	}
	op := lua.OP_EQ
	switch e.Operator {
	case "~=":
		truth = !truth
	case "<", ">":
		op = lua.OP_LT
	case "<=", ">=":
		op = lua.OP_LE
	}
	f.line = e.Line
	f.emit(op, bit(truth), a, b)
	return f.jump()
}

// shortCircuit evaluates `and` or `or` into a new register.
func (f *function) shortCircuit(e *syntax.Binary) int {
	left := e.Left
	var straightToRight []int
	if guard := as(left, "and"); guard != nil && e.Operator == "or" {
		// In `c and x or y`, the value of c is never the result.
		straightToRight, left = f.jumpIf(guard.Left, false), guard.Right
	}
	result := f.push(left)
	done := f.test(result, e.Operator == "or")
	f.land(straightToRight...)
	f.into(e.Right, result)
	f.land(done)
	return result
}
