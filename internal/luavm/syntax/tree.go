// Package syntax parses Lua 5.1, plus goto, into a tree whose names are
// resolved and whose constant arithmetic is folded.
package syntax

import "fmt"

// Error is a fault in a chunk's text.
type Error struct {
	Line       int
	Message    string
	Incomplete bool  // more text could make the chunk valid
	Cause      error // nil, or the kind of limit that the chunk passes
}

func (e *Error) Error() string { return fmt.Sprintf("%d: %s", e.Line, e.Message) }

func (e *Error) Unwrap() error { return e.Cause }

// Catch, when deferred, turns a panic with an *Error into an error result.
func Catch(err *error) {
	switch caught := recover().(type) {
	case nil:
	case *Error:
		*err = caught
	default:
		panic(caught)
	}
}

// Expr is an expression: a pointer to one of the types from Constant to Function.
type Expr interface{ expr() }

type isExpr struct{}

func (isExpr) expr() {}

type (
	// Constant is a literal: nil, a bool, a float64 or a string.
	Constant struct {
		isExpr
		Value any
	}
	// Variable is a local. Every use of it is the same pointer.
	Variable struct {
		isExpr
		Name     string
		Owner    *Function
		Captured bool   // an inner function uses it
		Values   []Expr // all that is ever assigned to it, with nil for the unknown
	}
	// Global is a name that no local declares.
	Global struct {
		isExpr
		Name string
		Line int
	}
	// Index is Table[Key].
	Index struct {
		isExpr
		Table, Key Expr
		Line       int
	}
	// Vararg is `...`.
	Vararg struct{ isExpr }
	// Single is a call or `...` in parentheses.
	Single struct {
		isExpr
		Inner Expr
	}
	// Call is Callee(Args), or Callee:Method(Args) when Method is set.
	Call struct {
		isExpr
		Callee Expr
		Method string
		Args   []Expr
		Line   int
	}
	// Unary is `not`, `-` or `#` of Operand.
	Unary struct {
		isExpr
		Operator string
		Operand  Expr
		Line     int
	}
	// Binary is Left Operator Right.
	Binary struct {
		isExpr
		Operator    string
		Left, Right Expr
		Line        int
	}
	// Table is a table constructor.
	Table struct {
		isExpr
		Fields []Field
	}
	// Function is a function body, or a whole chunk.
	Function struct {
		isExpr
		Params         []*Variable
		IsVararg       bool
		Arg            *Variable // Lua 5.0's table of extra arguments; nil in a chunk
		UsesVararg     bool      // `...` appears, which leaves Arg nil
		Body           Block
		Line, LastLine int
	}
)

// Field is one entry of a constructor. Key is nil for a positional one.
type Field struct {
	Key, Value Expr
	Line       int
}

// Block is a list of statements with a scope of its own.
type Block []Statement

// Statement places an Action on the line where it starts.
type Statement struct {
	Action Action
	Line   int
}

// Action is a *Call or a pointer to one of the types from Local to Label.
type Action interface{ action() }

type isAction struct{}

func (isAction) action() {}
func (*Call) action()    {}

type (
	// Local declares variables. In `local function`, Recursive is set.
	Local struct {
		isAction
		Variables []*Variable
		Values    []Expr
		Recursive bool
	}
	// Assign stores Values in Targets, each a *Variable, *Global or *Index.
	Assign struct {
		isAction
		Targets, Values []Expr
		Line            int
	}
	// Do is `do Body end`.
	Do struct {
		isAction
		Body Block
	}
	// If runs the body of the first true condition, or Else.
	If struct {
		isAction
		Conditions []Expr
		Bodies     []Block
		Else       Block
	}
	// While is `while Condition do Body end`.
	While struct {
		isAction
		Condition Expr
		Body      Block
	}
	// Repeat is `repeat Body until Condition`.
	Repeat struct {
		isAction
		Body      Block
		Condition Expr
	}
	// NumericFor counts. Bounds are the start, the limit and the step.
	NumericFor struct {
		isAction
		Variable *Variable
		Bounds   []Expr
		Body     Block
	}
	// GenericFor is `for Variables in Values do Body end`.
	GenericFor struct {
		isAction
		Variables []*Variable
		Values    []Expr
		Body      Block
	}
	// Return is `return Values`.
	Return struct {
		isAction
		Values []Expr
	}
	// Break is `break`.
	Break struct{ isAction }
	// Goto is `goto Label`.
	Goto struct {
		isAction
		Label string
	}
	// Label is `::Name::`.
	Label struct {
		isAction
		Name string
	}
)

// Number returns the value of e if it is a numeric constant.
func Number(e Expr) (float64, bool) {
	constant, ok := e.(*Constant)
	if !ok {
		return 0, false
	}
	x, ok := constant.Value.(float64)
	return x, ok
}
