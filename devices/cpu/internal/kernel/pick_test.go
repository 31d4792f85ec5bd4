package kernel_test

import (
	"bytes"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
)

func TestAShuffleFlipsElementsOfEverySize(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, size := range []int{1, 2, 4, 8} {
			n := 16 + c.IntN(100)
			src, places, want := make([]byte, n*size), make([]int32, n), []byte{}
			for i := range src {
				src[i] = byte(c.Uint32())
			}
			for i := range places {
				places[i] = int32(n - 1 - i)
				want = append(want, src[(n-1-i)*size:][:size]...)
			}
			shuffle := kernel.NewShuffle(places, size)
			if isPortable := kernel.WholeVectors[float32](1) == 1; shuffle == nil && isPortable {
				return
			}
			got := make([]byte, len(want))
			shuffle.Run(got, src, 0)
			if !bytes.Equal(got, want) {
				c.Errorf("%d elements of %d bytes: got %v, want %v", n, size, got, want)
			}
		}
	})
}

func TestAGatherPicksFromEachPlane(t *testing.T) {
	const planes, planeSize = 3, 300
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, stride := range []int{1, 2, 3} {
			src, places := c.Normal(planes*planeSize), make([]int, kernel.WholeVectors[float32](70))
			want := make([]float32, planes*len(places))
			for i := range places {
				places[i] = kernel.Padding
				if c.IntN(5) == 0 {
					continue
				}
				places[i] = i * stride
				for plane := range planes {
					want[plane*len(places)+i] = src[plane*planeSize+places[i]]
				}
			}
			got := c.Poisoned(len(want))
			kernel.NewGather[float32](places).Run(got, len(places), src, planeSize, planes)
			c.Same(stride, got, want)
		}
	})
}
