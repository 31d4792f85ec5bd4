package main

import (
	"math/bits"

	"github.com/mmcloughlin/avo/operand"
)

// generalRules translate the x86 instructions on general registers, and the jumps.
var generalRules = map[string]rule{
	"MOVQ": func(t *translator, args []operand.Op) {
		switch to, from := args[0], args[1]; {
		case operand.IsMem(to):
			t.emit("MOVD %s, %s", general(from), t.address(to))
		case operand.IsMem(from):
			t.emit("MOVD %s, %s", t.address(from), general(to))
		default:
			t.emit("MOVD %s, %s", t.integer(from), general(to))
		}
	},
	"LEAQ":    func(t *translator, args []operand.Op) { t.emit("MOVD $%s, %s", t.address(args[1]), general(args[0])) },
	"MOVLQSX": func(t *translator, args []operand.Op) { t.emit("MOVW %s, %s", t.address(args[1]), general(args[0])) },
	"MOVB": func(t *translator, args []operand.Op) {
		t.emit("MOVD $%d, %s", immediate(args[1]), spareRegister)
		t.emit("MOVB %s, %s", spareRegister, t.address(args[0]))
	},

	"ADDQ": arithmetic("ADD"),
	"SUBQ": arithmetic("SUB"),
	"ANDQ": arithmetic("AND"),
	"ORQ":  arithmetic("ORR"),
	"XORQ": arithmetic("EOR"),
	"SHLQ": arithmetic("LSL"),
	"SHRQ": arithmetic("LSR"),
	"INCQ": func(t *translator, args []operand.Op) { arithmetic("ADD")(t, append(args, operand.U8(1))) },
	"NEGQ": func(t *translator, args []operand.Op) {
		t.emit("NEG %s, %[1]s", general(args[0]))
		t.flagsAgree = false
	},
	"IMUL3Q": func(t *translator, args []operand.Op) {
		t.emit("MOVD %s, %s", t.integer(args[2]), spareRegister)
		t.emit("MUL %s, %s, %s", spareRegister, general(args[1]), general(args[0]))
		t.flagsAgree = false
	},

	// Go writes the operands of x86's comparisons in Intel's order, so here they arrive reversed.
	"CMPQ":  func(t *translator, args []operand.Op) { t.setFlags("CMP", t.integer(args[0]), general(args[1])) },
	"TESTQ": func(t *translator, args []operand.Op) { t.setFlags("TST", t.integer(args[0]), general(args[1])) },
	"DECQ":  func(t *translator, args []operand.Op) { t.setFlags("SUBS", "$1", general(args[0])) },
	"CMPB": func(t *translator, args []operand.Op) {
		t.emit("MOVB %s, %s", t.address(args[1]), spareRegister)
		t.setFlags("CMP", t.integer(args[0]), spareRegister)
	},

	"JE":  branch("EQ"),
	"JZ":  branch("EQ"),
	"JNE": branch("NE"),
	"JNZ": branch("NE"),
	"JL":  branch("LT"),
	"JLE": branch("LE"),
	"JG":  branch("GT"),
	"JGE": branch("GE"),
	"JMP": func(t *translator, args []operand.Op) { t.emit("B %s", args[0].Asm()) },
	"RET": func(t *translator, _ []operand.Op) { t.emit("RET") },

	"CMOVQGT": conditionalMove("GT"),
	"CMOVQHI": conditionalMove("HI"),
	"SETNE": func(t *translator, args []operand.Op) {
		require(t.flagsAgree)
		t.emit("CSET NE, %s", spareRegister)
		t.emit("MOVB %s, %s", spareRegister, t.address(args[0]))
	},

	"VZEROUPPER": nothing,
	"SFENCE":     nothing, // No store bypasses the caches.
}

func nothing(*translator, []operand.Op) {}

// integer returns an operand as a constant or a register. One in memory is loaded.
func (t *translator) integer(op operand.Op) string {
	if constant, ok := op.(operand.Constant); ok {
		return constant.Asm()
	}
	if operand.IsMem(op) {
		t.emit("MOVD %s, %s", t.address(op), spareRegister)
		return spareRegister
	}
	return general(op)
}

// arithmetic is for an instruction that sets the flags on x86, and leaves them on arm64.
func arithmetic(opcode string) rule {
	return func(t *translator, args []operand.Op) {
		t.emit("%s %s, %s", opcode, t.integer(args[1]), general(args[0]))
		t.flagsAgree = false
	}
}

func (t *translator) setFlags(opcode, right, left string) {
	t.emit("%s %s, %s", opcode, right, left)
	t.flagsAgree = true
}

func branch(condition string) rule {
	return func(t *translator, args []operand.Op) {
		require(t.flagsAgree)
		t.emit("B%s %s", condition, args[0].Asm())
	}
}

func conditionalMove(condition string) rule {
	return func(t *translator, args []operand.Op) {
		require(t.flagsAgree)
		t.emit("CSEL %s, %s, %s, %[3]s", condition, general(args[1]), general(args[0]))
	}
}

func log2(power int) int { return bits.TrailingZeros(uint(power)) }
