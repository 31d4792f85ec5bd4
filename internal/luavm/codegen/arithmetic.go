package codegen

import (
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/syntax"
)

// zeroFix is code that restores the sign of a zero.
//
// The interpreter turns an arithmetic result of -0 into 0, so that 1 / (-1 * 0) would be inf. Where -0 is
// possible the result is compared with zero, and if it is one, jumps to a fix at the end of the function.
type zeroFix struct {
	operator    byte
	left, right int // the operands
	result      int // a register
	free        int // the first register that the fix may use
	jump        int // the instruction that leads to it
	line        int
}

func (f *function) arithmetic(e *syntax.Binary, dest int) int {
	exponent, _ := syntax.Number(e.Right)
	switch {
	case e.Operator == "%":
		return f.arithmeticCall(f.helpers.Mod, e)
	case e.Operator == "^" && exponent != 2: // the interpreter's square is exact
		return f.arithmeticCall(f.helpers.Pow, e)
	}
	needsFix := f.mayBeNegativeZero(e, nil, lookahead)
	// The fix needs both operands after the result is written. Keeping them
	// off dest saves a move, but costs a register for each link of a chain.
	hasRegistersToSpare := dest < maxRegisters/4
	if needsFix && f.free == dest && hasRegistersToSpare {
		f.reserve(1)
	}
	left, right := f.operand(e.Left), f.operand(e.Right)
	if needsFix && (dest == left || dest == right) {
		dest = f.reserve(1)
	}
	f.line = e.Line
	f.emit(lua.OP_ADD+strings.Index("+-*/%^", e.Operator), dest, left, right) // The opcodes are in this order.
	if needsFix {
		if f.free == dest {
			f.reserve(1)
		}
		f.emit(lua.OP_EQ, 1, dest, f.constantOperand(lua.LNumber(0)))
		f.zeroFixes = append(f.zeroFixes, zeroFix{
			operator: e.Operator[0], left: left, right: right, result: dest, free: f.free, jump: f.jump(), line: e.Line,
		})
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

// lookahead is how many operators deep the compiler looks for what an expression may be.
const lookahead = 4

// mayBeNegativeZero reports false only if e is surely never -0, as `x + 1` and `x * x` are not. It looks
// depth operators deep, and assumes that the variable self is not -0.
func (f *function) mayBeNegativeZero(e syntax.Expr, self *syntax.Variable, depth int) bool {
	switch e := e.(type) {
	case *syntax.Constant:
		x, isNumber := e.Value.(float64)
		return !isNumber || x == 0 && math.Signbit(x)
	case *syntax.Variable:
		return e != self && f.mayHoldNegativeZero(e)
	case *syntax.Unary:
		return e.Operator != "#"
	case *syntax.Binary:
		if depth == 0 {
			return true
		}
		mayBe := func(operand syntax.Expr) bool { return f.mayBeNegativeZero(operand, self, depth-1) }
		right, _ := syntax.Number(e.Right)
		switch e.Operator {
		case "+": // only -0 + -0
			return mayBe(e.Right) && mayBe(e.Left)
		case "-": // only -0 - 0
			return right == 0 && mayBe(e.Left)
		case "*": // A factor below 1 may flip the sign of a zero, or round a tiny number to one.
			isSquare := e.Left == e.Right
			return !isSquare && (right < 1 || mayBe(e.Left))
		case "^":
			return right != 2
		case "%":
			return false
		}
	}
	return true
}

func (f *function) mayHoldNegativeZero(v *syntax.Variable) bool {
	if may, known := f.negativeZeros[v]; known {
		return may
	}
	f.negativeZeros[v] = true // for a cycle through other variables
	may := slices.ContainsFunc(v.Values, func(e syntax.Expr) bool { return f.mayBeNegativeZero(e, v, lookahead) })
	f.negativeZeros[v] = may
	return may
}

// keepZeroFixesInReach, called between statements and fields, emits the fixes of a long function early.
func (f *function) keepZeroFixesInReach() {
	const reach = 10_000
	if len(f.zeroFixes) > 0 && f.pc()-f.zeroFixes[0].jump > reach {
		over := f.jump()
		f.emitZeroFixes()
		f.patchToHere(over)
	}
}

func (f *function) emitZeroFixes() {
	free, line := f.free, f.line
	for _, fix := range f.zeroFixes {
		f.free, f.line = fix.free, fix.line
		f.patchToHere(fix.jump)
		operator := f.constantOperand(lua.LNumber(fix.operator))
		f.move(fix.result, f.callHelper(f.helpers.SignZero, 1, operator, fix.left, fix.right, fix.result))
		f.patchJumps(fix.jump+1, f.jump()) // back to the main path
	}
	f.free, f.line, f.zeroFixes = free, line, f.zeroFixes[:0]
}
