package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// When images are split in space, each device first fetches its window: its block, and the halo around it that the
// kernel also reads.

func (o Conv) result(args []tensor.Type) tensor.Type {
	results, _ := o.Infer(args) // The node was built from the same types.
	return results[0]
}

// splitsKernel reports whether a split of the images along an axis goes with one of the kernel, and
// not of the result. It does where the kernel is the larger, as in the gradient by the weights.
func (o Conv) splitsKernel(args []tensor.Type, axis int) bool {
	return args[1].Shape[axis] > o.result(args).Shape[axis]
}

// reach is how much of the dilated and padded images some places and taps read along an axis.
func (o Conv) reach(axis, places, taps int) int {
	return (places-1)*o.Stride[axis-2] + dilated(taps, o.Dilation[axis-2])
}

func (o Conv) Window(args []tensor.Type, axis, start, length int) (size int, filled graph.Span) {
	i := axis - 2
	first, size := start*o.Stride[i], o.reach(axis, length, args[1].Shape[axis])
	if o.splitsKernel(args, axis) {
		first, size = start*o.Dilation[i], o.reach(axis, o.result(args).Shape[axis], length)
	}
	if length == 0 {
		size = 0
	}
	all := graph.Span{Count: args[0].Shape[axis], FromStep: 1, To: o.PadBefore[i] - first, ToStep: o.InputDilation[i]}
	return size, all.Clip(all.To, all.ToStep, 0, size)
}

func (o Conv) OnWindows(args []tensor.Type, axes []int) graph.Op {
	return convOnWindows{o, axes, o.result(args)}
}

// convOnWindows is a [Conv] whose first argument holds each device's window along some axes.
type convOnWindows struct {
	conv   Conv
	Axes   []int
	result tensor.Type
}

func (convOnWindows) Name() string                                 { return "conv_on_windows" }
func (o convOnWindows) Infer([]tensor.Type) ([]tensor.Type, error) { return oneResult(o.result) }
func (o convOnWindows) Cost(args, results []tensor.Type) hardware.Cost {
	return o.conv.Cost(args, results)
}

// Local needs no padding, since the window holds it, and trims what a short block leaves unused.
func (o convOnWindows) Local(args, results []mesh.Box) graph.Op {
	c := o.conv
	c.PadBefore = slices.Clone(c.PadBefore)
	c.PadAfter = slices.Clone(c.PadAfter)
	c.InputDilation = slices.Clone(c.InputDilation)
	for _, axis := range o.Axes {
		c.PadBefore[axis-2], c.InputDilation[axis-2] = 0, 1
		c.PadAfter[axis-2] = c.reach(axis, results[0].Shape[axis], args[1].Shape[axis]) - args[0].Shape[axis]
	}
	return c
}
