package codegen

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/syntax"
)

// Probe is a question that the code puts to a userdata, such as a tensor, by comparing it with a constant
// made by [Helpers].NewProbe. They are equal if the answer is yes.
type Probe struct {
	Question Question
	Operand  int // The register or constant of another value that the question is about.
}

// Question is what a Probe asks.
type Question int

const (
	// IsFalse asks whether the value counts as false.
	IsFalse Question = iota
	// IsFalseChoice is about the x of `c and x or y`, and its operand is c. If x counts as false and c, a
	// userdata too, as true, it raises an error. Otherwise the answer is no.
	IsFalseChoice
	// Equals asks whether the value equals the operand, a number or a boolean.
	Equals
)

// probe emits the jump taken when the value in an operand gives this answer. Most values answer no.
func (f *function) probe(operand int, probe Probe, answer bool) int {
	if f.probes[probe] == nil {
		f.probes[probe] = f.helpers.NewProbe(probe)
	}
	free := f.free
	f.emit(lua.OP_EQ, bit(answer), operand, f.constantOperand(f.probes[probe]))
	f.free = free
	return f.jump()
}

// markTested notes that the value of e is about to be tested. If a call gives that value, the mark follows it.
func (f *function) markTested(e syntax.Expr, mark bytecode.Instruction) {
	switch e := e.(type) {
	case *syntax.Call:
		f.tested[e] = mark
	case *syntax.Single:
		f.markTested(e.Inner, mark)
	case *syntax.Binary:
		if e.Operator == "and" || e.Operator == "or" { // These mark their left sides themselves.
			f.markTested(e.Right, mark)
		}
	}
}
