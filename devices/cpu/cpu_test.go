package cpu

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/devices/devicetest"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// TLUA_SIMD chooses the level that this runs at.
func TestConformance(t *testing.T) { devicetest.Run(t, Device{}) }

// These layouts are too rare for the random programs of the conformance suite.
func TestRareLayouts(t *testing.T) {
	for name, f := range map[string]formula{
		"a dying buffer that is read in two orders": func(s *script) *graph.Value {
			x := s.call("neg", s.f32(150, 150))
			return s.call("add", x, s.call("transpose", x))
		},
		"a sum of two sums of products": func(s *script) *graph.Value {
			product := func() any {
				return s.call("matmul", s.call("round", s.f32(9, 7)), s.call("round", s.f32(7, 5)))
			}
			return s.call("add", s.call("add", product(), product()), s.call("add", product(), product()))
		},
		"a streamed result, with more operands than its slow kernel prefetches": func(s *script) *graph.Value {
			const n = streamedBytes/4 + 37
			sign := s.call("round", s.call("tanh", s.call("round", s.f32(n))))
			return s.call("add", s.call("mul", sign, s.f32(n)), s.f32(n))
		},
		"a streamed result that takes over its operand": func(s *script) *graph.Value {
			return s.call("neg", s.call("reshape", s.call("abs", s.f32(streamedBytes/4/1001+1, 1001)), []int{-1}))
		},
		"a reduction over square tiles with ragged edges": func(s *script) *graph.Value {
			return s.call("sum", s.call("round", s.call("add", s.f32(70, 150), s.call("transpose", s.f32(150, 70)))), 1)
		},
	} {
		kerneltest.Case{T: t}.Near(name, tensor.Data[float32](f.run(t, newHeap())), f.reference(t).Floats(), 0)
	}
}

func TestArithmeticWithAScalarIsExact(t *testing.T) {
	values := []float32{0, float32(math.Copysign(0, -1)), 1, -1, 0.1, 1e-45, -1e-30, 3e38, float32(math.Inf(1)),
		float32(math.NaN())}
	for name, exact := range map[string]func(x, y float32) float32{
		"add": func(x, y float32) float32 { return x + y },
		"sub": func(x, y float32) float32 { return x - y },
		"mul": func(x, y float32) float32 { return x * y },
	} {
		for _, scalar := range values {
			got := formula(func(s *script) *graph.Value {
				x, y := s.f32(len(values)), s.f32()
				copy(tensor.Data[float32](s.args[0]), values)
				tensor.Data[float32](s.args[1])[0] = scalar
				return s.call("concat", []any{s.call(name, x, y), s.call(name, y, x)}, 0)
			}).run(t, newHeap())
			want := make([]float32, 2*len(values))
			for i, v := range values {
				want[i], want[len(values)+i] = exact(v, scalar), exact(scalar, v)
			}
			kerneltest.Case{T: t}.Same([]any{name, scalar}, tensor.Data[float32](got), want)
		}
	}
}

func TestSteps(t *testing.T) {
	for name, test := range map[string]struct {
		steps int
		formula
	}{
		"reshape": {0, func(s *script) *graph.Value { return s.call("reshape", s.f32(6, 4), []int{3, 8}) }},
		"chain with broadcasts": {1, func(s *script) *graph.Value {
			x := s.call("add", s.call("mul", s.call("transpose", s.f32(9, 7)), s.f32(7, 1)), s.f32(9))
			return s.call("cast", s.call("where", s.call("gt", x, 0), s.call("exp", x), 2), "bf16")
		}},
		"reduced chain": {1, func(s *script) *graph.Value {
			return s.call("sum", s.call("mul", s.f32(9, 7), s.f32(9, 7)), 0)
		}},
		"product of views": {1, func(s *script) *graph.Value {
			return s.call("matmul", s.call("transpose", s.f32(9, 7)), s.call("slice", s.f32(9, 8), 1, 2, 6))
		}},
		"transposed product": {1, func(s *script) *graph.Value {
			return s.call("transpose", s.call("matmul", s.f32(9, 7), s.f32(7, 5)))
		}},
		"attention between reshapes": {1, func(s *script) *graph.Value {
			swap := []int{0, 2, 1, 3}
			heads := func() any {
				return s.call("transpose", s.call("reshape", s.f32(2, 5, 12), []int{2, 5, 3, 4}), swap)
			}
			return s.call("reshape", s.call("transpose", s.call("attention", heads(), heads(), heads()), swap),
				[]int{2, 5, 12})
		}},
	} {
		if p, _ := test.compile(t); len(p.steps) != test.steps {
			t.Errorf("%s takes %d steps, want %d", name, len(p.steps), test.steps)
		}
	}
}

