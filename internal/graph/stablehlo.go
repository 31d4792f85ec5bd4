package graph

import "github.com/tlua/tlua/runtime/tensor"

// An export writes an op by the first of these that applies: its [Expandable] formula, its [Native] counterpart, the
// pieces of a [Mover], or its formula as a [Composite]. The exporter itself knows only the few, such as products and
// gathers, that take several ops of StableHLO or care around XLA.

// Expandable is a primitive that StableHLO may lack. Our own devices have kernels for it, so its formula is
// only for writing a program out, and need have no gradient.
type Expandable interface {
	// Expansion returns the formula, or nil if StableHLO has the op for these arguments.
	Expansion(args []tensor.Type) Composite
}

// Native is an op that is one op of StableHLO, on the same operands.
type Native interface {
	Op
	// StableHLO returns the name of that op, with its dialect, and its attributes.
	StableHLO(args []tensor.Type) (name string, attributes []Attribute)
}

// Attribute is a setting of an op of StableHLO. Its value is an int, an int32 or a []int.
type Attribute struct {
	Name  string
	Value any
}

// Checking is an op that fails on some values. StableHLO has no errors, so an export computes whether it would fail.
type Checking interface {
	// Check returns a formula of the arguments that is true for each element that passes, and the error for any other.
	Check() (passes Composite, problem string)
}
