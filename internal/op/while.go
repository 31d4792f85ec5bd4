package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// AddWhile adds a loop that applies body to a state for as long as test gives true.
func AddWhile(
	b *graph.Builder, state []*graph.Value,
	test func([]*graph.Value) *graph.Value, body func([]*graph.Value) []*graph.Value,
) []*graph.Value {
	// Counters are the parts of the state that began as Lua numbers, and count in 64 bits.
	step, start, counters := countingBody(b, state, nil, body)
	carried := len(step.Params) - len(step.Captured) // With the random stream, if the body draws.
	check := b.Region(step.Params[:carried], func(params []*value) []*value {
		return []*value{condition(b, test(asCounters(graph.Visible(step.Graph, params), counters)))}
	})
	if check.Draws {
		b.Fail("the condition must not draw random values; draw them in the body")
	}
	results := b.Call(step, start, func(operands []*value) []*value {
		return b.Apply(While{check.Graph, step.Graph, carried}, append(operands, check.Captured...)...)
	})
	return asCounters(results, counters)
}

// While repeats Body for as long as Test gives true. Its arguments are the Carried values, which
// both graphs take first, then the rest of Body's, then the rest of Test's.
type While struct {
	Test, Body *graph.Graph
	Carried    int
}

func (While) Name() string                            { return "while" }
func (o While) Regions() []*graph.Graph               { return []*graph.Graph{o.Test, o.Body} }
func (o While) WithRegions(r []*graph.Graph) graph.Op { return While{r[0], r[1], o.Carried} }

func (o While) Loop() graph.Loop             { return graph.Loop{Body: o.Body, Test: o.Test, Carried: o.Carried} }
func (While) WithLoop(l graph.Loop) graph.Op { return While{l.Test, l.Body, l.Carried} }

func (o While) Operands(region int) []int {
	if region == 0 {
		return o.Loop().TestOperands()
	}
	return o.Loop().BodyOperands()
}

func (o While) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return args[:o.Carried], sameState(o.Body, args[:o.Carried], graph.Types(o.Body.Results))
}

func (o While) Varying(_ []*value, result int) mesh.AxisSet { return o.Body.Results[result].Varying }

func (While) Gradient(n *graph.Node, _ []*value) []*value {
	n.Results[0].Builder().Fail("it has no gradient; use tl.scan, or tl.stop_gradient on its result")
	return nil
}
