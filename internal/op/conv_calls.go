package op

import (
	"slices"

	"github.com/tlua/tlua/runtime/tensor"
)

func convolutions() []Def {
	const (
		plain      = "x, kernel, {stride, padding, padding_mode, dilation, groups}"
		transposed = "x, kernel, {stride, padding, output_padding, dilation, groups}"
	)
	return []Def{{
		Name:      "conv1d",
		Signature: plain,
		build:     func(c *call) *value { return c.conv(1, "x must be NCL and the kernel OIL") },
		Doc:       "As conv2d, of NCL sequences with an OIL kernel.",
		Samples: samples{
			{floats(2, 3, 7), floats(4, 3, 2), options{"padding": "same", "stride": 2}},
			{floats(2, 2, 5), floats(2, 1, 3), options{"padding": []any{[]int{2, 0}}, "groups": 2}},
		},
	}, {
		Name:      "conv2d",
		Signature: plain,
		build:     func(c *call) *value { return c.conv(2, "x must be NCHW and the kernel OIHW") },
		Doc: "The cross-correlation of NCHW images with an OIHW kernel. Stride, padding and dilation are numbers or " +
			`pairs. Padding may also be "same", or {before, after} for each axis; padding_mode is the mode of pad.`,
		Samples: samples{
			{floats(2, 3, 4, 5), floats(4, 3, 3, 2), options{"padding": 1}},
			{floats(2, 4, 7, 6), floats(2, 2, 2, 2), options{"stride": []int{2, 3}, "dilation": 2, "groups": 2}},
			{floats(1, 2, 4, 3), floats(2, 2, 3, 2), options{"padding": "same", "padding_mode": "reflect"}},
		},
	}, {
		Name:      "conv_transpose1d",
		Signature: transposed,
		build:     func(c *call) *value { return c.convTranspose(1, "x must be NCL and the kernel IOL") },
		Doc:       "As conv_transpose2d, of NCL sequences with an IOL kernel.",
		Samples:   samples{{floats(2, 4, 3), floats(4, 1, 3), options{"stride": 2, "padding": "same", "groups": 2}}},
	}, {
		Name:      "conv_transpose2d",
		Signature: transposed,
		build:     func(c *call) *value { return c.convTranspose(2, "x must be NCHW and the kernel IOHW") },
		Doc: "The gradient of conv2d by its images, which upsamples NCHW images with an IOHW kernel. Padding crops " +
			`the result, and output_padding extends its end. With the padding "same" it is stride times as large as x.`,
		Samples: samples{
			{floats(2, 3, 3, 2), floats(3, 2, 3, 2), options{"stride": 2, "padding": 1, "output_padding": []int{1, 0}}},
		},
	}}
}

// sliding is a convolution's arguments, in the dtype that it computes in, and its settings other than padding.
type sliding struct {
	Conv
	x, kernel *value
	// spans are the lengths of the dilated kernel.
	spans  []int
	result tensor.DType
}

func (c *call) sliding(rank int, layouts string, transposed bool) sliding {
	xs, common := factors(c.tensor("x"), c.tensor("kernel"))
	if xs[0].Rank() != 2+rank || xs[1].Rank() != 2+rank {
		c.Fail("%s, got %s", layouts, typeList(xs))
	}
	s := sliding{Conv: Conv{
		Stride: c.perAxis("stride", rank, 1), Dilation: c.perAxis("dilation", rank, 1), InputDilation: ones(rank),
		Groups: c.atLeast(1, "groups", 1),
	}}
	channels, taps := xs[1].Shape[1], xs[1].Shape[2:]
	if transposed {
		channels = xs[1].Shape[0] / s.Groups
	}
	for i, count := range taps {
		s.spans = append(s.spans, dilated(count, s.Dilation[i]))
	}
	s.result = sumDType(common, float64(channels*taps.Size()), 2)
	working := partialSumDType(tensor.Promote(s.result, xs[0].DType))
	s.x, s.kernel = cast(xs[0], working), cast(xs[1], working)
	return s
}

func (c *call) conv(rank int, layouts string) *value {
	s := c.sliding(rank, layouts, false)
	x := s.x
	s.PadBefore, s.PadAfter = c.padding(x.Shape[2:], s.spans, s.Stride)
	if mode := c.padMode("padding_mode"); mode != "constant" {
		x = extended(x, onLastAxes(x, s.PadBefore), onLastAxes(x, s.PadAfter), mode)
		s.PadBefore, s.PadAfter = make([]int, rank), make([]int, rank)
	}
	y := cast(apply(s.Conv, x, s.kernel), s.result)
	if slices.Contains(y.Shape[2:], 0) || slices.Contains(s.spans, 0) {
		c.Fail("the kernel %v does not fit in the padded images %v", c.tensor("kernel").Type, c.tensor("x").Type)
	}
	return y
}

func (c *call) convTranspose(rank int, layouts string) *value {
	s := c.sliding(rank, layouts, true)
	x, kernel := s.x, s.kernel
	if channels := x.Shape[1]; channels != kernel.Shape[0] || channels%s.Groups != 0 {
		c.Fail("the channels of %v do not fit the kernel %v in %d groups", x.Type, kernel.Type, s.Groups)
	}
	upsampled := slices.Clone(x.Shape[2:])
	for i := range upsampled {
		upsampled[i] *= s.Stride[i]
	}
	s.PadBefore, s.PadAfter = c.padding(upsampled, s.spans, s.Stride)

	isSame := c.args["padding"] == "same"
	if isSame && c.has("output_padding") {
		c.Fail(`the padding "same" takes no output_padding`)
	}
	shape := tensor.Shape{x.Shape[0], kernel.Shape[1] * s.Groups}
	for i, extra := range c.perAxis("output_padding", rank, 0) {
		if extra >= max(s.Stride[i], s.Dilation[i]) {
			c.Fail("output_padding must be less than the stride or the dilation, got %d", extra)
		}
		size := (x.Shape[2+i]-1)*s.Stride[i] + s.spans[i] - s.PadBefore[i] - s.PadAfter[i] + extra
		if isSame {
			size = upsampled[i]
		}
		if size < 1 || x.Shape[2+i] == 0 || s.spans[i] == 0 {
			c.Fail("the kernel %v and the padding leave nothing of %v", kernel.Type, x.Type)
		}
		shape = append(shape, size)
	}
	return cast(s.gradientOfImages(shape, kernel, x), s.result)
}
