package graph

import (
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Op is what a node does. It is an immutable value that holds the node's static settings, and it
// implements those of the interfaces below that apply to it.
type Op interface {
	Name() string
	// Infer returns the types of the results, or says why the arguments do not fit.
	Infer(args []tensor.Type) ([]tensor.Type, error)
}

// Primitive is an op with a reference kernel.
type Primitive interface {
	// Eval writes every element of the results, which start with arbitrary contents. It reports its work
	// to the guard as it goes, and takes from it any memory that grows with the tensors.
	Eval(guard *limit.Guard, results, args []*tensor.Tensor) error
}

// Composite is an op that stands for a formula. A device may run it as one kernel; any pass that
// knows nothing better uses the formula.
type Composite interface {
	Decompose(b *Builder, args []*Value) []*Value
}

// Nested is an op that holds graphs.
type Nested interface {
	Regions() []*Graph
	WithRegions(regions []*Graph) Op
}

// Wrapping is an op that is its one region, with the same arguments, results and derivatives.
type Wrapping interface {
	Nested
	Wraps()
}

// Cheap is an op whose result is better recomputed where it is needed than kept or moved: a constant, an iota or
// a broadcast.
type Cheap interface {
	Cheap()
}

// Simplifier is an op that can sometimes be replaced once all gradients have been taken.
type Simplifier interface {
	// Simplify returns values equal to the op's results, or nil to keep the op.
	Simplify(b *Builder, args []*Value) []*Value
}

// Differentiable is an op with a gradient rule.
type Differentiable interface {
	// Gradient maps the gradients of n's results to those of its arguments. On both sides nil is
	// zero, and at least one of dy is not nil. Trailing nils may be left out.
	Gradient(n *Node, dy []*Value) []*Value
}

// Tangential is an op with a rule for forward mode. Any other op's follows from its gradient.
type Tangential interface {
	// Tangent maps the tangents of n's arguments to those of its results. Nil is zero, as for a gradient.
	Tangent(n *Node, dx []*Value) []*Value
}

// OverridesGradient reports whether a [Composite] has a gradient other than that of its formula.
func OverridesGradient(o Op) bool {
	if custom, ok := o.(UserDefined); ok {
		return custom.HasGradient()
	}
	return Is[Differentiable](o) || Is[Linearizer](o)
}

// Backward maps the gradients of some results to the gradients of the arguments. Nil is zero.
type Backward func(dy []*Value) []*Value

// Pullback adds g to a builder, and prepares its gradient by the wanted arguments.
type Pullback func(b *Builder, g *Graph, args []*Value, wanted []bool) ([]*Value, Backward)

// Linearizer is an op whose forward pass changes when its gradient is wanted.
type Linearizer interface {
	// Linearize is a [Pullback] for the op. It is handed one for the graphs that it holds.
	Linearize(b *Builder, pull Pullback, args []*Value, wanted []bool) ([]*Value, Backward)
}

// Shardable is an op with a sharding rule. Any other op runs on whole arguments.
type Shardable interface {
	Rule(args []tensor.Type) Rule
}

// Linear is an op that a pending reduction may pass through. Partial sums can be transposed or scaled on each
// device, and all-reduced later.
type Linear interface {
	// Commutes reports whether reducing the pending arguments and then applying the op is the
	// same as applying the op and then reducing.
	Commutes(n *Node, pending []bool, c mesh.Combiner) bool
}

// Positional is an op whose settings depend on which block a device computes, as the start of an iota does.
type Positional interface {
	// Local returns the op that computes the given blocks of the results from those of the arguments.
	Local(args, results []mesh.Box) Op
}

// Mover is an op that only copies pieces of its arguments into a result of the same rank, such as a slice, a pad
// or a concat. The pieces do not overlap, and what they leave is zero.
type Mover interface {
	Pieces(args []tensor.Type) []Piece
}

// Blockwise is an op with a formula of its own for when an [Exchanged] factor is split.
type Blockwise interface {
	// InBlocks returns the formula for an axis that is cut into the given number of blocks.
	InBlocks(parts int) Composite
}

// Windowed is an op that reads its first argument through a sliding window. Where a factor with a
// halo is split, each device first fetches the window that its block of that factor covers.
type Windowed interface {
	// Window returns the size of that window along an axis of the first argument, and the part of it
	// that the argument fills. The rest is zero.
	Window(args []tensor.Type, axis, start, length int) (size int, filled Span)
	// OnWindows returns the op for a first argument that holds each device's window along some axes.
	OnWindows(args []tensor.Type, axes []int) Op
}

// Costed is an op that knows its cost. Any other is a [hardware.Streaming] op with no arithmetic.
type Costed interface {
	Cost(args, results []tensor.Type) hardware.Cost
}
