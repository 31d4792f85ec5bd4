package cpu

import (
	"fmt"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

func TestRunningTotalsAreThoseOfTheReferenceKernel(t *testing.T) {
	ops := []graph.Op{op.CumSum{Axis: 1}, op.CumSum{Axis: 1, Reverse: true}, op.CumProd{Axis: 1}}
	shapes := []tensor.Shape{{1, 17_000, 1}, {37, 301, 1}, {40, 5, 1}, {2, 700, 3}, {3, 41, 37}, {1, 5, 2101}}
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, d := range []tensor.DType{tensor.F32, tensor.BF16, tensor.F64, tensor.U32, tensor.I64} {
			for _, shape := range shapes {
				for _, o := range ops {
					formula(func(s *script) *graph.Value {
						return s.Apply(o, s.input(d, shape...))[0]
					}).checkBits(c.T, fmt.Sprintf("%s %+v of %v%v", o.Name(), o, d, shape))
				}
			}
		}
	})
}
