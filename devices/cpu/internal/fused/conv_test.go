package fused

import (
	"fmt"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

func (p Conv) sizes() (y, x, w int) {
	return p.Batch * p.Filters * p.OutHeight * p.OutWidth, p.Batch * p.Channels * p.Height * p.Width,
		p.Filters * p.Channels / p.Groups * p.KernelHeight * p.KernelWidth
}

func conv64(p Conv, y []float64, x, w []float32) {
	source := func(axis, out, tap, size int) (int, bool) {
		at := out*p.Stride[axis] + tap*p.Dilation[axis] - p.PadBefore[axis]
		return at / p.InputDilation[axis], at >= 0 && at%p.InputDilation[axis] == 0 && at/p.InputDilation[axis] < size
	}
	channels, taps := p.Channels/p.Groups, p.KernelHeight*p.KernelWidth
	for i := range y {
		image := i / p.OutWidth / p.OutHeight
		filter := image % p.Filters
		first := image/p.Filters*p.Channels + filter/(p.Filters/p.Groups)*channels
		for tap := range taps {
			row, rowInside := source(0, i/p.OutWidth%p.OutHeight, tap/p.KernelWidth, p.Height)
			col, colInside := source(1, i%p.OutWidth, tap%p.KernelWidth, p.Width)
			for c := 0; c < channels && rowInside && colInside; c++ {
				y[i] += float64(x[((first+c)*p.Height+row)*p.Width+col]) * float64(w[(filter*channels+c)*taps+tap])
			}
		}
	}
}

func checkConv(c kerneltest.Case, p Conv) {
	ySize, xSize, wSize := p.sizes()
	x, w, want := c.Normal(xSize), c.Normal(wSize), make([]float64, ySize)
	conv64(p, want, x, w)
	c.Near(p, c.OnAnyThreads(p, func(t workers.Threads) []float32 {
		y := c.Poisoned(ySize)
		p.Forward(t, y, x, w)
		return y
	}), want, 3e-5)
}

// paddedConv pads a square kernel so that the image keeps its size at stride 1.
func paddedConv(batch, channels, height, width, filters, size, stride, groups int) Conv {
	return Conv{
		batch, channels, height, width, filters, size, size, kernel.CeilDiv(height, stride),
		kernel.CeilDiv(width, stride), groups,
		[2]int{stride, stride}, [2]int{size / 2, size / 2}, [2]int{1, 1}, [2]int{1, 1},
	}
}

func TestConv(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		pair := func(choices ...int) [2]int { return [2]int{c.Pick(choices...), c.Pick(choices...)} }
		for range 300 {
			groups := c.Pick(1, 1, 2, 3)
			checkConv(c, Conv{
				Batch: c.Pick(0, 1, 1, 1, 1, 2, 2), Channels: groups * c.Pick(0, 1, 1, 2, 3, 5),
				Filters: groups * c.Pick(0, 1, 1, 2, 3, 9),
				Height:  c.IntN(20), Width: c.IntN(24), OutHeight: c.IntN(20), OutWidth: c.IntN(24),
				KernelHeight: 1 + c.IntN(4), KernelWidth: 1 + c.IntN(4), Groups: groups,
				Stride: pair(1, 1, 2, 3, 4), PadBefore: pair(-2, 0, 1, 5), Dilation: pair(1, 1, 2, 7),
				InputDilation: pair(1, 1, 1, 2, 3, 4),
			})
		}
	})
}

func TestConvAcrossTiles(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		checkConv(c, paddedConv(1, 2, 3, 2*tilePixels+7, 3, 3, 1, 1))
		checkConv(c, paddedConv(2, 80, 17, 31, 2, 3, 1, 1))
		checkConv(c, paddedConv(1, 4, 45, 41, 8, 5, 2, 2))
		checkConv(c, paddedConv(1, 3, 5, 7, 2*tileFilters+5, 3, 1, 1))
	})
}

func BenchmarkConv(b *testing.B) {
	for _, p := range []Conv{
		paddedConv(16, 32, 32, 32, 64, 3, 1, 1), paddedConv(15, 30, 35, 35, 70, 3, 1, 1),
		paddedConv(8, 256, 14, 14, 256, 3, 1, 1),
		paddedConv(8, 64, 56, 56, 128, 3, 2, 1), paddedConv(8, 256, 28, 28, 128, 1, 1, 1),
		paddedConv(8, 64, 56, 56, 64, 3, 1, 64),
	} {
		b.Run(fmt.Sprint(p.Batch, p.Channels, p.Height, p.Filters, p.KernelHeight, p.Stride[0], p.Groups),
			func(b *testing.B) {
				ySize, xSize, wSize := p.sizes()
				y, x, w := make([]float32, ySize), kerneltest.Random(xSize), kerneltest.Random(wSize)
				kerneltest.Measure(b, 2*ySize*wSize/p.Filters, "GFLOP/s",
					func(t workers.Threads) { p.Forward(t, y, x, w) })
			})
	}
}
