// Package mlir parses the text of a StableHLO module into a tree. Each op comes out as its generic
// form would give it, whichever form the text uses, so what reads the tree knows one spelling.
package mlir

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

const (
	// MaxBytes bounds the text of a module.
	MaxBytes = 1 << 30
	// maxNesting bounds regions, attributes, types and locations inside each other.
	maxNesting = 200
)

// Module is a parsed text.
type Module struct {
	// Funcs are in the order of the text.
	Funcs []*Func
	// Declarations are the ops that are in no function: the module itself, and its meshes.
	Declarations []*Op
	// Shardings lists every sharding in the text, each with its mesh resolved.
	Shardings []*Sharding

	name, text string
}

// Func is a function with a body.
type Func struct {
	*Op
	Name   string
	Public bool
	Body   *Region
	// ParamAttrs and ResultAttrs have an entry for each parameter and each result of Body.
	ParamAttrs, ResultAttrs []Dict
}

// Op is one operation.
type Op struct {
	Name              string
	Operands, Results []*Value
	Attrs             Dict
	Regions           []*Region
	// At is its offset in the text, and Line the line there.
	At, Line int
	Location Location
}

// Region is a list of ops. Return is the one that ends it.
type Region struct {
	Params []*Value
	Ops    []*Op
	Return *Op
}

// Captured returns the values that a region uses and does not define, each once.
func (r *Region) Captured() (captured []*Value) {
	seen := map[*Value]bool{}
	define := func(values []*Value) {
		for _, v := range values {
			seen[v] = true
		}
	}
	var visit func(region *Region)
	visit = func(region *Region) {
		define(region.Params)
		for _, o := range append(slices.Clip(region.Ops), cmp.Or(region.Return, &Op{})) {
			for _, v := range o.Operands {
				if !seen[v] {
					seen[v] = true
					captured = append(captured, v)
				}
			}
			for _, inner := range o.Regions {
				visit(inner)
			}
			define(o.Results)
		}
	}
	visit(r)
	return captured
}

// Value is a parameter of a region or a result of an op.
type Value struct {
	Type *Type
	// Location is nil unless the value is a parameter that has one, whose Name is then the parameter's.
	Location *Location
}

// Type is a tensor, a tuple or a token. A future is the tuple of what it will hold.
type Type struct {
	// Tensors holds the one of a tensor, all those inside a tuple, and none for a token.
	Tensors []tensor.Type
	// Elements is nil except for a tuple.
	Elements []*Type

	text string
}

func (t *Type) String() string { return t.text }

// Leaves returns the tensors, tokens and empty tuples that a type is made of, each of which may have a sharding.
func (t *Type) Leaves() []*Type {
	if len(t.Elements) == 0 {
		return []*Type{t}
	}
	return slices.Concat(list.Map(t.Elements, (*Type).Leaves)...)
}

// Error is a fault at a place in the text.
type Error struct {
	Name         string
	Line, Column int
	Err          error
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d:%d: %v", e.Name, e.Line, e.Column, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Name returns what errors call the text.
func (m *Module) Name() string { return m.name }

// ErrorAt blames an offset in the text.
func (m *Module) ErrorAt(at int, err error) *Error {
	before := m.text[:at]
	lineStart := strings.LastIndexByte(before, '\n') + 1
	column := utf8.RuneCountInString(before[lineStart:]) + 1
	return &Error{Name: m.name, Line: strings.Count(before, "\n") + 1, Column: column, Err: err}
}
