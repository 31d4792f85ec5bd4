package cpu

import (
	"math"
	"math/cmplx"
	"testing"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// These lengths take each radix, Cooley and Tukey's step (8505), Bluestein's method (67), and both (134).
var fftLengths = []int{1, 2, 3, 4, 30, 61, 64, 67, 134, 400, 8505}

func TestRealFFTAgreesWithGonum(t *testing.T) {
	const rows = 17 // One more than the lanes.
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, n := range fftLengths {
			spectrum := formula(func(s *script) *graph.Value {
				parts := s.callAll("rfft", s.f32(rows, n))
				return s.call("stack", []any{parts[0], parts[1]}, -1)
			})
			_, args := spectrum.build()
			x, got, reference := args[0].Floats(), spectrum.run(c.T, newHeap()).Floats(), fourier.NewFFT(n)
			for row := range rows {
				for k, want := range reference.Coefficients(nil, x[row*n:][:n]) {
					at := 2 * (row*(n/2+1) + k)
					if off := cmplx.Abs(complex(got[at], got[at+1]) - want); !(off <= 2e-6*math.Sqrt(float64(n))) {
						c.Fatalf("length %d, row %d: frequency %d is off by %g", n, row, k, off)
					}
				}
			}
		}
	})
}

func TestInverseRealFFTUndoesIt(t *testing.T) {
	for d, tolerance := range map[tensor.DType]float64{tensor.F32: 4e-6, tensor.F64: 1e-13} {
		for _, n := range fftLengths {
			largestError := formula(func(s *script) *graph.Value {
				x := s.input(d, 3, n)
				parts := s.callAll("rfft", x)
				back := s.call("irfft", parts[0], parts[1], options{"n": n})
				return s.call("max", s.call("abs", s.call("sub", back, x)))
			}).run(t, newHeap()).Floats()[0]
			if !(largestError <= tolerance) {
				t.Errorf("%v of length %d comes back off by %g", d, n, largestError)
			}
		}
	}
}
