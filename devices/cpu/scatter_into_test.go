package cpu

import (
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

func TestASparseScatterAddsInPlace(t *testing.T) {
	const rows, width, large = 100, 3, 1 << 24
	f := formula(func(s *script) *graph.Value {
		table, indices, updates := s.f32(rows, width), s.input(tensor.I32, 3), s.f32(3, width)
		s.args[0].SetFloats(slices.Repeat([]float64{large}, rows*width))
		s.args[1].SetInts([]int64{7, 2, 7})
		s.args[2].SetFloats([]float64{1, 1, 1, 2, 4, 6, 1, 1, 1}) // Each 1 alone would be rounded away.
		return s.call("index_add", table, indices, updates, 0)
	})
	if p, _ := f.compile(t); !slices.Equal(p.updates, []int{0}) {
		t.Errorf("the program can update the arguments %v, want the table", p.updates)
	}
	want := slices.Repeat([]float64{large}, rows*width)
	copy(want[2*width:], []float64{large + 2, large + 4, large + 6})
	copy(want[7*width:], []float64{large + 2, large + 2, large + 2})
	if got := f.run(t, newHeap()).Floats(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
