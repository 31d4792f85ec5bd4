package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// Gradient is two more convolutions, with the roles of batch, channels and filters exchanged.
func (o Conv) Gradient(n *graph.Node, dy []*value) []*value {
	x, w, dz := n.Args[0], n.Args[1], dy[0]
	space := list.Range(2, x.Rank())
	byImages := Conv{Stride: o.InputDilation, Dilation: o.Dilation, InputDilation: o.Stride, Groups: o.Groups}
	byKernel := Conv{Stride: o.Dilation, Dilation: o.Stride, InputDilation: o.InputDilation, PadBefore: o.PadBefore, Groups: o.Groups}
	for i, axis := range space {
		image, kernel, result := dilated(x.Shape[axis], o.InputDilation[i]), dilated(w.Shape[axis], o.Dilation[i]), dilated(dz.Shape[axis], o.Stride[i])
		byImages.PadBefore = append(byImages.PadBefore, kernel-1-o.PadBefore[i])
		byImages.PadAfter = append(byImages.PadAfter, image-result+o.PadBefore[i])
		byKernel.PadAfter = append(byKernel.PadAfter, result+kernel-1-image-o.PadBefore[i])
	}
	swap := append([]int{1, 0}, space...)
	// regroup reshapes the first two axes to three, permutes those, and reshapes them to two.
	regroup := func(x *value, three tensor.Shape, perm []int, two tensor.Shape) *value {
		if o.Groups == 1 {
			return transpose(x, swap)
		}
		rest := x.Shape[2:]
		return reshape(transpose(reshape(x, append(three, rest...)), append(perm, list.Range(3, x.Rank()+1)...)), append(two, rest...))
	}
	batch, groups, filters, channels := x.Shape[0], o.Groups, w.Shape[0]/o.Groups, w.Shape[1]
	flipped := regroup(reverse(w, space), []int{groups, filters, channels}, []int{0, 2, 1}, []int{groups * channels, filters})
	images := regroup(x, []int{batch, groups, channels}, []int{2, 1, 0}, []int{channels, groups * batch})
	return []*value{apply(byImages, dz, flipped), transpose(apply(byKernel, images, transpose(dz, swap)), swap)}
}
