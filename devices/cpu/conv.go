package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/conv"
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// hasSpace reports whether a convolution has an axis to slide along.
func hasSpace(n *graph.Node) bool { return n.Args[0].Rank() > 2 }

func lowerConv(c *compiler, n *graph.Node, args []*value) []*value {
	o, result := n.Op.(op.Conv), n.Results[0]
	d := productDType(args[0].DType, result.DType)
	x, w := c.stored(c.cast(args[0], d)), c.stored(c.cast(args[1], d))
	if slices.Max(o.InputDilation) > 1 {
		return []*value{c.cast(c.transposedConv(o, x, w, result.Shape), result.DType)}
	}
	return []*value{c.cast(c.conv(o, x, w, result.Shape), result.DType)}
}

// conv returns a convolution whose images are not dilated. The shape of the result stands for the padding after them.
func (c *compiler) conv(o op.Conv, x, w *value, shape tensor.Shape) *value {
	spec := conv.Conv{Batch: shape[0], Groups: o.Groups, Channels: w.Shape[1], Filters: shape[1] / o.Groups}
	x = c.withDenseSpace(x)
	for i, places := range shape[2:] {
		spec.Space = append(spec.Space, conv.Axis{
			Pixels: x.Shape[2+i], Places: places, Taps: w.Shape[2+i],
			Stride: o.Stride[i], Dilation: o.Dilation[i], Padding: o.PadBefore[i], PixelStride: x.Strides[2+i],
		})
	}
	var order []int
	if spec.HasLargeKernel() {
		w, order = c.withDenseSpace(w), slices.Concat([]int{1, 0}, list.Range(2, len(shape)))
	} else {
		w = c.dense(w)
	}
	spec.ImageStrides, spec.KernelStrides = [2]int(x.Strides), [2]int(w.Strides)

	y := c.result(x.DType, shape, order)
	switch y.DType {
	case tensor.F32:
		c.emit(&convStep[float32]{conv.NewPlan[float32](spec), y, x, w})
	case tensor.F64:
		c.emit(&convStep[float64]{conv.NewPlan[float64](spec), y, x, w})
	case tensor.I32:
		c.emit(&convStep[int32]{conv.NewPlan[int32](spec), y, x, w})
	default:
		c.emit(&convStep[int64]{conv.NewPlan[int64](spec), y, x, w})
	}
	return y
}

// withDenseSpace returns v as a view whose axes after the first two are row-major, and that has no negative stride.
func (c *compiler) withDenseSpace(v *value) *value {
	if stride, ok := v.stride(list.Range(2, v.Rank())); ok && stride == 1 && slices.Min(v.Strides) >= 0 {
		return v
	}
	return c.copied(v)
}

type convStep[T kernel.Element] struct {
	plan    conv.Plan[T]
	y, x, w *value
}

func (s *convStep[T]) buffers() bufferUse {
	return bufferUse{reads: slots(s.x, s.w), writes: slots(s.y)}
}

func (s *convStep[T]) run(_ context.Context, env device.Env, f frame) error {
	s.plan.Run(env, elements[T](f, s.y), elements[T](f, s.x), elements[T](f, s.w))
	return nil
}
