package codegen

import (
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/syntax"
)

// The interpreter turns an arithmetic result of -0 into 0. Where -0 is possible
// the result is compared with zero, and a zeroFix, kept out of the way of the
// main path, restores the sign.
type zeroFix struct {
	operator           byte
	a, b, result, free int
	jump, line         int
}

func (f *function) arithmetic(e *syntax.Binary, dest int) int {
	exponent, _ := syntax.Number(e.Right)
	switch {
	case e.Operator == "%":
		return f.arithmeticCall(f.helpers.Mod, e)
	case e.Operator == "^" && exponent != 2: // the interpreter's square is exact
		return f.arithmeticCall(f.helpers.Pow, e)
	}
	checked := !f.isSignless(e, nil, lookahead)
	// The fix needs both operands after the result is written. Keeping them
	// off dest saves a move, but costs a register for each link of a chain.
	if checked && f.free == dest && dest < maxRegisters/4 {
		f.reserve(1)
	}
	a, b := f.operand(e.Left), f.operand(e.Right)
	if checked && (dest == a || dest == b) {
		dest = f.reserve(1)
	}
	f.line = e.Line
	f.emit(lua.OP_ADD+strings.Index("+-*/%^", e.Operator), dest, a, b)
	if checked {
		if f.free == dest {
			f.reserve(1)
		}
		f.emit(lua.OP_EQ, 1, dest, f.constantOperand(lua.LNumber(0)))
		f.zeroFixes = append(f.zeroFixes, zeroFix{e.Operator[0], a, b, dest, f.free, f.jump(), e.Line})
	}
	return dest
}

// arithmeticCall reads a local on the left only after the right side has run, as an instruction would.
func (f *function) arithmeticCall(helper *lua.LFunction, e *syntax.Binary) int {
	local, isLocal := f.localRegister(e.Left)
	if !isLocal {
		return f.operatorCall(helper, e.Line, e.Left, e.Right)
	}
	base := f.pushConstant(helper)
	left := f.reserve(1)
	f.push(e.Right)
	f.line = e.Line
	f.move(left, local)
	if helper == f.helpers.Mod {
		f.offerShortcut()
	}
	return f.finishCall(lua.OP_CALL, base, 2, 1)
}

const lookahead = 4

// isSignless reports whether e is surely never -0, looking depth operators
// deep and assuming that the variable self is not.
func (f *function) isSignless(e syntax.Expr, self *syntax.Variable, depth int) bool {
	switch e := e.(type) {
	case *syntax.Constant:
		x, ok := e.Value.(float64)
		return ok && (x != 0 || !math.Signbit(x))
	case *syntax.Variable:
		return e == self || f.isSignlessVariable(e)
	case *syntax.Unary:
		return e.Operator == "#"
	case *syntax.Binary:
		if depth == 0 {
			return false
		}
		right, _ := syntax.Number(e.Right)
		switch e.Operator {
		case "+": // only -0 + -0
			return f.isSignless(e.Right, self, depth-1) || f.isSignless(e.Left, self, depth-1)
		case "-": // only -0 - 0
			return right != 0 || f.isSignless(e.Left, self, depth-1)
		case "*":
			return e.Left == e.Right || right >= 1 && f.isSignless(e.Left, self, depth-1)
		case "^":
			return right == 2
		case "%":
			return true
		}
	}
	return false
}

func (f *function) isSignlessVariable(v *syntax.Variable) bool {
	signless, known := f.signless[v]
	if !known {
		f.signless[v] = false // for a cycle through other variables
		signless = !slices.ContainsFunc(v.Values, func(e syntax.Expr) bool { return !f.isSignless(e, v, lookahead) })
		f.signless[v] = signless
	}
	return signless
}

// keepZeroFixesInReach, called between statements and fields, emits the fixes of a long function early.
func (f *function) keepZeroFixesInReach() {
	const reach = 10_000
	if len(f.zeroFixes) > 0 && f.pc()-f.zeroFixes[0].jump > reach {
		over := f.jump()
		f.emitZeroFixes()
		f.land(over)
	}
}

func (f *function) emitZeroFixes() {
	free, line := f.free, f.line
	for _, fix := range f.zeroFixes {
		f.free, f.line = fix.free, fix.line
		f.land(fix.jump)
		operator := f.constantOperand(lua.LNumber(fix.operator))
		f.move(fix.result, f.callHelper(f.helpers.SignZero, 1, operator, fix.a, fix.b, fix.result))
		f.aim(fix.jump+1, f.jump())
	}
	f.free, f.line, f.zeroFixes = free, line, f.zeroFixes[:0]
}
