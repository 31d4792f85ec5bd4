package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// OwnGradient runs a graph, but has a gradient other than the graph's. It is what becomes of an op with such a
// gradient when a pass rewrites its formula, and it is gone once all gradients are taken.
type OwnGradient struct {
	Body *graph.Graph
	// Backward is as [graph.Linearizer], after the forward pass. Nil is zero among dy and in what it returns.
	Backward func(pull graph.Pullback, args []*graph.Value, wanted []bool, dy []*graph.Value) []*graph.Value
}

func (OwnGradient) Name() string                            { return "own_gradient" }
func (o OwnGradient) Regions() []*graph.Graph               { return []*graph.Graph{o.Body} }
func (o OwnGradient) WithRegions(r []*graph.Graph) graph.Op { return OwnGradient{r[0], o.Backward} }

func (o OwnGradient) Infer([]tensor.Type) ([]tensor.Type, error) {
	return graph.Types(o.Body.Results), nil
}

func (o OwnGradient) Varying(_ []*value, result int) mesh.AxisSet {
	return o.Body.Results[result].Varying
}

func (o OwnGradient) Decompose(b *graph.Builder, args []*value) []*value {
	return b.Inline(o.Body, args)
}

func (o OwnGradient) Simplify(b *graph.Builder, args []*value) []*value { return o.Decompose(b, args) }

func (o OwnGradient) Linearize(
	b *graph.Builder, pull graph.Pullback, args []*value, wanted []bool,
) ([]*value, graph.Backward) {
	return b.Apply(o, args...), func(dy []*value) []*value { return o.Backward(pull, args, wanted, dy) }
}
