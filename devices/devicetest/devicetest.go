// Package devicetest is the suite of tests that every device passes, a host's included.
package devicetest

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// Run compares a device with the reference evaluator, on every op, on its gradient and on seeded
// random programs. It also checks the rules of [device.Program] on memory, errors, cancellation and
// concurrent use, and that results do not depend on the number of threads.
//
// Arithmetic that IEEE 754 rounds correctly, and sums that are exact in any order, must agree
// exactly. Other results may differ by a few roundings of their dtype.
func Run(t *testing.T, d device.Device) {
	t.Run("ops", func(t *testing.T) { testOps(t, d) })
	t.Run("programs", func(t *testing.T) { testPrograms(t, d) })
	t.Run("padding", func(t *testing.T) { testPadding(t, d) })
	t.Run("fault", func(t *testing.T) { testFault(t, d) })
	t.Run("cancel", func(t *testing.T) { testCancel(t, d) })
	t.Run("concurrent", func(t *testing.T) { testConcurrent(t, d) })
}

// testPadding checks that a convolution multiplies the zeros of its padding, as it does any others.
func testPadding(t *testing.T, d device.Device) {
	for _, float := range list.Filter(floatDTypes, tensor.DType.HasInfinity) {
		e := newExample(0)
		images := e.drawn(float, tensor.Shape{1, 1, 3, 3}, func() float64 { return 1 })
		weights := e.drawn(float, tensor.Shape{1, 1, 3, 3}, func() float64 { return math.Inf(1) })
		g, args := e.build(e.call("conv2d", images, weights, options{"padding": 1}))
		got := run(t, compile(t, d, g), g, args, 1)[0].Floats()
		for i, v := range got {
			touchesPadding := i != len(got)/2
			if touchesPadding && !math.IsNaN(v) || !touchesPadding && !math.IsInf(v, 1) {
				t.Fatalf("infinite %v weights gave %v, want NaN around one infinity", float, got)
			}
		}
	}
}

// testFault checks that an error names its line, and the first bad element whichever thread meets one first.
func testFault(t *testing.T, d device.Device) {
	const count = 50_000
	indices := make([]int32, count)
	indices[count/3], indices[count-1] = 77, 88
	e := newExample(0)
	origin := graph.Origin{File: "script.lua", Line: 3, Op: "take"}
	e.Origin = origin
	bad, _ := tensor.FromSlice(indices)
	g, args := e.build(e.call("take", e.normal(tensor.F32, 5), e.param(bad)))
	_, err := compile(t, d, g).Run(t.Context(), newEnv(t, t.Context(), 3), args)
	fault, ok := errors.AsType[*graph.Error](err)
	if !ok || fault.Origin != origin || !strings.Contains(err.Error(), "index 77 ") {
		t.Errorf("got error %v, want a graph.Error from %s about index 77", err, origin.Where())
	}
}

// layers is a program of many steps, which no device finishes with its first tensor.
func layers() (*graph.Graph, []*tensor.Tensor) {
	e := newExample(0)
	x, w := e.normal(tensor.F32, 200, 64), e.normal(tensor.F32, 64, 64)
	for range 4 {
		x = e.call("softmax", e.call("tanh", e.call("matmul", x, w)))
	}
	return e.build(e.call("sum", x, 0))
}

func testCancel(t *testing.T, d device.Device) {
	g, args := layers()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	env := newEnv(t, ctx, 3)
	env.onNew = cancel
	if _, err := compile(t, d, g).Run(ctx, env, args); !errors.Is(err, context.Canceled) {
		t.Errorf("a run that was cancelled at its first allocation gave error %v", err)
	}
}

func testConcurrent(t *testing.T, d device.Device) {
	g, args := layers()
	program := compile(t, d, g)
	want := run(t, program, g, args, 1)
	got, errs := make([][]*tensor.Tensor, 4), make([]error, 4)
	var runs sync.WaitGroup
	for i := range got {
		runs.Go(func() { got[i], errs[i] = program.Run(t.Context(), newEnv(t, t.Context(), 2), args) })
	}
	runs.Wait()
	for i, results := range got {
		if errs[i] != nil || !sameBits(results[0], want[0]) {
			t.Errorf("a concurrent run gave %v and error %v, want %v", results, errs[i], want)
		}
	}
}
