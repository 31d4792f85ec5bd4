package cpu

import (
	"fmt"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// The shapes have enough tiles for their loads to be planned as shuffles, and ragged edges.
func TestMovesOfEveryWidth(t *testing.T) {
	moves := map[string][]any{
		"transpose": {},
		"flip":      {1},
		"roll":      {2, 1},
		"slice":     {1, 1, 3000, 2},
		"pad":       {[]any{[]int{1, 0}, []int{2, 3}}},
	}
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, d := range []tensor.DType{tensor.U8, tensor.I16, tensor.F32, tensor.I64} {
			for _, shape := range []tensor.Shape{{22_003, 3}, {3, 22_003}, {251, 267}} {
				for name, args := range moves {
					formula(func(s *script) *graph.Value {
						return s.call(name, append([]any{s.integers(d, 0, 250, shape...)}, args...)...)
					}).checkBits(c.T, fmt.Sprint(name, " of ", d, shape))
				}
			}
		}
	})
}
