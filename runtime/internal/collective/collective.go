// Package collective has the two ops by which devices see each other's blocks, what each device
// receives in them, and the cheapest way from one layout to another.
package collective

import (
	"context"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Op is a collective.
type Op interface {
	graph.Op
	// Kind is all_reduce, all_gather, reduce_scatter, all_to_all or permute.
	Kind() string
	// Layouts returns the layout of the first argument and that of the result.
	Layouts() (from, to *mesh.Attr)
	// Axes returns the axes of the argument's mesh that data travels along.
	Axes() []int
	// Unevenness says which devices may receive different amounts.
	Unevenness() Unevenness
	// Received returns the bytes that arrive from other devices at some positions of the result's mesh.
	Received(ctx context.Context, positions []int) []float64
}

// AxisNames returns the names of the axes that a collective's data travels along.
func AxisNames(o Op) []string {
	from, _ := o.Layouts()
	if from == nil {
		return nil
	}
	return list.Map(o.Axes(), from.Mesh().AxisName)
}

// AllReduce finishes a pending reduction along some axes, and leaves the blocks where they are.
type AllReduce struct {
	Type     tensor.Type
	From, To *mesh.Attr
}

func (AllReduce) Name() string                                    { return "all_reduce" }
func (o AllReduce) Kind() string                                  { return o.Name() }
func (o AllReduce) String() string                                { return strings.Join(AxisNames(o), ",") }
func (AllReduce) Infer(args []tensor.Type) ([]tensor.Type, error) { return args, nil }
func (o AllReduce) Layouts() (from, to *mesh.Attr)                { return o.From, o.To }

func (o AllReduce) Axes() []int { return list.Without(o.From.Partial(), o.To.Partial()) }

func (o AllReduce) Unevenness() (u Unevenness) {
	for axis, size := range o.Type.Shape {
		if !splitsEvenly(o.From, axis, size) {
			u.Tapers = append(u.Tapers, Taper{o.From.Dim(axis), size})
		}
	}
	return u
}

// Received counts a reduce-scatter and an all-gather of the block: among 4 devices, 2·3/4 of its bytes.
func (o AllReduce) Received(ctx context.Context, positions []int) []float64 {
	devices := float64(o.From.Mesh().Parts(o.Axes()))
	return list.Map(positions, func(position int) float64 {
		graph.CheckContext(ctx)
		bytes := o.From.Block(o.Type.Shape, position).Shape.Size() * o.Type.DType.Size()
		return 2 * (devices - 1) * float64(bytes) / devices
	})
}

func splitsEvenly(attr *mesh.Attr, axis, size int) bool {
	return size%attr.Mesh().Parts(attr.Dim(axis)) == 0
}

func isSubset(axes, of []int) bool { return len(list.Without(axes, of)) == 0 }

// splitAxes returns the mesh axes that split any axis of a tensor.
func splitAxes(attr *mesh.Attr) []int { return slices.Concat(attr.Splits()...) }
