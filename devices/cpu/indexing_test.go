package cpu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/workers"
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

// The layouts reach each kernel of package indexed: lines, short and long rows, and few or many updates for each place.
func TestGathersAndScattersOfEveryLayout(t *testing.T) {
	layouts := []struct{ outer, size, count, inner int }{
		{1, 1, 1, 1}, {1, 50, 1, 70}, {300, 9, 1, 130}, {3, 7, 20, 1}, {1, 5, 70_000, 1}, {2, 3, 17_000, 4},
		{2, 40, 33, 3}, {1, 300, 400, 170}, {2, 3000, 70, 9}, {3, 900, 30, 1}, {1, 2, 40, 700},
	}
	dtypes := []tensor.DType{tensor.F32, tensor.U8, tensor.BF16, tensor.I64, tensor.F64}
	for i, l := range layouts {
		for _, d := range []tensor.DType{dtypes[0], dtypes[1+i%4]} {
			table := func(s *script) *graph.Value { return s.integers(d, 0, 100, l.outer, l.size, l.inner) }
			updates := func(s *script) *graph.Value { return s.integers(d, 1, 4, l.outer, l.count, l.inner) }
			check := func(name string, f formula) { f.checkBits(t, fmt.Sprintf("%s of %v in %+v", name, d, l)) }

			lowest := -l.size * (i % 2) // Indices from the end take another way.
			for _, shape := range []tensor.Shape{
				{1, l.count, 1}, {l.outer, l.count, 1}, {1, l.count, l.inner}, {l.outer, l.count, l.inner},
			} {
				indices := func(s *script) *graph.Value { return s.integers(tensor.I32, lowest, l.size, shape...) }
				gathered := func(s *script) *graph.Value { return s.call("take_along", table(s), indices(s), 1) }
				check("take_along", gathered)
				check("put_along", func(s *script) *graph.Value {
					return s.call("put_along", table(s), indices(s), updates(s), 1)
				})
				if d.Size() >= 4 {
					check("the gradient of take_along", func(s *script) *graph.Value {
						n := gathered(s).Node
						return n.Op.(graph.Differentiable).Gradient(n, []*graph.Value{updates(s)})[0]
					})
				}
			}
			if d.Size() >= 4 {
				check("index_add", func(s *script) *graph.Value {
					return s.call("index_add", table(s), s.integers(tensor.I32, lowest, l.size, l.count), updates(s), 1)
				})
			}
		}
	}
}

// One by one in float32, the total would stop growing at 2²⁴ times the small term.
func TestManySmallUpdatesOfOneRowAddUp(t *testing.T) {
	const count, large = 3000, 1 << 24
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, table := range []tensor.Shape{{2, 1}, {2, 19}, {60_000, 1}, {1000, 43}} {
			sums := formula(func(s *script) *graph.Value {
				width, indices := table[1], s.integers(tensor.I32, 1, 2, count+1)
				updates := s.integers(tensor.F32, 1, 2, count+1, width)
				copy(tensor.Data[float32](s.args[1]), slices.Repeat([]float32{large}, width))
				return s.call("index", s.call("index_add", s.call("zeros", []int(table)), indices, updates), 1)
			}).run(c.T, newHeap())
			c.Same(table, tensor.Data[float32](sums), slices.Repeat([]float32{large + count}, table[1]))
		}
	})
}

func TestTheFirstIndexOutOfRangeIsReported(t *testing.T) {
	p, args := formula(func(s *script) *graph.Value {
		return s.call("take", s.f32(10), s.integers(tensor.I32, 0, 10, 200_000))
	}).compile(t)
	indices := tensor.Data[int32](args[1])
	indices[100_000], indices[199_999] = 77, 88
	_, err := p.Run(t.Context(), &heap{Threads: backwards{}}, args)
	if err == nil || !strings.Contains(err.Error(), "77") {
		t.Errorf("got the error %v, want one about index 77", err)
	}
}

func TestIndicesOfEveryWidthAreChecked(t *testing.T) {
	for _, d := range integerDTypes {
		lowest := -9
		if d.IsUnsigned() {
			lowest = 0
		}
		f := formula(func(s *script) *graph.Value { return s.call("take", s.f32(9), s.integers(d, lowest, 9, 40_000)) })
		f.checkBits(t, d)

		p, args := f.compile(t)
		for _, wrong := range []int64{9, -10, 1 << (8*d.Size() - 2)} {
			tensor.Store(args[1], 39_999, 1, []int64{wrong})
			_, err := p.Run(t.Context(), newHeap(), args)
			if err == nil || !strings.Contains(err.Error(), "out of range") {
				t.Errorf("the %v index %d gives the error %v", d, wrong, err)
			}
		}
	}
}

func TestAStreamedGather(t *testing.T) {
	const width = 131
	formula(func(s *script) *graph.Value {
		return s.call("take", s.input(tensor.F64, 7, width), s.integers(tensor.I32, 0, 7, streamedBytes/8/width+1))
	}).checkBits(t, "take")
}

// cancelling stands for threads whose run is cancelled just as they are given their first tasks.
type cancelling struct {
	workers.Threads
	cancel context.CancelFunc
}

func (c cancelling) For(int, func(int)) { c.cancel() }

func TestACancelledUpdateLeavesADonatedTableAsItWas(t *testing.T) {
	p, args := formula(func(s *script) *graph.Value {
		return s.call("update_slice", s.f32(1000, 400), s.f32(250, 400), []any{s.integers(tensor.I32, 0, 9), 0})
	}).compile(t)
	before := slices.Clone(args[0].Floats())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	env := &heap{Threads: cancelling{workers.Serial, cancel}}
	var undos []func()
	rights := list.With(make([]eval.Right, len(args)), 0, eval.OverwriteUndoably)
	_, err := p.RunInPlace(ctx, env, args, rights, func(undo func()) { undos = append(undos, undo) })
	for _, undo := range undos {
		undo()
	}
	if !errors.Is(err, context.Canceled) || !slices.Equal(args[0].Floats(), before) {
		t.Errorf("the table has changed, or the error %v is no cancellation", err)
	}
}

func TestTopKOfLongLines(t *testing.T) {
	for _, d := range []tensor.DType{tensor.F32, tensor.BF16, tensor.I64, tensor.U8} {
		for _, test := range []struct{ length, k, distinct int }{{512, 1, 3}, {1031, 8, 200}, {20_011, 5, 250}} {
			formula(func(s *script) *graph.Value {
				x := s.integers(d, 0, test.distinct, 3, test.length)
				if d == tensor.F32 {
					tensor.Data[float32](s.args[0])[test.length/2] = kerneltest.Poison
				}
				return s.call("topk", x, test.k).Node.Args[1] // The values are a gather at the indices.
			}).checkBits(t, []any{d, test})
		}
	}
}
