package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Checkpoint adds body, whose inner values its gradient computes again instead of keeping. Keep is
// asked about each of its products and attentions in turn, and may spare it that.
func Checkpoint(b *graph.Builder, keep func(n *graph.Node) bool, body func() []*graph.Value) []*graph.Value {
	var returned int
	r := b.Region(nil, func([]*value) []*value {
		results := body()
		returned = len(results)
		return orToken(b, results)
	})
	g := *r.Graph
	for _, n := range g.Feeding(b.Context) {
		isProduct := graph.Is[graph.Differentiable](n.Op) && n.Cost().Class >= hardware.Matrix
		if isProduct && keep(n) {
			g.Results = append(slices.Clip(g.Results), n.Results...)
		}
	}
	o := checkpoint{&g, len(g.Results) - len(r.Results)}
	return b.Call(r, nil, func(operands []*value) []*value { return b.Apply(o, operands...) })[:returned]
}

// checkpoint has the results of the nodes that it keeps as its last ones.
type checkpoint struct {
	body *graph.Graph
	kept int
}

func (checkpoint) Name() string                            { return "checkpoint" }
func (checkpoint) Wraps()                                  {}
func (o checkpoint) Regions() []*graph.Graph               { return []*graph.Graph{o.body} }
func (o checkpoint) WithRegions(r []*graph.Graph) graph.Op { return checkpoint{r[0], o.kept} }

func (o checkpoint) Infer([]tensor.Type) ([]tensor.Type, error) {
	return graph.Types(o.body.Results), nil
}

func (o checkpoint) Varying(_ []*value, result int) mesh.AxisSet {
	return o.body.Results[result].Varying
}

func (o checkpoint) Simplify(b *graph.Builder, args []*value) []*value { return b.Inline(o.body, args) }

// Linearize runs the body again in the backward pass. A barrier keeps that from being merged with the first run.
func (o checkpoint) Linearize(
	b *graph.Builder, pull graph.Pullback, args []*value, wanted []bool,
) ([]*value, graph.Backward) {
	results := b.Apply(o, args...)
	return results, func(dy []*value) []*value {
		b.Origin.Repeated = true
		known := b.Apply(Barrier{}, slices.Concat(args, results[len(results)-o.kept:])...)
		_, back := pull(b, o.withSavedResults(b).WithoutEffects(), known, slices.Concat(wanted, make([]bool, o.kept)))
		return back(dy)[:len(args)]
	}
}

// withSavedResults returns the body with more parameters, which stand for the results of the nodes that it keeps.
func (o checkpoint) withSavedResults(b *graph.Builder) *graph.Graph {
	kept := o.body.Results[len(o.body.Results)-o.kept:]
	if len(kept) == 0 {
		return o.body
	}
	return b.Region(slices.Concat(o.body.Params, kept), func(params []*value) []*value {
		return graph.Walk(o.body, params, func(n *graph.Node, args []*value) []*value {
			b.Origin = n.Origin
			if i := slices.Index(kept, n.Results[0]); i >= 0 {
				results := params[len(o.body.Params)+i:][:len(n.Results)]
				return b.Apply(saved{n.Op, len(args)}, slices.Concat(args, results)...)
			}
			return b.Apply(n.Op, args...)
		})
	}).Graph
}

// saved is an op whose results were saved, so that only its gradient is left to compute. Its arguments are the
// op's own, and then those results.
type saved struct {
	op  graph.Op
	own int // how many arguments op takes
}

func (saved) Name() string                                        { return "saved" }
func (o saved) Infer(args []tensor.Type) ([]tensor.Type, error)   { return args[o.own:], nil }
func (o saved) Varying(args []*value, result int) mesh.AxisSet    { return args[o.own+result].Varying }
func (o saved) Simplify(_ *graph.Builder, args []*value) []*value { return args[o.own:] }

// BatchNode needs only the results: by then the gradient that this op was for has been taken.
func (o saved) BatchNode(_ graph.Batch, _ *graph.Node, args []*value) []*value { return args[o.own:] }

func (o saved) Gradient(n *graph.Node, dy []*value) []*value {
	return o.op.(graph.Differentiable).Gradient(&graph.Node{Op: o.op, Args: n.Args[:o.own], Results: n.Results}, dy)
}
