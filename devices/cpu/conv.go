package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/fused"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// isPlanar reports whether a convolution has one or two spatial axes, as the fused kernel needs.
func isPlanar(n *graph.Node) bool { return fitsF32(n) && len(n.Op.(op.Conv).Stride) <= 2 }

// planar extends a setting to a height and a width: the stride {2} of a 1-d convolution becomes {1, 2}.
func planar(setting []int, neutral int) [2]int {
	pair := [2]int{neutral, neutral}
	copy(pair[2-len(setting):], setting)
	return pair
}

func lowerConv(c *compiler, n *graph.Node, args []*value) []*value {
	o, x, w := n.Op.(op.Conv), c.denseF32(args[0]), c.denseF32(args[1])
	y := c.result(tensor.F32, n.Results[0].Shape, nil)
	image, window, out := planar(x.Shape[2:], 1), planar(w.Shape[2:], 1), planar(y.Shape[2:], 1)
	conv := fused.Conv{
		Batch: x.Shape[0], Channels: x.Shape[1], Height: image[0], Width: image[1],
		Filters: w.Shape[0], KernelHeight: window[0], KernelWidth: window[1],
		OutHeight: out[0], OutWidth: out[1], Groups: o.Groups,
		Stride: planar(o.Stride, 1), PadBefore: planar(o.PadBefore, 0),
		Dilation: planar(o.Dilation, 1), InputDilation: planar(o.InputDilation, 1),
	}
	c.emit(&convStep{conv, y, x, w})
	return c.narrowed(n, y)
}

type convStep struct {
	kernel  fused.Conv
	y, x, w *value
}

func (s *convStep) buffers() bufferUse { return bufferUse{reads: slots(s.x, s.w), writes: slots(s.y)} }

func (s *convStep) run(_ context.Context, env device.Env, f frame) error {
	s.kernel.Forward(env, f.floats(s.y), f.floats(s.x), f.floats(s.w))
	return nil
}
