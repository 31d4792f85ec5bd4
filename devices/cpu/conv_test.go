package cpu

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/tensor"
)

// A convCase is a convolution with the shapes of its arguments.
type convCase struct {
	op.Conv
	images, kernel tensor.Shape
}

// sameSize pads a square kernel so that square images keep their size at a stride of 1.
func sameSize(batch, channels, side, filters, size, stride, groups int) convCase {
	pair := func(n int) []int { return []int{n, n} }
	return convCase{
		op.Conv{
			Stride: pair(stride), PadBefore: pair(size / 2), PadAfter: pair(size / 2),
			Dilation: pair(1), InputDilation: pair(1), Groups: groups,
		},
		tensor.Shape{batch, channels, side, side}, tensor.Shape{filters, channels / groups, size, size},
	}
}

// pass returns the convolution as pass 0, and its gradients by the images and the kernel as passes 1 and 2.
func (c convCase) pass(number int, input func(s *script, shape tensor.Shape) *graph.Value) formula {
	return func(s *script) *graph.Value {
		y := s.Apply(c.Conv, input(s, c.images), input(s, c.kernel))[0]
		if number == 0 {
			return y
		}
		return c.Gradient(y.Node, []*graph.Value{input(s, y.Shape)})[number-1]
	}
}

// check uses whole numbers, whose sums are exact in any order.
func (c convCase) check(t *testing.T, pass int, d tensor.DType) {
	f := c.pass(pass, func(s *script, shape tensor.Shape) *graph.Value {
		return s.integers(d, -3, 4, shape...)
	})
	kerneltest.EachLevel(t, func(level kerneltest.Case) { f.checkBits(level.T, []any{pass, c, d}) })
}

func randomConv(r kerneltest.Case) convCase {
	groups, channels := r.Pick(1, 1, 2, 3), r.Pick(1, 2, 3, 5)
	c := convCase{
		op.Conv{Groups: groups},
		tensor.Shape{r.Pick(1, 2, 5), groups * channels}, tensor.Shape{groups * r.Pick(1, 2, 3, 7, 17), channels},
	}
	rank := r.Pick(1, 2, 2, 3)
	longest := []int{1: 90, 2: 14, 3: 5}[rank]
	for range rank {
		c.images, c.kernel = append(c.images, 1+r.IntN(longest)), append(c.kernel, 1+r.IntN(4))
		c.Stride, c.Dilation = append(c.Stride, r.Pick(1, 1, 2, 3, 4)), append(c.Dilation, r.Pick(1, 1, 1, 2, 3))
		c.PadBefore, c.PadAfter = append(c.PadBefore, r.Pick(-1, 0, 1, 5)), append(c.PadAfter, r.Pick(0, 1, 3))
		c.InputDilation = append(c.InputDilation, r.Pick(1, 1, 1, 1, 2, 3, 4))
	}
	return c
}

func TestRandomConvolutions(t *testing.T) {
	r := kerneltest.Seeded(t)
	dtypes := []tensor.DType{tensor.F32, tensor.F32, tensor.F32, tensor.F64, tensor.F64, tensor.I32, tensor.I64}
	for i := 0; i < 300; {
		c := randomConv(r)
		results, _ := c.Infer([]tensor.Type{{Shape: c.images}, {Shape: c.kernel}})
		if work := results[0].Shape.Size() * c.kernel[1:].Size(); work > 0 && work < 50_000 {
			c.check(t, i%3, dtypes[i%len(dtypes)])
			i++
		}
	}
}

// These have several tiles, parts of the filters, runs of channels or shares of the sums.
func TestLargeConvolutions(t *testing.T) {
	longRows := sameSize(1, 2, 3, 3, 3, 1, 1)
	longRows.images[3] = 2100
	manyEdges := convCase{
		op.Conv{
			Stride: []int{1}, PadBefore: []int{1 << 15}, PadAfter: []int{1 << 15},
			Dilation: []int{1 << 11}, InputDilation: []int{1}, Groups: 1,
		},
		tensor.Shape{1, 1, 3000}, tensor.Shape{1, 1, 16},
	}
	pool := workers.New(3)
	defer pool.Close()
	for _, c := range []convCase{
		longRows, sameSize(2, 70, 18, 2, 3, 1, 1), sameSize(3, 4, 45, 8, 5, 2, 2), sameSize(1, 3, 16, 200, 3, 1, 1),
		sameSize(41, 5, 5, 18, 3, 1, 1), sameSize(3, 24, 14, 24, 7, 1, 24), sameSize(1, 2, 96, 3, 16, 16, 1),
		sameSize(1, 1, 40, 1, 31, 1, 1), manyEdges,
	} {
		for pass := range 3 {
			c.check(t, pass, tensor.F32)
			f := c.pass(pass, func(s *script, shape tensor.Shape) *graph.Value { return s.f32(shape...) })
			if !slices.Equal(f.run(t, newHeap()).Floats(), f.run(t, &heap{Threads: pool}).Floats()) {
				t.Errorf("pass %d of %+v depends on the threads", pass, c)
			}
		}
	}
}

func BenchmarkConv(b *testing.B) {
	for _, c := range []convCase{
		sameSize(16, 32, 32, 64, 3, 1, 1), sameSize(8, 256, 7, 256, 3, 1, 1), sameSize(4, 64, 56, 128, 3, 2, 1),
		sameSize(8, 128, 28, 128, 1, 1, 1), sameSize(2, 3, 224, 64, 7, 2, 1), sameSize(8, 128, 56, 128, 3, 1, 128),
		sameSize(8, 192, 14, 192, 7, 1, 192), sameSize(4, 96, 56, 96, 3, 2, 96),
	} {
		results, _ := c.Infer([]tensor.Type{{Shape: c.images}, {Shape: c.kernel}})
		flops := 2 * results[0].Shape.Size() * c.kernel[1:].Size()
		for pass, name := range []string{"forward", "images", "kernel"} {
			f := c.pass(pass, func(s *script, shape tensor.Shape) *graph.Value { return s.f32(shape...) })
			title := fmt.Sprint(name, c.images, c.kernel, c.Stride[0])
			b.Run(title, func(b *testing.B) { measure(b, f, flops, "GFLOP/s") })
		}
	}
}
