package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Avo knows only x86. So a NEON kernel is first built as x86 code on 128-bit vectors, which are NEON's size, and its
// registers are allocated. Then each instruction is translated to arm64 ones that have the same effect:
//
//	VANDNPS X1, X2, X3        BIC V3, V1, V2
//	VMOVUPS 16(AX)(CX*4), X0  ADD R1<<2, R0, R16; FMOVQ 16(R16), F0
//
// This file has the operands. The instructions are in neon_general.go, neon_memory.go and neon_vector.go.

// An x86 register keeps its number. These are left for the translation's own use.
const (
	addressRegister = "R16"
	spareRegister   = "R17"
	poolRegister    = "R19" // points at the constants

	temporary  vector = 30
	temporary2 vector = 31
)

// A vector is the number of a NEON register.
type vector uint32

// A rule translates one instruction. It gets the operands in Intel's order, the destination first.
type rule func(t *translator, args []operand.Op)

// A translator collects the arm64 code of one function.
type translator struct {
	code []ir.Node
	// flagsAgree says that arm64's condition flags tell what x86's would.
	flagsAgree bool
	usesPool   bool
}

// untranslatable is the panic of a rule that has no form for its operands.
type untranslatable struct{}

func require(condition bool) {
	if !condition {
		panic(untranslatable{})
	}
}

// translateToNEON replaces the code of a function whose registers are allocated.
func translateToNEON(f *ir.Function) error {
	t := &translator{}
	for _, node := range f.Nodes {
		instruction, isInstruction := node.(*ir.Instruction)
		if !isInstruction {
			t.code = append(t.code, node)
			t.flagsAgree = false // A label can be reached from elsewhere.
			continue
		}
		if err := t.translate(instruction); err != nil {
			return err
		}
	}
	if t.usesPool {
		t.code = slices.Insert(t.code, 0, line("MOVD $constants<>(SB), "+poolRegister))
	}
	f.Nodes, f.ISA, f.LocalSize = t.code, nil, 0
	return nil
}

func (t *translator) translate(instruction *ir.Instruction) (err error) {
	defer func() {
		switch failure := recover(); failure {
		case nil:
		case untranslatable{}:
			err = fmt.Errorf("%s has no NEON form", instruction.Opcode)
		default:
			panic(failure)
		}
	}()
	args := slices.Clone(instruction.Operands)
	slices.Reverse(args)
	ruleFor(instruction.OpcodeWithSuffixes())(t, args)
	return nil
}

func ruleFor(opcode string) rule {
	for _, rules := range []map[string]rule{generalRules, memoryRules, floatRules, integerRules} {
		if r, ok := rules[opcode]; ok {
			return r
		}
	}
	panic(untranslatable{})
}

// line is text that avo's printer writes as it is.
func line(text string) ir.Node { return &ir.Instruction{Opcode: text} }

func (t *translator) emit(format string, args ...any) {
	t.code = append(t.code, line(fmt.Sprintf(format, args...)))
}

// registerNumber returns the number of a register, which must be of a kind and a size in bytes.
func registerNumber(op operand.Op, kind reg.Kind, size uint) int {
	r, isRegister := op.(reg.Physical)
	require(isRegister && r.Kind() == kind && r.Size() == size)
	return int(r.PhysicalIndex())
}

func general(op operand.Op) string {
	require(op != reg.RSP) // The translated function has no frame.
	return fmt.Sprint("R", registerNumber(op, reg.KindGP, 8))
}

func vectorOf(op operand.Op) vector { return vector(registerNumber(op, reg.KindVector, 16)) }

func immediate(op operand.Op) int {
	n, isByte := op.(operand.U8)
	require(isByte)
	return int(n)
}

// address returns a place in memory as arm64 names it, which is a register and an offset, or an argument.
func (t *translator) address(op operand.Op) string {
	m, isMemory := op.(operand.Mem)
	require(isMemory)
	switch {
	case m.Base == reg.FramePointer:
		return m.Asm()
	case m.Base == reg.StaticBase:
		require(m.Index == nil)
		t.usesPool = true
		return fmt.Sprintf("%d(%s)", m.Disp, poolRegister)
	case m.Index == nil:
		return fmt.Sprintf("%d(%s)", m.Disp, general(m.Base))
	}
	t.emit("ADD %s<<%d, %s, %s", general(m.Index), log2(int(m.Scale)), general(m.Base), addressRegister)
	return fmt.Sprintf("%d(%s)", m.Disp, addressRegister)
}

// pointer is address for an instruction that takes no offset. It returns a register.
func (t *translator) pointer(op operand.Op) string {
	address := t.address(op)
	if register, hasNoOffset := strings.CutPrefix(address, "0("); hasNoOffset {
		return strings.TrimSuffix(register, ")")
	}
	t.emit("MOVD $%s, %s", address, addressRegister)
	return addressRegister
}
