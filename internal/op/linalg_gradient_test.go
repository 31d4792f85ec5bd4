package op_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

func addOp(b *graph.Builder, name string, args ...any) *graph.Value {
	results, _ := trace(b, name, args...)
	return results[0]
}

// randomLoss is a sum of the values, with random weights.
func randomLoss(b *graph.Builder, r *rand.Rand, values []*graph.Value) *graph.Value {
	loss := op.Zeros(b, tensor.Type{DType: tensor.F64})
	for _, v := range values {
		weights := b.Apply(op.Constant{Value: randomTensor(r, v.Shape...)})[0]
		loss = addOp(b, "add", loss, addOp(b, "sum", addOp(b, "mul", v, weights)))
	}
	return loss
}

// gradients runs the ops' own rules backward, from a loss to each parameter.
func gradients(b *graph.Builder, loss *graph.Value) []*graph.Value {
	g := b.Build(loss)
	known := map[*graph.Value]*graph.Value{loss: addOp(b, "tensor", 1, "f64")}
	for _, n := range slices.Backward(g.Needed(context.Background())) {
		dy := list.Map(n.Results, func(v *graph.Value) *graph.Value { return known[v] })
		rule, ok := n.Op.(graph.Differentiable)
		if !ok || !slices.ContainsFunc(dy, func(v *graph.Value) bool { return v != nil }) {
			continue
		}
		for i, dx := range rule.Gradient(n, dy) {
			if arg := n.Args[i]; dx != nil && arg.DType.IsFloat() {
				if known[arg] != nil {
					dx = addOp(b, "add", known[arg], dx)
				}
				known[arg] = dx
			}
		}
	}
	return list.Map(g.Params, func(p *graph.Value) *graph.Value {
		if known[p] == nil {
			return op.Zeros(b, p.Type)
		}
		return known[p]
	})
}

// checkGradients compares gradients up to an order with central differences, for each result
// alone and for all together.
func checkGradients(t *testing.T, orders int, name string, args ...any) {
	const step = 1e-6
	r, b := rand.New(rand.NewPCG(3, 4)), graph.NewBuilder()
	results, inputs := trace(b, name, args...)
	run := func(values []*graph.Value, inputs []*tensor.Tensor) []*tensor.Tensor {
		outputs, err := evaluate(b.Build(values...), inputs)
		if err != nil {
			t.Fatal(err)
		}
		return outputs
	}
	choices := slices.Collect(slices.Chunk(results, 1))
	if len(results) > 1 {
		choices = append(choices, results)
	}
	for _, values := range choices {
		for range orders {
			loss := randomLoss(b, r, values)
			values = gradients(b, loss)
			for i, gradient := range run(values, inputs) {
				x := inputs[i].Floats()
				at := func(j int, shift float64) float64 {
					moved := f64Tensor(list.With(x, j, x[j]+shift), inputs[i].Shape()...)
					return run([]*graph.Value{loss}, list.With(inputs, i, moved))[0].Floats()[0]
				}
				slope := func(j int) float64 { return (at(j, step) - at(j, -step)) / (2 * step) }
				slopes := list.Map(list.Range(0, len(x)), slope)
				wantClose(t, gradient.Floats(), slopes, 1e-6)
			}
		}
	}
}

func TestLinalgFirstAndSecondGradients(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for _, name := range list.Filter(op.Names(), func(name string) bool { return strings.HasPrefix(name, "linalg.") }) {
		def, err := op.Lookup(name)
		if err != nil {
			t.Fatal(err)
		}
		for i, sample := range def.Samples {
			args := op.Fill(sample, func(s op.Sample) *tensor.Tensor { return s.Tensor(r, tensor.F64) })
			t.Run(fmt.Sprint(name, i), func(t *testing.T) { checkGradients(t, 2, name, args...) })
		}
	}
}

func TestLinalgDetGradientAtSingularMatrices(t *testing.T) {
	checkGradients(t, 1, "linalg.det", f64Tensor([]float64{
		1, 2, 3, 2, 4, 6, 1, 0, 1, // rank 2
		1, 0, 1, 2, 4, 6, 1, 2, 3, // the same, of the other orientation
		1, 2, 3, 4, 5, 6, 7, 8, 9, // rank 2, but for rounding
		1, 2, 3, 2, 4, 6, 3, 6, 9, // rank 1
		0, 1, 0, 0, 0, 1, 0, 0, 0, // no pivot at all
		0, 0, 0, 0, 0, 0, 0, 0, 0,
	}, 6, 3, 3))
	checkGradients(t, 1, "linalg.det", f64Tensor([]float64{0}, 1, 1))
}

func TestLinalgGradientsAtRepeatedSingularValues(t *testing.T) {
	identity := f64Tensor([]float64{1, 0, 0, 1}, 2, 2)
	checkGradients(t, 3, "linalg.det", identity)
	checkGradients(t, 2, "linalg.lstsq", identity, f64Tensor([]float64{1, 2}, 2))
	checkGradients(t, 1, "linalg.norm", identity, options{"ord": "nuc"})
}
