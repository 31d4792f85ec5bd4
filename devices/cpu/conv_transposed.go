package cpu

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/tensor"
)

// Dilated images, as in the gradient of a strided convolution, are mostly holes. Which taps meet pixels depends on the
// phase of a place: at a dilation of 2, three taps a b c give a and c to the even places, and b to the odd ones. So
// each phase is a plain convolution with a slice of the kernel, and their results are interleaved.

// phases are neighbouring phases of one axis that meet the same pixels, and so can be filters of one convolution.
type phases struct {
	count int
	// Phase i starts at place firstPlace + i, and at tap firstTap + i·tapShift.
	firstPlace, firstTap, tapShift int
	// Each has these many places and taps, and starts at this pixel.
	places, taps, pixel int
}

// A dilatedAxis has its phases every placeStep places, and their taps every tapStep.
type dilatedAxis struct {
	placeStep, tapStep int
	phases             []phases
	hasEmptyPhase      bool
}

func phasesOf(o op.Conv, axis, places, taps int) dilatedAxis {
	holes, stride, dilation := o.InputDilation[axis], o.Stride[axis], o.Dilation[axis]
	a := dilatedAxis{placeStep: holes / gcd(stride, holes), tapStep: holes / gcd(dilation, holes)}
	tapOfPhase := map[int]int{}
	for tap := range min(a.tapStep, taps) {
		tapOfPhase[tap*dilation%holes] = tap
	}
	for place := range min(a.placeStep, places) {
		start := place*stride - o.PadBefore[axis]
		tap, ok := tapOfPhase[(holes-start%holes)%holes]
		if !ok {
			a.hasEmptyPhase = true
			continue
		}
		a.add(phases{
			count: 1, firstPlace: place, firstTap: tap, pixel: (start + tap*dilation) / holes,
			places: kernel.CeilDiv(places-place, a.placeStep), taps: kernel.CeilDiv(taps-tap, a.tapStep),
		})
	}
	return a
}

// add joins one phase to those before it, if it can.
func (a *dilatedAxis) add(next phases) {
	if len(a.phases) > 0 {
		last := &a.phases[len(a.phases)-1]
		shift := next.firstTap - (last.firstTap + (last.count-1)*last.tapShift)
		isAlike := next.places == last.places && next.taps == last.taps && next.pixel == last.pixel
		follows := next.firstPlace == last.firstPlace+last.count && (last.count == 1 || shift == last.tapShift)
		if isAlike && follows {
			last.count, last.tapShift = last.count+1, shift
			return
		}
	}
	a.phases = append(a.phases, next)
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// transposedConv returns a convolution of dilated images.
func (c *compiler) transposedConv(o op.Conv, x, w *value, shape tensor.Shape) *value {
	x = c.withDenseSpace(x)
	interleave := &piecesStep{out: c.result(x.DType, shape, nil)}
	var axes []dilatedAxis
	combinations := [][]phases{nil}
	for i, places := range shape[2:] {
		a := phasesOf(o, i, places, w.Shape[2+i])
		axes = append(axes, a)
		interleave.startsAsZeros = interleave.startsAsZeros || a.hasEmptyPhase
		var longer [][]phases
		for _, earlier := range combinations {
			for _, p := range a.phases {
				longer = append(longer, append(slices.Clone(earlier), p))
			}
		}
		combinations = longer
	}
	for _, chosen := range combinations {
		y := c.convOfPhases(o, axes, chosen, x, w)
		// y is [image, filter, phase..., place...].
		to := interleave.out.Operand
		space := to.Strides[2:]
		to.Strides = slices.Clone(to.Strides)
		for i, p := range chosen {
			to.Offset += p.firstPlace * space[i]
			to.Strides = append(to.Strides, axes[i].placeStep*space[i])
		}
		interleave.args = append(interleave.args, y)
		interleave.copies = append(interleave.copies, copying(to, y, false))
	}
	c.emit(interleave)
	return interleave.out
}

// convOfPhases computes some phases of each axis, as [image, filter, phase..., place...].
func (c *compiler) convOfPhases(o op.Conv, axes []dilatedAxis, chosen []phases, x, w *value) *value {
	plain := op.Conv{Groups: o.Groups}
	var counts, taps, places tensor.Shape
	var phaseStrides, tapStrides []int
	offset := w.Offset
	for i, p := range chosen {
		a, holes, stride := axes[i], o.InputDilation[i], w.Strides[2+i]
		plain.Stride = append(plain.Stride, a.placeStep*o.Stride[i]/holes)
		plain.Dilation = append(plain.Dilation, a.tapStep*o.Dilation[i]/holes)
		plain.PadBefore = append(plain.PadBefore, -p.pixel)
		counts, taps, places = append(counts, p.count), append(taps, p.taps), append(places, p.places)
		phaseStrides, tapStrides = append(phaseStrides, p.tapShift*stride), append(tapStrides, a.tapStep*stride)
		offset += p.firstTap * stride
	}
	// The slice of the kernel is [filter, phase..., channel, tap...], and its first axes become the filters.
	strides := slices.Concat(w.Strides[:1], phaseStrides, w.Strides[1:2], tapStrides)
	view := strided.View{Offset: offset, Strides: strides}
	slice := c.dense(w.viewed(slices.Concat(w.Shape[:1], counts, w.Shape[1:2], taps), view))
	filters := w.Shape[0] * counts.Size()
	slice = c.reshape(slice, slices.Concat(tensor.Shape{filters, w.Shape[1]}, taps))

	y := c.conv(plain, x, slice, slices.Concat(tensor.Shape{x.Shape[0], filters}, places))
	return c.reshape(y, slices.Concat(tensor.Shape{x.Shape[0], w.Shape[0]}, counts, places))
}