func TestASumOfMatmulsAccumulates(t *testing.T) {
	matmul := func(s *script) *graph.Value { return s.call("matmul", s.f32(9, 7), s.f32(7, 5)) }
	for name, test := range map[string]struct {
		accumulating int
		formula
	}{
		"three terms": {2, func(s *script) *graph.Value {
			return s.call("add", s.call("add", matmul(s), matmul(s)), matmul(s))
		}},
		"the later term first": {1, func(s *script) *graph.Value {
			earlier := matmul(s)
			return s.call("add", matmul(s), earlier)
		}},
		"a term with another reader": {0, func(s *script) *graph.Value {
			shared := matmul(s)
			return s.call("mul", s.call("add", shared, matmul(s)), shared)
		}},
		"a scalar term": {0, func(s *script) *graph.Value {
			return s.call("add", s.call("matmul", s.f32(7), s.f32(7)), matmul(s))
		}},
	} {
		p, _ := test.compile(t)
		accumulating := 0
		for _, planned := range p.steps {
			if s, ok := planned.step.(*matmulStep); ok && s.accumulate {
				accumulating++
			}
		}
		if accumulating != test.accumulating {
			t.Errorf("%s: %d matmuls accumulate, want %d", name, accumulating, test.accumulating)
		}
	}
}

func TestPeakMemory(t *testing.T) {
	const n, matrix = 32, 32 * 32 * 4
	for name, test := range map[string]struct {
		matrices int
		formula
	}{
		"in place": {1, func(s *script) *graph.Value {
			x := s.call("matmul", s.f32(n, n), s.f32(n, n))
			return s.call("exp", s.call("rms_norm", s.call("softmax", s.call("tanh", x)), s.f32(n)))
		}},
		"sum of products": {1, func(s *script) *graph.Value {
			product := func() *graph.Value { return s.call("matmul", s.f32(n, n), s.f32(n, n)) }
			return s.call("add", s.call("add", product(), product()), product())
		}},
		"running total": {2, func(s *script) *graph.Value {
			total := s.f32(n, n)
			for range 20 {
				total = s.call("add", total, s.call("matmul", s.f32(n, n), s.f32(n, n)))
			}
			return total
		}},
	} {
		env := newHeap()
		test.run(t, env)
		if env.peak != test.matrices*matrix || env.live != matrix {
			t.Errorf("%s took %d bytes and kept %d, want %d and %d", name, env.peak, env.live, test.matrices*matrix,
				matrix)
		}
	}
}

// allocationCounter is a heap that counts the buffers that it hands out.
type allocationCounter struct {
	*heap
	count int
}

func (a *allocationCounter) New(t tensor.Type) *tensor.Tensor {
	a.count++
	return a.heap.New(t)
}

func TestAChainOfSmallProductsTakesTwoBuffers(t *testing.T) {
	p, args := formula(func(s *script) *graph.Value {
		x := s.f32(1, 8)
		for range 10 {
			x = s.call("matmul", x, s.f32(8, 8))
		}
		return x
	}).compile(t)
	env := &allocationCounter{heap: newHeap()}
	if _, err := p.Run(t.Context(), env, args); err != nil || env.count != 2 || env.live != 8*4 {
		t.Errorf("it allocated %d buffers and kept %d bytes, with the error %v", env.count, env.live, err)
	}
}

func TestFailedRunFreesEverything(t *testing.T) {
	p, args := formula(func(s *script) *graph.Value {
		x := s.call("matmul", s.f32(4, 4), s.f32(4, 4))
		return s.call("take", x, s.call("add", s.input(tensor.I32, 3), 100))
	}).compile(t)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, ctx := range []context.Context{t.Context(), cancelled} {
		env := newHeap()
		_, err := p.Run(ctx, env, args)
		if err == nil || errors.Is(err, context.Canceled) != (ctx == cancelled) || env.peak == 0 || env.live != 0 {
			t.Errorf("got error %v, with %d of %d bytes not freed", err, env.live, env.peak)
		}
	}
}

// Adding this many tenths one after another in float32 is wrong by more than a percent.
func TestLongSumsAreAccurate(t *testing.T) {
	const count = 1 << 22
	for _, test := range []struct{ shape, axes []int }{{[]int{count}, []int{0}}, {[]int{2, count}, []int{1}},
		{[]int{count, 3}, []int{0}}} {
		sums := formula(func(s *script) *graph.Value {
			return s.call("sum", s.call("full", test.shape, 0.1), test.axes)
		}).run(t, newHeap())
		for _, sum := range sums.Floats() {
			if math.Abs(sum/(count*0.1)-1) > 2e-6 {
				t.Errorf("axes %v of %v sum to %v, want %v", test.axes, test.shape, sum, count*0.1)
			}
		}
	}
}

func TestChainOfManyGroups(t *testing.T) {
	const links = 50_000
	_, args := chain(0).build()
	want, y := slices.Clone(args[0].Floats()), args[1].Floats()
	for i := range links * len(want) {
		want[i%len(want)] = math.Tanh(want[i%len(want)] + y[i%len(want)])
	}
	env := newHeap()
	kerneltest.Case{T: t}.Near("chain", tensor.Data[float32](chain(links).run(t, env)), want, 1e-6)
	if env.peak != args[0].Type().Bytes() {
		t.Errorf("the chain took %d bytes, want one vector", env.peak)
	}
}
