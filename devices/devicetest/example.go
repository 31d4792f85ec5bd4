package devicetest

import (
	"math/rand/v2"
	"slices"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

type (
	value   = graph.Value
	options = map[string]any
)

// An example is a graph under construction, with its arguments.
type example struct {
	*graph.Builder
	*rand.Rand
	args []*tensor.Tensor
}

func newExample(seed int) *example {
	return &example{Builder: graph.NewBuilder(), Rand: rand.New(rand.NewPCG(uint64(seed), 1))}
}

func (e *example) param(x *tensor.Tensor) *value {
	e.args = append(e.args, x)
	return e.Param(x.Type(), nil, "")
}

// drawn adds a parameter whose elements come from draw.
func (e *example) drawn(d tensor.DType, shape tensor.Shape, draw func() float64) *value {
	x, values := tensor.New(tensor.Type{DType: d, Shape: shape}), make([]float64, shape.Size())
	for i := range values {
		values[i] = draw()
	}
	x.SetFloats(values)
	return e.param(x)
}

func (e *example) normal(d tensor.DType, shape ...int) *value {
	return e.drawn(d, shape, e.NormFloat64)
}

func (e *example) callMany(name string, args ...any) []*value {
	def, err := op.Lookup(name)
	if err != nil {
		panic(err)
	}
	return def.Call(e.Builder, args...)
}

func (e *example) call(name string, args ...any) *value { return e.callMany(name, args...)[0] }

// build returns the graph as a device receives it, without annotations, and its arguments.
func (e *example) build(results ...*value) (*graph.Graph, []*tensor.Tensor) {
	dropHints := func(b *graph.Builder, n *graph.Node, args []*value) []*value {
		if graph.Is[graph.LayoutHint](n.Op) {
			return args[:1]
		}
		return b.Apply(n.Op, args...)
	}
	keepComposite := func(*graph.Node) bool { return true }
	g := eval.Expand(e.Context, graph.Rebuild(e.Context, e.Build(results...), dropHints), keepComposite)
	if g.Draws {
		return g, append([]*tensor.Tensor{op.Seed(1)}, e.args...)
	}
	return g, e.args
}

// gradients applies the gradient rule of a node, if it has one, to random gradients of its results.
func (e *example) gradients(n *graph.Node) []*value {
	rule, ok := n.Op.(graph.Differentiable)
	isFloat := func(v *value) bool { return v.DType.IsFloat() }
	if !ok || !isFloat(n.Results[0]) || !slices.ContainsFunc(n.Args, isFloat) {
		return nil
	}
	dy := list.Map(n.Results, func(v *value) *value { return e.normal(v.DType, v.Shape...) })
	return list.Filter(rule.Gradient(n, dy), func(v *value) bool { return v != nil })
}
