package op

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/tensor"
)

// Conv is StableHLO's convolution of [batch, channel, space...] with [filter, channel, space...].
// Each list has an entry for each axis of space. Padding may be negative.
type Conv struct {
	Stride, PadBefore, PadAfter []int
	// Dilation spaces out the kernel, and InputDilation the images.
	Dilation, InputDilation []int
	Groups                  int
	Rounding
}

func (Conv) Name() string { return "conv" }

// dilated is the length that some elements span when they are dilation apart: 3 elements, 2 apart, span 5.
func dilated(size, dilation int) int { return max((size-1)*dilation+1, 0) }

func (o Conv) Infer(args []tensor.Type) ([]tensor.Type, error) {
	x, w := args[0].Shape, args[1].Shape
	if x[1]%o.Groups != 0 || x[1]/o.Groups != w[1] || w[0]%o.Groups != 0 {
		return nil, fmt.Errorf("the channels of %v do not fit the kernel %v in %d groups", args[0], args[1], o.Groups)
	}
	shape := tensor.Shape{x[0], w[0]}
	for i, stride := range o.Stride {
		padded := o.PadBefore[i] + dilated(x[2+i], o.InputDilation[i]) + o.PadAfter[i]
		room := padded - dilated(w[2+i], o.Dilation[i])
		shape = append(shape, max(room+stride, 0)/stride)
	}
	return oneResult(withShape(args[0], shape))
}

// Batch takes the examples as more images or, if each has its own kernel, as more groups of channels.
func (o Conv) BatchNode(batch graph.Batch, n *graph.Node, args []*value) []*value {
	images, kernel, result := n.Args[0].Shape, n.Args[1].Shape, n.Results[0].Shape
	count := tensor.Shape(batch).Size()
	x := WithBatchAxes(args[0], batch, images)
	sharesKernel := args[1].Rank() == len(kernel)
	if sharesKernel {
		y := apply(o, reshape(x, list.With(images, 0, count*images[0])), args[1])
		return []*value{reshape(y, batch.Shape(result))}
	}
	// [example, image, channel, ...] becomes [image, example·channel, ...], and the result goes the other way.
	swapFirstTwo := slices.Concat([]int{1, 0}, list.Range(2, len(images)+1))
	x = transpose(reshape(x, graph.Batch{count}.Shape(images)), swapFirstTwo)
	x = reshape(x, list.With(images, 1, count*images[1]))
	filters := reshape(WithBatchAxes(args[1], batch, kernel), list.With(kernel, 0, count*kernel[0]))
	o.Groups *= count
	y := reshape(apply(o, x, filters), slices.Insert(slices.Clone(result), 1, count))
	return []*value{reshape(transpose(y, swapFirstTwo), batch.Shape(result))}
}

func (o Conv) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	if args[0].DType().IsFloat() {
		convolve[float64](guard, o, results[0], args[0], args[1])
	} else {
		convolve[int64](guard, o, results[0], args[0], args[1])
	}
	return nil
}

func convolve[T tensor.Wide](guard *limit.Guard, o Conv, out, images, kernel *tensor.Tensor) {
	xShape, wShape, yShape := images.Shape(), kernel.Shape(), out.Shape()
	x, w := loadAll[T](guard, images), loadAll[T](guard, kernel)
	pixels, taps, places := xShape[2:].Size(), wShape[2:].Size(), yShape[2:].Size()
	filters, channels := wShape[0], wShape[1]
	xStrides, wStrides := strided.RowMajor(xShape).Strides, strided.RowMajor(wShape).Strides
	yStrides := strided.RowMajor(yShape).Strides
	// pixel is where a tap of the kernel falls for one place of the result.
	const padding, betweenPixels = -1, -2
	pixel := func(place, tap int) int {
		at, isPadding := 0, false
		for i, stride := range o.Stride {
			axis := 2 + i
			placeIndex := place / yStrides[axis] % yShape[axis]
			tapIndex := tap / wStrides[axis] % wShape[axis]
			dilatedIndex := placeIndex*stride + tapIndex*o.Dilation[i] - o.PadBefore[i]
			if dilatedIndex%o.InputDilation[i] != 0 {
				return betweenPixels
			}
			index := dilatedIndex / o.InputDilation[i]
			isPadding = isPadding || index < 0 || index >= xShape[axis]
			at += index * xStrides[axis]
		}
		if isPadding {
			return padding
		}
		return at
	}
	sums := limit.Make[T](guard, xShape[0]*filters) // At one place, for each plane of the result.
	for place := range places {
		guard.Work(1)
		clear(sums)
		for tap := range taps {
			at := pixel(place, tap)
			if at == betweenPixels { // It stands for a place that a stride steps over, which has no term.
				continue
			}
			for plane := range sums {
				guard.Work(1 + channels)
				image, filter := plane/filters, plane%filters
				first := image*xShape[1] + filter/(filters/o.Groups)*channels
				for channel := range channels {
					var v T // Padding is multiplied like any zero, so an infinite weight gives NaN.
					if at != padding {
						v = x[(first+channel)*pixels+at]
					}
					sums[plane] += v * w[(filter*channels+channel)*taps+tap]
				}
			}
		}
		tensor.Store(out, place, places, sums)
	}
}

// Rule splits the batch, and without groups the filters or the channels. A split in space needs a halo.
func (o Conv) Rule(args []tensor.Type) graph.Rule {
	var r graph.Rule
	batch, filter, channel := r.Add(1, graph.Factor{Kind: graph.Free})[0], graph.Whole, graph.Whole
	if o.Groups == 1 {
		filter, channel = r.Add(1, graph.Factor{Kind: graph.Free})[0], r.Add(1, graph.Factor{Kind: graph.Reduced})[0]
	}
	x, w, y := []int{batch, channel}, []int{filter, channel}, []int{batch, filter}
	for i := range o.Stride {
		if o.splitsKernel(args, 2+i) {
			factor := r.Add(1, graph.Factor{Kind: graph.Reduced, Halo: true})[0]
			x, w, y = append(x, factor), append(w, factor), append(y, graph.Whole)
		} else {
			factor := r.Add(1, graph.Factor{Halo: true})[0]
			x, w, y = append(x, factor), append(w, graph.Whole), append(y, factor)
		}
	}
	r.Args, r.Results = [][]int{x, w}, [][]int{y}
	return r
}

func (o Conv) Cost(args, results []tensor.Type) hardware.Cost {
	taps := float64(args[1].Shape[1:].Size()) / float64(tensor.Shape(o.InputDilation).Size())
	y := results[0].Shape
	pixels := y[0] * y[2:].Size()
	product := hardware.Product{Batch: o.Groups, Rows: pixels, Depth: int(taps), Columns: y[1] / o.Groups}
	return o.applyTo(hardware.Cost{Class: hardware.Matrix, Flops: 2 * taps * float64(y.Size()), Product: product})
}
