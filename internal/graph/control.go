package graph

import "github.com/tlua/tlua/internal/list"

// ControlFlow is a loop or a conditional: a [Nested] op that hands its own arguments to its regions.
type ControlFlow interface {
	Nested
	// Operands returns the number of the argument that each parameter of a region receives.
	// A cond whose branches take two values and one gives {1, 2} and {3}, since argument 0 is its predicate.
	Operands(region int) []int
}

// Conditional runs its first region if its first argument, a 0-d bool, is true, and else its second.
type Conditional interface {
	ControlFlow
	Branches() (then, otherwise *Graph)
}

// Looping is an op that runs a body many times: a scan or a while loop.
type Looping interface {
	ControlFlow
	Loop() Loop
	// WithLoop returns the op for a changed copy of its own Loop.
	WithLoop(l Loop) Op
}

// Loop is all that a pass needs to know of a [Looping] op.
//
// The op's arguments are the Carried values, which pass from one iteration to the next; then the Sliced ones, of
// which each iteration gets one index of the first axis; then those that every iteration gets; and last those that
// only Test needs. Its results are the carried values, and then the other results of Body, stacked.
type Loop struct {
	Body *Graph
	// Test says whether to run Body again. It is nil in a counted loop, which runs Length times.
	Test            *Graph
	Carried, Sliced int
	Length          int
	// Reverse takes the slices from last to first.
	Reverse bool
}

// LoopOf returns the loop that an op is. For any other op it returns false, and a loop that carries nothing.
func LoopOf(o Op) (Loop, bool) {
	looping, ok := o.(Looping)
	if !ok {
		return Loop{}, false
	}
	return looping.Loop(), true
}

// Counted reports whether the number of iterations is known before the loop runs.
func (l Loop) Counted() bool { return l.Test == nil }

// Iterations is how often a prediction counts the body: Length times, or once where that is not known.
func (l Loop) Iterations() int {
	if l.Counted() {
		return l.Length
	}
	return 1
}

// Invariant is the number of the first argument that is the same in every iteration.
func (l Loop) Invariant() int { return l.Carried + l.Sliced }

// BodyOperands returns the number of the argument that each parameter of Body receives.
func (l Loop) BodyOperands() []int { return list.Range(0, len(l.Body.Params)) }

// TestOperands returns the number of the argument that each parameter of Test receives.
// If two values are carried, and Body and Test each capture one more, that is {0, 1, 3}.
func (l Loop) TestOperands() []int {
	first, captured := len(l.Body.Params), len(l.Test.Params)-l.Carried
	return append(list.Range(0, l.Carried), list.Range(first, first+captured)...)
}
