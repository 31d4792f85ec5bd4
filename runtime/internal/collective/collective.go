// Package collective has the two ops by which devices see each other's blocks, what each device
// receives in them, and the cheapest way from one layout to another.
package collective

import (
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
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
	Unevenness() Unevenness
	// Received returns the bytes that arrive from other devices at some positions of the result's mesh.
	Received(positions []int) []float64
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

func (o AllReduce) Unevenness() (u Unevenness) {
	for axis, size := range o.Type.Shape {
		if !splitsEvenly(o.From, axis, size) {
			u.Tapers = append(u.Tapers, Taper{o.From.Dim(axis), size})
		}
	}
	return u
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
