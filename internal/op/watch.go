package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Watch hands its arguments to a watcher when the program runs. It is a [graph.Effect].
type Watch struct{ watcher any }

// NewWatch returns the op for a watcher, which only whoever runs the program understands.
func NewWatch(watcher any) Watch { return Watch{watcher} }

// Watcher returns what NewWatch was given.
func (o Watch) Watcher() any { return o.watcher }

func (Watch) Name() string                               { return "watch" }
func (Watch) HasEffect()                                 {}
func (Watch) Infer([]tensor.Type) ([]tensor.Type, error) { return oneResult(tokenType) }
func (Watch) Varying([]*value, int) mesh.AxisSet         { return 0 }

// Every node has a result. That of one which runs only for its effects is a token, whose value means nothing.
var tokenType = tensor.Type{DType: tensor.Bool}

// orToken returns the results of a region, or a token if it has none.
func orToken(b *graph.Builder, results []*value) []*value {
	if len(results) > 0 {
		return results
	}
	return []*value{Zeros(b, tokenType)}
}

// Watches reports whether an op shows values to the host, now or once a gradient is taken.
func Watches(o graph.Op) bool { return graph.Is[graph.Effect](o) || graph.Is[gradientWatch](o) }

// OneByOne applies an op to each example in turn, and stacks its results. Some arguments have a first axis of examples.
func OneByOne(b *graph.Builder, o graph.Op, args []*graph.Value, stacked []int) []*graph.Value {
	examples := args[stacked[0]].Shape[0]
	return AddScan(b, nil, list.Pick(args, stacked), examples, false, func(_, example []*value) []*value {
		own := slices.Clone(args)
		for k, i := range stacked {
			own[i] = example[k]
		}
		results := b.Apply(o, own...)
		if graph.Is[graph.Effect](o) { // Nothing may use its result, or the effect could not be left out.
			return orToken(b, nil)
		}
		return results
	})
}

// WatchGradient returns some floats as they are. A gradient that comes back through them is shown to a watcher.
func WatchGradient(b *graph.Builder, watcher any, values []*graph.Value) []*graph.Value {
	results := b.Apply(gradientWatch{watch: NewWatch(watcher)}, values...)
	for i, v := range results {
		v.Attr = values[i].Attr
	}
	return results
}

type gradientWatch struct {
	watch Watch
	// batchAxes counts the first axes that are those of examples, which the watcher sees one by one.
	batchAxes int
}

func (gradientWatch) Name() string                                      { return "watch_gradient" }
func (gradientWatch) Infer(args []tensor.Type) ([]tensor.Type, error)   { return args, nil }
func (gradientWatch) Varying(args []*value, result int) mesh.AxisSet    { return args[result].Varying }
func (gradientWatch) Simplify(_ *graph.Builder, args []*value) []*value { return args }

func (o gradientWatch) Batched(batch graph.Batch) graph.Op {
	o.batchAxes += len(batch)
	return o
}

func (gradientWatch) Tangent(_ *graph.Node, dx []*value) []*value { return dx }

func (o gradientWatch) Gradient(n *graph.Node, dy []*value) []*value {
	b := n.Results[0].Builder()
	o.show(b, packGradients(b, dy, n.Results, slices.Repeat([]bool{true}, len(dy))), o.batchAxes)
	return dy
}

func (o gradientWatch) show(b *graph.Builder, gradients []*value, batchAxes int) {
	if batchAxes == 0 {
		b.Apply(o.watch, gradients...)
		return
	}
	AddScan(b, nil, gradients, gradients[0].Shape[0], false, func(_, example []*value) []*value {
		o.show(b, example, batchAxes-1)
		return nil
	})
}
