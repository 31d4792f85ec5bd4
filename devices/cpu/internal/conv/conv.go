// Package conv computes convolutions as matrix products on patches of the images, which it gathers a tile at a time.
//
// The shapes alone settle the order in which an element's terms are added, so results are bit-identical for any number
// of threads.
package conv

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/workers"
)

// Work is counted in multiply-adds.
const (
	minTaskWork = 1 << 18 // less than this is not worth another thread
	maxTaskWork = 1 << 27 // a few milliseconds
	// manyFilters is how many filters repay gathering a patch for each tap, where taps could share one.
	manyFilters = 16
)

// A Conv is the cross-correlation of images [Batch, Groups·Channels, space...] with a kernel [Groups·Filters, Channels,
// taps...]. No size is zero, and no stride negative.
type Conv struct {
	Batch, Groups     int
	Channels, Filters int // of one group
	Space             []Axis
	// These are the strides of the first two axes of the images and the kernel. The taps of a kernel are row-major.
	ImageStrides, KernelStrides [2]int
}

// An Axis of space has tap t meet, for place p of the result, the pixel p·Stride + t·Dilation - Padding. If there is
// no such pixel, it meets a zero.
type Axis struct {
	Pixels, Places, Taps      int
	Stride, Dilation, Padding int
	PixelStride               int // in memory
}

func (c *Conv) placesAndTaps() (places, taps int) {
	places, taps = 1, 1
	for _, a := range c.Space {
		places, taps = places*a.Places, taps*a.Taps
	}
	return places, taps
}

// HasLargeKernel reports whether the kernel fills vectors much better than the result, as in the gradient of the
// weights. Such a result is stored as [filter, image, space...]. Any other is row-major, and its kernel must be too.
func (c *Conv) HasLargeKernel() bool {
	places, taps := c.placesAndTaps()
	const manyPlaces = 64
	return taps > 2*places || taps > places && places < manyPlaces
}

// A Plan is a [Conv] that is ready to run at the level in use, on any number of goroutines.
type Plan[T kernel.Element] interface {
	Run(t workers.Threads, result, images, weights []T)
}

// NewPlan puts in the lanes of the vectors the places, or the taps of a large kernel.
func NewPlan[T kernel.Element](c Conv) Plan[T] {
	if c.HasLargeKernel() {
		return planDots[T](c)
	}
	return planStrips[T](c)
}

// evenPart returns the size of the fewest equal parts of a count that are no larger than most, which is at least 1.
func evenPart(count, most int) int { return kernel.CeilDiv(count, kernel.CeilDiv(count, max(most, 1))) }

func roundUp(a, multiple int) int { return kernel.CeilDiv(a, multiple) * multiple }

func rowMajor[T kernel.Element](data []T, stride int) kernel.MatrixOf[T] {
	return kernel.MatrixOf[T]{Data: data, RowStride: stride, ColStride: 1}
}
