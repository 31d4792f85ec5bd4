// Package bytecode encodes gopher-lua's instructions and finds the names behind their operands.
package bytecode

import lua "github.com/yuin/gopher-lua"

// Ranges of the operands.
const (
	Constant = 1 << 8 // added to a constant's index in B or C, where a register is also allowed
	MaxB     = 1<<9 - 1
	MaxBx    = 1<<18 - 1
	MaxJump  = MaxBx >> 1
	// NoRegister is the A of the entries that list a closure's upvalues, which write nothing.
	NoRegister = 1<<8 - 1
)

// Instruction is an opcode and its operands: A and either B and C, or Bx.
type Instruction uint32

// A call whose first result is tested at once is followed by one of these marks, which do nothing.
const (
	// OnlyTested follows the calls in `if f() then` and `assert(f())`.
	OnlyTested = Instruction(lua.OP_NOP) << 26
	// TestedAndKept follows those in `x = f() or y` and `x = assert(f())`.
	TestedAndKept = OnlyTested | 1
)

// ABC encodes an instruction with three operands.
func ABC(op, a, b, c int) Instruction { return ABx(op, a, c<<9|b) }

// ABx encodes an instruction with one wide operand.
func ABx(op, a, bx int) Instruction { return Instruction(op)<<26 | Instruction(a<<18|bx) }

// Op returns the opcode, one of lua.OP_*.
func (i Instruction) Op() int { return int(i >> 26) }

// A returns the first operand.
func (i Instruction) A() int { return int(i >> 18 & 0xff) }

// B returns the second operand.
func (i Instruction) B() int { return int(i & MaxB) }

// C returns the third operand.
func (i Instruction) C() int { return int(i >> 9 & MaxB) }

// Bx returns the wide operand.
func (i Instruction) Bx() int { return int(i & MaxBx) }

// IsCall reports whether i is a call written in the source or made to a helper.
func (i Instruction) IsCall() bool { return i.Op() == lua.OP_CALL || i.Op() == lua.OP_TAILCALL }

// Writes reports whether i may change a register.
func (i Instruction) Writes(register int) bool {
	switch i.Op() {
	case lua.OP_SETGLOBAL, lua.OP_SETUPVAL, lua.OP_SETTABLE, lua.OP_SETTABLEKS, lua.OP_SETLIST,
		lua.OP_JMP, lua.OP_EQ, lua.OP_LT, lua.OP_LE, lua.OP_TEST, lua.OP_CLOSE, lua.OP_NOP:
		return false
	case lua.OP_CALL, lua.OP_VARARG:
		return register >= i.A()
	case lua.OP_LOADNIL:
		return i.A() <= register && register <= i.B()
	}
	return register == i.A()
}
