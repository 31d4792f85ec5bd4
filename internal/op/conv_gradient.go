package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// Gradient is two more convolutions, with the roles of batch, channels and filters exchanged.
func (o Conv) Gradient(n *graph.Node, dy []*value) []*value {
	x, w := n.Args[0], n.Args[1]
	return []*value{o.gradientOfImages(x.Shape, w, dy[0]), o.gradientOfKernel(x, w, dy[0])}
}

// gradientOfImages is the transposed convolution: of dy, spaced out by the stride, with the reversed kernel.
func (o Conv) gradientOfImages(images tensor.Shape, w, dy *value) *value {
	conv := Conv{
		Stride: o.InputDilation, Dilation: o.Dilation, InputDilation: o.Stride,
		Groups: o.Groups, Rounding: o.Rounding,
	}
	for i, before := range o.PadBefore {
		image, kernel, result := o.spans(i, images, w.Shape, dy.Shape)
		conv.PadBefore = append(conv.PadBefore, kernel-1-before)
		conv.PadAfter = append(conv.PadAfter, image-result+before)
	}
	reversed := reverse(w, list.Range(2, w.Rank()))
	if o.Groups == 1 {
		return apply(conv, dy, swapLeading(reversed))
	}
	filters, channels := w.Shape[0]/o.Groups, w.Shape[1]
	grouped := permuteLeading(reversed, []int{o.Groups, filters, channels}, []int{0, 2, 1})
	return apply(conv, dy, joinBlocks(grouped, 0))
}

// gradientOfKernel slides dy over the images as a kernel, and sums over the batch in place of the channels.
func (o Conv) gradientOfKernel(x, w, dy *value) *value {
	conv := Conv{
		Stride: o.Dilation, Dilation: o.Stride, InputDilation: o.InputDilation,
		PadBefore: o.PadBefore, Groups: o.Groups, Rounding: o.Rounding,
	}
	for i, before := range o.PadBefore {
		image, kernel, result := o.spans(i, x.Shape, w.Shape, dy.Shape)
		conv.PadAfter = append(conv.PadAfter, result+kernel-1-image-before)
	}
	var images *value
	if o.Groups == 1 {
		images = swapLeading(x)
	} else {
		batch, channels := x.Shape[0], w.Shape[1]
		images = joinBlocks(permuteLeading(x, []int{batch, o.Groups, channels}, []int{2, 1, 0}), 1)
	}
	return swapLeading(apply(conv, images, swapLeading(dy)))
}

// spans returns the dilated lengths, along axis i of space, of the images, the kernel and the result.
func (o Conv) spans(i int, x, w, y tensor.Shape) (image, kernel, result int) {
	image = dilated(x[2+i], o.InputDilation[i])
	kernel = dilated(w[2+i], o.Dilation[i])
	result = dilated(y[2+i], o.Stride[i])
	return image, kernel, result
}

// swapLeading exchanges the first two axes.
func swapLeading(x *value) *value {
	return transpose(x, append([]int{1, 0}, list.Range(2, x.Rank())...))
}

// permuteLeading reshapes the first two axes to three of the given sizes, and permutes those.
func permuteLeading(x *value, sizes tensor.Shape, perm []int) *value {
	x = reshape(x, append(sizes, x.Shape[2:]...))
	return transpose(x, append(perm, list.Range(3, x.Rank())...))
}
