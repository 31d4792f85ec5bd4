package graph

import (
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The interfaces of this file say what an op means to the passes, where those of op.go say what it computes.

// Is reports whether an op has a trait, as in Is[Constraint](n.Op). A nil op has none.
func Is[Trait any](o Op) bool {
	_, has := o.(Trait)
	return has
}

// Annotated is an op on which the program's author has written a layout.
type Annotated interface {
	// Layout is nil for a plain tensor, which is on no mesh.
	Layout() *mesh.Attr
	// WithLayout returns the same op with another layout of the same blocks.
	WithLayout(attr *mesh.Attr) Op
}

// Constraint is a sharding constraint: it returns its argument, in exactly its Layout.
type Constraint interface {
	Annotated
	Constrains()
}

// OpenConstraint returns its argument, in its Layout or in one that splits it further.
type OpenConstraint interface {
	Annotated
	// MaySplit reports whether a mesh axis that Layout leaves unused may split an axis of the tensor.
	MaySplit(axis, meshAxis int) bool
	// Admits reports whether a layout only adds to Layout what is left open.
	Admits(attr *mesh.Attr) bool
}

// LayoutHint returns its first argument, which is best laid out as its second is.
type LayoutHint interface {
	HintsLayout()
}

// PropagationHint returns its arguments, which Shardy is to split alike.
type PropagationHint interface {
	// Passes reports in which directions the split of an axis may cross it, once propagation has reached a priority.
	Passes(axis, priority int) (forward, backward bool)
	// LastPriority is the largest that makes a difference.
	LastPriority() int
}

// ManualBoundary is an edge of a shard_map: on one side is a whole tensor in Layout, and on the other each device's
// block of it.
type ManualBoundary interface {
	Annotated
	// Enters reports whether the blocks are the result, and not the argument.
	Enters() bool
}

// EntersManual reports whether an op cuts a whole tensor into each device's own block.
func EntersManual(o Op) bool {
	boundary, ok := o.(ManualBoundary)
	return ok && boundary.Enters()
}

// LeavesManual reports whether an op puts each device's own block together as a whole tensor.
func LeavesManual(o Op) bool {
	boundary, ok := o.(ManualBoundary)
	return ok && !boundary.Enters()
}

// DeviceCopy is an op whose argument and result may be on different devices.
type DeviceCopy interface {
	// Devices names both sides. Placement chooses a side that is "".
	Devices() (from, to string)
	// Between returns the same op between other devices.
	Between(from, to string) Op
}

// Barrier returns its arguments. No pass shares work between what uses them and what uses its results.
type Barrier interface {
	SeparatesWork()
}

// Staged is a [Nested] op whose regions run on different parts of a mesh, as the stages of a pipeline do.
type Staged interface {
	Nested
	// StageMesh is the mesh of all stages together.
	StageMesh() *mesh.Mesh
}

// UserDefined is an op from outside the op table. Its formula is traced anew for each device's blocks, and nothing
// is known of whether two calls are the same.
type UserDefined interface {
	Op
	Composite
	Shardable
	// HasGradient reports whether its author gave it one.
	HasGradient() bool
	// HasCost reports whether it says what it costs. It is then one kernel, whose work on some blocks StatedCost gives.
	HasCost() bool
	StatedCost(args []tensor.Type) StatedCost
	// HasRule reports whether the op can run on split arguments.
	HasRule() bool
	// Layouts asks a sharding rule that is a function. It reports false if there is none.
	Layouts(args []*mesh.Attr) (needed, results []*mesh.Attr, ok bool)
}

// StatedCost is what a [UserDefined] op says of its own work.
type StatedCost struct {
	Flops float64
	// Bytes is its memory traffic, or 0 for that of reading its arguments and writing its results once.
	Bytes float64
	// Vector says that the flops are not those of the matrix units.
	Vector bool
}

// Literal is an op whose result is a tensor that the program holds.
type Literal interface {
	Literal() *tensor.Tensor
}

// Conversion is an op that returns the same numbers in another dtype.
type Conversion interface {
	Converts()
}

// Lookup is an op that reads only as many elements of a table, its first argument, as it writes.
type Lookup interface {
	LooksUp()
}

// MemoryMove returns its argument, with each device's block in the host's memory or else in the device's own.
type MemoryMove interface {
	// Space says which, and whether the argument is there from the start.
	Space() (host, already bool)
}

// Redundant is an op that may do more arithmetic than its cost counts, as a product in three passes does.
type Redundant interface {
	// WorkPerFlop is at least 1.
	WorkPerFlop() float64
}

// Assuming is an op whose cost may rest on a guess.
type Assuming interface {
	// Assumption is the note that a prediction gets, or "" for none.
	Assumption() string
}
