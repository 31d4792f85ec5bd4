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
	// IsFalseChoice raises an error if the value, the x of `c and x or y`, is false and the operand, c, has a truth of its own.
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

// kinds is a set of the kinds of value that decide whether a probe is needed.
type kinds uint8

const (
	userdata kinds = 1 << iota
	numberOrBoolean
	anyKind = userdata | numberOrBoolean
)

// mayBe reports false only if e is surely not of a kind. In `for i = 1, n do`, `i % 2` is no userdata,
// though `n % 2` may be one.
func (f *function) mayBe(kind kinds, e syntax.Expr) bool {
	return f.kindsOf(e, nil, lookahead)&kind != 0
}

// kindsOf returns what e may be, looking depth operators deep and leaving out what the variable self may be.
func (f *function) kindsOf(e syntax.Expr, self *syntax.Variable, depth int) kinds {
	if depth < 0 {
		return anyKind
	}
	switch e := e.(type) {
	case *syntax.Constant:
		if e.Value == nil || isString(e) {
			return 0
		}
		return numberOrBoolean
	case *syntax.Function:
		return 0
	case *syntax.Variable:
		if e == self {
			return 0
		}
		return f.kindsOfVariable(e, depth)
	case *syntax.Unary:
		if e.Operator == "-" {
			return numberOrBoolean | f.kindsOf(e.Operand, self, depth-1)
		}
		return numberOrBoolean
	case *syntax.Binary:
		if isBoolean(e) {
			return numberOrBoolean
		}
		return numberOrBoolean | f.kindsOf(e.Left, self, depth-1) | f.kindsOf(e.Right, self, depth-1)
	}
	return anyKind // A table too, since its arithmetic may give anything.
}

func (f *function) kindsOfVariable(v *syntax.Variable, depth int) kinds {
	if known, ok := f.kinds[v]; ok {
		return known
	}
	f.kinds[v] = anyKind     // for a cycle through other variables
	found := numberOrBoolean // The counter of a `for` loop has no Values.
	for _, value := range v.Values {
		found |= f.kindsOf(value, v, depth-1)
	}
	f.kinds[v] = found
	return found
}
