package cpu

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

type options = map[string]any

// A script builds a graph and its arguments.
type script struct {
	*graph.Builder
	args []*tensor.Tensor
}

// input adds a parameter of small random numbers.
func (s *script) input(d tensor.DType, shape ...int) *graph.Value {
	x, values := tensor.New(tensor.Type{DType: d, Shape: shape}), make([]float64, tensor.Shape(shape).Size())
	r := rand.New(rand.NewPCG(1, uint64(len(s.args))))
	for i := range values {
		values[i] = 4*r.Float64() - 2
	}
	x.SetFloats(values)
	s.args = append(s.args, x)
	return s.Param(x.Type(), nil, "")
}

func (s *script) f32(shape ...int) *graph.Value { return s.input(tensor.F32, shape...) }

func (s *script) call(name string, args ...any) *graph.Value { return s.callAll(name, args...)[0] }

func (s *script) callAll(name string, args ...any) []*graph.Value {
	def, err := op.Lookup(name)
	if err != nil {
		panic(err)
	}
	return def.Call(s.Builder, args...)
}

type formula func(s *script) *graph.Value

func (f formula) build() (*graph.Graph, []*tensor.Tensor) {
	s := &script{Builder: graph.NewBuilder()}
	g := s.Build(f(s))
	if g.Draws {
		g.Results, s.args = g.Results[1:], slices.Insert(s.args, 0, op.Seed(1))
	}
	g.Nodes = g.Needed(context.Background())
	return g, s.args
}

func (f formula) compile(t testing.TB) (*program, []*tensor.Tensor) {
	g, args := f.build()
	p, err := Device{}.Compile(eval.Graph{Graph: g, Context: context.Background()})
	if err != nil {
		t.Fatal(err)
	}
	return p.(*program), args
}

func (f formula) run(t *testing.T, env *heap) *tensor.Tensor {
	p, args := f.compile(t)
	results, err := p.Run(context.Background(), env, args)
	if err != nil {
		t.Fatal(err)
	}
	return results[0]
}

// integers adds a parameter of whole numbers from low up to but not including high. Their sums are exact in any order.
func (s *script) integers(d tensor.DType, low, high int, shape ...int) *graph.Value {
	x, values := tensor.New(tensor.Type{DType: d, Shape: shape}), make([]float64, tensor.Shape(shape).Size())
	r := rand.New(rand.NewPCG(2, uint64(len(s.args))))
	for i := range values {
		values[i] = float64(low + r.IntN(high-low))
	}
	x.SetFloats(values)
	s.args = append(s.args, x)
	return s.Param(x.Type(), nil, "")
}

// checkBits fails unless the CPU device gives the bits of the reference evaluator, on one thread and on several.
func (f formula) checkBits(t *testing.T, what any) {
	t.Helper()
	g, args := f.build()
	run := func(d device.Device, threads workers.Threads) []byte {
		p, err := d.Compile(eval.Graph{Graph: g, Context: t.Context()})
		if err != nil {
			t.Fatal(what, err)
		}
		results, err := p.Run(t.Context(), poisonedHeap{&heap{Threads: threads}}, args)
		if err != nil {
			t.Fatal(what, err)
		}
		return tensor.Data[byte](results[0])
	}
	want := run(eval.Device{}, workers.Serial)
	for _, threads := range []workers.Threads{workers.Serial, backwards{}} {
		if !slices.Equal(run(Device{}, threads), want) {
			t.Fatalf("%v differs from its reference kernels on %d threads", what, threads.Count())
		}
	}
}

// backwards stands for several threads, and runs the last task first.
type backwards struct{}

func (backwards) Count() int { return 3 }

func (backwards) For(n int, task func(i int)) {
	for i := range n {
		task(n - 1 - i)
	}
}

// poisonedHeap hands out memory that is not zero.
type poisonedHeap struct{ *heap }

func (h poisonedHeap) New(t tensor.Type) *tensor.Tensor {
	x := h.heap.New(t)
	bytes := tensor.Data[byte](x)
	for i := range bytes {
		bytes[i] = 0x55
	}
	return x
}

// reference runs f on the reference evaluator.
func (f formula) reference(t *testing.T) *tensor.Tensor {
	g, args := f.build()
	p, err := eval.Device{}.Compile(eval.Graph{Graph: g, Context: t.Context()})
	if err != nil {
		t.Fatal(err)
	}
	results, err := p.Run(t.Context(), newHeap(), args)
	if err != nil {
		t.Fatal(err)
	}
	return results[0]
}

// heap is a [device.Env] that recycles tensors and counts bytes.
type heap struct {
	workers.Threads
	free       []*tensor.Tensor
	live, peak int
}

func newHeap() *heap { return &heap{Threads: workers.Serial} }

func (h *heap) New(t tensor.Type) *tensor.Tensor {
	h.live += t.Bytes()
	h.peak = max(h.peak, h.live)
	for i, x := range slices.Backward(h.free) {
		if x.Type().Equal(t) {
			h.free = slices.Delete(h.free, i, i+1)
			return x
		}
	}
	return tensor.New(t)
}

func (h *heap) Free(x *tensor.Tensor) {
	h.live -= x.Type().Bytes()
	h.free = append(h.free, x)
}
