package batch_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/batch"
	"github.com/tlua/tlua/runtime/tensor"
)

// run evaluates a graph with the reference kernels.
func run(t *testing.T, g *graph.Graph, args []*tensor.Tensor) []*tensor.Tensor {
	g = eval.Expand(t.Context(), g, nil)
	return graph.Walk(g, args, func(n *graph.Node, args []*tensor.Tensor) []*tensor.Tensor {
		if graph.Is[graph.LayoutHint](n.Op) {
			return args[:1]
		}
		results := list.Map(graph.Types(n.Results), tensor.New)
		if err := eval.Node(t.Context(), nil, n, results, args); err != nil {
			t.Fatal(err)
		}
		return results
	})
}

func stack(examples []*tensor.Tensor, sizes graph.Batch) *tensor.Tensor {
	all := tensor.New(tensor.Type{DType: examples[0].DType(), Shape: sizes.Shape(examples[0].Shape())})
	copy(tensor.Data[byte](all), slices.Concat(list.Map(examples, tensor.Data[byte])...))
	return all
}

// compare checks the batched graph against a run for each example. Draw gives a new value of a parameter, and only
// the parameters that isBatched accepts differ between examples.
func compare(t *testing.T, g *graph.Graph, draw func(param int) *tensor.Tensor, isBatched func(param int) bool) {
	sizes := graph.Batch{2, 3}
	examples := make([][]*tensor.Tensor, 6)
	b := graph.NewBuilder()
	var params []*graph.Value
	var args []*tensor.Tensor
	for i := range g.Params {
		arg := draw(i)
		values := slices.Repeat([]*tensor.Tensor{arg}, len(examples))
		if isBatched(i) {
			values = list.Map(values, func(*tensor.Tensor) *tensor.Tensor { return draw(i) })
			arg = stack(values, sizes)
		}
		for e := range examples {
			examples[e] = append(examples[e], values[e])
		}
		args = append(args, arg)
		params = append(params, b.Param(arg.Type(), nil, ""))
	}
	oneByOne := list.Map(examples, func(args []*tensor.Tensor) []*tensor.Tensor { return run(t, g, args) })
	near := func(x, y float64) bool { return x == y || math.Abs(x-y) <= 1e-5*(1+math.Abs(y)) || x != x && y != y }
	for i, got := range run(t, b.Build(batch.Inline(b, g, params, sizes)...), args) {
		want := stack(list.Map(oneByOne, func(results []*tensor.Tensor) *tensor.Tensor { return results[i] }), sizes)
		if !got.Type().Equal(want.Type()) || !slices.EqualFunc(got.Floats(), want.Floats(), near) {
			t.Errorf("result %d is\n%v\nwant\n%v", i, got, want)
		}
	}
}

// Each op of the table is batched on all its tensors at once, and then on each alone.
func TestEveryOpBatches(t *testing.T) {
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		for number, sample := range def.Samples {
			t.Run(fmt.Sprint(name, "/", number), func(t *testing.T) {
				r, b := rand.New(rand.NewPCG(1, 2)), graph.NewBuilder()
				var drawn []op.Sample
				args := op.Fill(sample, func(s op.Sample) *graph.Value {
					drawn = append(drawn, s)
					return b.Param(s.Tensor(r, tensor.F64).Type(), nil, "")
				})
				g := b.Build(def.Call(b, args...)...)
				first := len(g.Params) - len(drawn) // Before it comes the random stream, which all examples share.
				draw := func(param int) *tensor.Tensor {
					if param < first {
						return op.Seed(1)
					}
					return drawn[param-first].Tensor(r, tensor.F64)
				}
				compare(t, g, draw, func(param int) bool { return param >= first })
				for alone := range drawn {
					compare(t, g, draw, func(param int) bool { return param == first+alone })
				}
			})
		}
	}
}

// Only a gradient makes a GroupedOuter, so no sample of the table has one.
func TestTheGradientOfAGroupedMatmulBatches(t *testing.T) {
	def, _ := op.Lookup("grouped_matmul")
	r, b := rand.New(rand.NewPCG(1, 2)), graph.NewBuilder()
	var drawn []op.Sample
	y := def.Call(b, op.Fill(def.Samples[0], func(s op.Sample) *graph.Value {
		drawn = append(drawn, s)
		return b.Param(s.Tensor(r, tensor.F64).Type(), nil, "")
	})...)
	g := b.Build(y[0].Node.Op.(graph.Differentiable).Gradient(y[0].Node, y)...)
	draw := func(param int) *tensor.Tensor { return drawn[param].Tensor(r, tensor.F64) }
	for alone := range drawn {
		compare(t, g, draw, func(param int) bool { return param == alone })
	}
}
