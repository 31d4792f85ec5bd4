// Package collective has the two ops by which devices see each other's blocks, what each device
// receives in them, and the cheapest way from one layout to another.
package collective

import (
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Op is a collective.
type Op interface {
	graph.Op
	// Layouts returns the layout of the first argument and that of the result.
	Layouts() (from, to *mesh.Attr)
	// Axes returns the axes of the argument's mesh that data travels along.
	Axes() []int
	// Uneven returns the axes of the result's mesh along which devices may receive different amounts.
	// Along those that are only tapering, none receives more than the first.
	Uneven() (irregular, tapering mesh.AxisSet)
	// Received returns the bytes that arrive from other devices at some positions of the result's mesh.
	Received(positions []int) []float64
}

// Worst is the most bytes that any device receives.
func Worst(o Op) float64 {
	irregular, _ := o.Uneven()
	_, to := o.Layouts()
	return slices.Max(o.Received(Along(to.Mesh(), irregular.List())))
}

// Along returns, in the order of their index, the positions that differ from the first only along some axes.
func Along(m *mesh.Mesh, axes []int) []int {
	positions := make([]int, m.Parts(axes))
	for index := range positions {
		positions[index] = m.Move(0, axes, index)
	}
	return positions
}

// AllReduce finishes a pending reduction along some axes, and leaves the blocks where they are.
type AllReduce struct {
	Type     tensor.Type
	From, To *mesh.Attr
}

func (AllReduce) Name() string                                    { return "all_reduce" }
func (o AllReduce) String() string                                { return axisNames(o) }
func (AllReduce) Infer(args []tensor.Type) ([]tensor.Type, error) { return args, nil }
func (o AllReduce) Layouts() (from, to *mesh.Attr)                { return o.From, o.To }
func (o AllReduce) Axes() []int                                   { return list.Without(o.From.Partial(), o.To.Partial()) }

func (o AllReduce) Uneven() (irregular, tapering mesh.AxisSet) {
	for axis, size := range o.Type.Shape {
		if !splitsEvenly(o.From, axis, size) {
			tapering |= mesh.SetOf(o.From.Dim(axis))
		}
	}
	return 0, tapering
}

// Received counts a reduce-scatter and an all-gather of the block.
func (o AllReduce) Received(positions []int) []float64 {
	n := float64(o.From.Mesh().Parts(o.Axes()))
	return list.Map(positions, func(position int) float64 {
		return 2 * (n - 1) * float64(o.From.Block(o.Type.Shape, position).Shape.Size()*o.Type.DType.Size()) / n
	})
}

func splitsEvenly(attr *mesh.Attr, axis, size int) bool {
	return size%attr.Mesh().Parts(attr.Dim(axis)) == 0
}

// AxisNames returns the names of the axes that a collective's data travels along.
func AxisNames(o Op) []string {
	from, _ := o.Layouts()
	if from == nil {
		return nil
	}
	return list.Pick(from.Mesh().Names(), o.Axes())
}

func axisNames(o Op) string { return strings.Join(AxisNames(o), ",") }
