package devicetest

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// toleranceOf is the error allowed in arithmetic of a dtype, relative to the largest element of a result, or to 1 if
// that is more.
func toleranceOf(d tensor.DType) float64 {
	if d.IsNarrowFloat() {
		return math.Ldexp(4, -d.Precision())
	}
	switch d {
	case tensor.F32:
		return 1e-5
	case tensor.F64:
		return 1e-12
	}
	return 0
}

// check runs a graph on d and on the reference evaluator. Each result has its own tolerance.
func check(t *testing.T, d device.Device, g *graph.Graph, args []*tensor.Tensor, tolerance func(result int) float64) {
	t.Helper()
	want := run(t, compile(t, eval.Device{}, g), g, args, 1)
	program := compile(t, d, g)
	got, threaded := run(t, program, g, args, 1), run(t, program, g, args, 3)
	for i := range want {
		difference := compare(got[i], want[i], tolerance(i))
		if difference != "" {
			t.Fatalf("result %d: %s, in\n%v", i, difference, g)
		}
		if !sameBits(got[i], threaded[i]) {
			t.Fatalf("result %d depends on the number of threads, in\n%v", i, g)
		}
	}
}

func compile(t *testing.T, d device.Device, g *graph.Graph) device.Program {
	t.Helper()
	before := g.String()
	program, err := d.Compile(eval.Graph{Graph: g, Context: t.Context()})
	if err != nil || g.String() != before {
		t.Fatalf("Compile gave error %v, or changed\n%s", err, before)
	}
	return program
}

// run returns the results of a program, after checking their types and that it kept the rules on memory.
func run(t *testing.T, program device.Program, g *graph.Graph, args []*tensor.Tensor, threads int) []*tensor.Tensor {
	t.Helper()
	borrowed := slices.Clone(args)
	for _, n := range g.Nodes {
		if constant, ok := n.Op.(graph.Literal); ok {
			borrowed = append(borrowed, constant.Literal())
		}
	}
	before := list.Map(borrowed, func(x *tensor.Tensor) []byte { return bytes.Clone(tensor.Data[byte](x)) })
	env := newEnv(t, t.Context(), threads)
	results, err := program.Run(t.Context(), env, args)
	if err != nil || len(results) != len(g.Results) {
		t.Fatalf("got %d results and error %v from\n%v", len(results), err, g)
	}
	for i, x := range borrowed {
		if !bytes.Equal(tensor.Data[byte](x), before[i]) {
			t.Fatalf("an argument or a constant, %v, was changed by\n%v", x.Type(), g)
		}
	}
	owners := slices.AppendSeq(borrowed, maps.Keys(env.live))
	for i, x := range results {
		if !x.Type().Equal(g.Results[i].Type) {
			t.Fatalf("result %d is %v, in\n%v", i, x.Type(), g)
		}
		if !slices.ContainsFunc(owners, func(owner *tensor.Tensor) bool { return sameMemory(x, owner) }) {
			t.Fatalf("result %d is not the whole of a live tensor from New, an argument or a constant, in\n%v", i, g)
		}
	}
	return results
}

func sameBits(x, y *tensor.Tensor) bool {
	return bytes.Equal(tensor.Data[byte](x), tensor.Data[byte](y))
}

// compare describes the first element that differs. Infinities and NaNs must be in the same places.
func compare(got, want *tensor.Tensor, tolerance float64) string {
	if sameBits(got, want) {
		return ""
	}
	if !want.DType().IsFloat() {
		return firstDifference(got.Ints(), want.Ints(), func(x, y int64) bool { return x == y })
	}
	wanted, scale := want.Floats(), 1.0
	for _, v := range wanted {
		if math.Abs(v) > scale && !math.IsInf(v, 0) {
			scale = math.Abs(v)
		}
	}
	return firstDifference(got.Floats(), wanted, func(x, y float64) bool {
		bothNaN := math.IsNaN(x) && math.IsNaN(y)
		return x == y || bothNaN || math.Abs(x-y) <= tolerance*scale
	})
}

func firstDifference[T any](got, want []T, agree func(x, y T) bool) string {
	for i := range want {
		if !agree(got[i], want[i]) {
			return fmt.Sprintf("element %d is %v, want %v", i, got[i], want[i])
		}
	}
	return ""
}
