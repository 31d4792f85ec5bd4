package plan

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The tests of this file cover the partitioner and the simulator too, since the planner is built on both.

// workloads returns long jobs by name. Each has about as many ops, passes or devices as its size.
func workloads(size int) map[string]func(ctx context.Context) {
	backend := openBackend("h100_1048576")
	small, large := must(mesh.Parse("x=2")), must(mesh.Parse(fmt.Sprint("x=", size)))
	chain, stages, wide := transposeChain(small, size), longPipeline(size), transposeChain(large, 6)
	partition := func(g *graph.Graph) func(ctx context.Context) {
		return func(ctx context.Context) { spmd.Partition(ctx, g, spmd.Options{}) }
	}
	simulate := func(g *graph.Graph) func(ctx context.Context) {
		distributed := spmd.Partition(context.Background(), g, spmd.Options{})
		return func(ctx context.Context) {
			predict.Run(ctx, distributed, backend, predict.Options{Stack: hardware.Compiled(), Advise: true})
			predict.HostPeak(ctx, distributed)
		}
	}
	return map[string]func(ctx context.Context){
		"partition ops":    partition(chain),
		"simulate ops":     simulate(chain),
		"simulate stages":  simulate(stages),
		"simulate devices": simulate(wide),
		"plan ops": func(ctx context.Context) {
			Search(ctx, programOf(chain), Options{Backend: backend, MemoryLimit: backend.Model.Spec().Memory})
		},
	}
}

// transposeChain needs an all-to-all for each three of its ops. The mesh does not divide the matrix.
func transposeChain(m *mesh.Mesh, ops int) *graph.Graph {
	b, side := newTracer(), 2*m.Size()+1
	w := b.param(must(m.Spec("x,-")), side, side)
	x := w
	for range ops / 3 {
		x = b.call("sin", b.call("add", w, b.call("transpose", x)))
	}
	return b.Build(x)
}

// longPipeline has some number of passes, in as many stages as a pipeline may have.
func longPipeline(passes int) *graph.Graph {
	stages := min(passes/10, 4096)
	b, m := newTracer(), must(mesh.Parse(fmt.Sprintf("pp=%d,dp=2", stages)))
	o := op.Pipeline{Mesh: m, MicroBatches: passes / stages, Accumulator: tensor.F32}
	batch, weights := b.param(nil, o.MicroBatches, 4), b.param(nil, 1, stages, 4, 4)
	first := func(_, batch, _ []*graph.Value) []*graph.Value { return batch }
	layer := func(x, _, w []*graph.Value) []*graph.Value { return []*graph.Value{b.call("matmul", x[0], w[0])} }
	last := func(x, _, _ []*graph.Value) []*graph.Value { return []*graph.Value{b.call("sum", x[0])} }
	parts := []op.Link{{Body: first}, {Stack: []*graph.Value{weights}, Body: layer}, {Chunk: stages - 1, Body: last}}
	return b.Build(op.Chain(b.Builder, o, []*graph.Value{batch}, parts))
}

// watchedContext calls a function each time that a pass asks whether to stop.
type watchedContext struct {
	context.Context
	asked func() error
}

func (c watchedContext) Err() error { return c.asked() }

// runUntil cancels a job at one of its checks, and returns how many it made.
func runUntil(job func(context.Context), cancelAt int) (checks int, err error) {
	defer graph.Catch(&err)
	job(watchedContext{context.Background(), func() error {
		checks++
		if checks >= cancelAt {
			return context.Canceled
		}
		return nil
	}})
	return checks, nil
}

func TestLongJobsStopAtTheirNextCheck(t *testing.T) {
	const size = 300
	for name, job := range workloads(size) {
		t.Run(name, func(t *testing.T) {
			total, err := runUntil(job, math.MaxInt)
			if err != nil || total < size {
				t.Fatalf("it made %d checks for a size of %d, and ended with %v", total, size, err)
			}
			for _, cancelAt := range []int{1, total / 3, total / 2} {
				checks, err := runUntil(job, cancelAt)
				if !errors.Is(err, context.Canceled) || checks != cancelAt {
					t.Errorf("cancelled at check %d, it went on to %d and ended with %v", cancelAt, checks, err)
				}
			}
		})
	}
}

// BenchmarkCancellation gives the longest time for which a large job does not look at its context.
func BenchmarkCancellation(b *testing.B) {
	for name, job := range workloads(300_000) {
		b.Run(name, func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				last := time.Now()
				lap := func() error {
					now := time.Now()
					longest, last = max(longest, now.Sub(last)), now
					return nil
				}
				job(watchedContext{b.Context(), lap})
				_ = lap()
			}
			b.ReportMetric(longest.Seconds()*1e3, "longest-ms")
		})
	}
}
