package collective

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Exchange has each device fetch exactly the parts of its result block that it lacks. All-gathers,
// all-to-alls, permutes and halos are all this one op, so none moves a byte that it need not.
//
// Where the arguments have a reduction pending that the result does not, a device fetches every
// term and combines them: a reduce-scatter. Where only the result has, the first device along those
// axes gets the value and the others the identity, unless the blocks can stay [Exchange.InPlace].
type Exchange struct {
	Args   []tensor.Type
	From   []*mesh.Attr
	Result tensor.Type
	To     *mesh.Attr
	// Pieces says where each part of the result comes from. Nil is a change of layout alone.
	Pieces []graph.Piece
	// Windows replaces, along some axes, the span of the one piece by one for each block of the result.
	Windows map[int][]graph.Span
}

func (o Exchange) String() string                             { return strings.Join(AxisNames(o), ",") }
func (o Exchange) Infer([]tensor.Type) ([]tensor.Type, error) { return []tensor.Type{o.Result}, nil }

// Layouts passes over arguments that are on no mesh.
func (o Exchange) Layouts() (from, to *mesh.Attr) { return cmp.Or(o.From...), o.To }

// Name is the exchange's [Exchange.Kind], if it moves anything between devices.
func (o Exchange) Name() string {
	if Worst(context.Background(), o) == 0 {
		return "local_copy"
	}
	return o.Kind()
}

// Kind is the name of the usual collective that comes closest.
func (o Exchange) Kind() string {
	from, to := o.Layouts()
	coarser := func(before, after []int) bool { return list.IsPrefix(after, before) }
	asFine := func(before, after []int) bool { return from.Mesh().Parts(before) == to.Mesh().Parts(after) }
	switch {
	case len(o.Reduced()) > 0:
		return "reduce_scatter"
	case !o.isReshardWithinMesh():
		return "permute"
	case slices.EqualFunc(from.Splits(), to.Splits(), coarser):
		return "all_gather"
	case slices.EqualFunc(from.Splits(), to.Splits(), asFine):
		return "permute"
	default:
		return "all_to_all"
	}
}

// isReshardWithinMesh reports whether the exchange changes only the layout, and not the mesh.
func (o Exchange) isReshardWithinMesh() bool {
	return o.Pieces == nil && o.From[0].Mesh().Equal(o.To.Mesh())
}

// Reduced returns the mesh axes whose pending reduction the exchange finishes.
func (o Exchange) Reduced() []int { return list.Without(o.From[0].Partial(), o.To.Partial()) }

// Terms is the number of terms that the exchange combines into each element.
func (o Exchange) Terms() int {
	if reduced := o.Reduced(); len(reduced) > 0 {
		return o.From[0].Mesh().Parts(reduced)
	}
	return 1
}

// InPlace reports whether the exchange only turns splits into a pending reduction. Each device's term is then its own
// block, with the identity around it: the blocks {1} and {2} become the terms {1, 0} and {0, 2}.
func (o Exchange) InPlace() bool {
	from, pending := o.From[0], o.To.Partial()
	startsReduction := len(pending) > 0 && len(from.Partial()) == 0 && o.To.Combiner() != mesh.Apart
	if !startsReduction || !o.isReshardWithinMesh() {
		return false
	}
	return slices.EqualFunc(from.Splits(), o.To.Splits(), func(before, after []int) bool {
		becomesPending := len(after) == 0 && isSubset(before, pending)
		return becomesPending || slices.Equal(before, after)
	})
}

// identityAxes returns the axes of a newly pending reduction along which all devices but the first get only its
// identity.
func (o Exchange) identityAxes() []int {
	switch {
	case o.InPlace():
		return list.Without(o.To.Partial(), splitAxes(o.From[0]))
	case o.To.Combiner() == mesh.Apart:
		return nil
	default:
		return list.Without(o.To.Partial(), o.From[0].Partial())
	}
}

// Axes leaves out the first mesh axes that split a tensor axis alike before and after, since along those a block
// stays where it is: from "x+y" to "x", data travels along y alone.
func (o Exchange) Axes() []int {
	from, to := o.Layouts()
	axes := o.Reduced()
	for axis, before := range from.Splits() {
		kept := 0
		if from.Mesh().Equal(to.Mesh()) && !o.shifts(axis) {
			after := to.Dim(axis)
			blocksNest := o.even(axis) || slices.Equal(before, after)
			for blocksNest && kept < len(before) && list.IsPrefix(before[:kept+1], after) {
				kept++
			}
		}
		axes = append(axes, before[kept:]...)
	}
	slices.Sort(axes)
	return axes
}

// shifts reports whether elements change their index along an axis.
func (o Exchange) shifts(axis int) bool {
	size := o.Result.Shape[axis]
	return o.Windows[axis] != nil || slices.ContainsFunc(o.Pieces, func(p graph.Piece) bool {
		return p.Spans[axis] != graph.WholeSpan(size) || o.Args[p.Arg].Shape[axis] != size
	})
}

// even reports whether an axis that does not shift has blocks of one size before, and of one size after.
func (o Exchange) even(axis int) bool {
	from, to := o.Layouts()
	size := o.Result.Shape[axis]
	return splitsEvenly(from, axis, size) && splitsEvenly(to, axis, size)
}
