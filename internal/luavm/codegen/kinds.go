package codegen

import (
	"github.com/tlua/tlua/internal/luavm/syntax"
)

// kinds is a set of the kinds of value that decide whether a [Probe] is needed, which only a userdata can answer.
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

// kindsOf returns what e may be, looking depth operators deep. It leaves out the variable self, whose own kinds are
// being worked out, so that `i = i + 1` adds nothing to them but a number.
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
