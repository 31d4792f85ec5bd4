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
	// Received returns the bytes that arrive from other devices at each position of the result's
	// mesh, or one number if it is the same for all.
	Received() []float64
}

// Worst is the most bytes that any device receives.
func Worst(o Op) float64 { return slices.Max(o.Received()) }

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

// Received counts a reduce-scatter and an all-gather of the block.
func (o AllReduce) Received() []float64 {
	m := o.From.Mesh()
	n, positions := float64(m.Parts(o.Axes())), m.Size()
	if splitsEvenly(o.Type.Shape, o.From) {
		positions = 1
	}
	return list.Map(list.Range(0, positions), func(position int) float64 {
		return 2 * (n - 1) * float64(o.From.Block(o.Type.Shape, position).Shape.Size()*o.Type.DType.Size()) / n
	})
}

func splitsEvenly(shape tensor.Shape, attr *mesh.Attr) bool {
	for axis, axes := range attr.Dims() {
		if shape[axis]%attr.Mesh().Parts(axes) != 0 {
			return false
		}
	}
	return true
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
