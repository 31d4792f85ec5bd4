package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// AddScan adds a loop over the first axis of xs. Body maps the carry and one slice of each of xs to
// the next carry and some ys. AddScan returns the last carry and the stacked ys, in one list.
func AddScan(
	b *graph.Builder, carry, xs []*graph.Value, length int, reverse bool,
	body func(carry, x []*graph.Value) []*graph.Value,
) []*graph.Value {
	sliced := list.Map(xs, func(x *value) *value {
		if x.Rank() == 0 || x.Shape[0] != length {
			b.Fail("each of xs needs a first axis of size %d, got %v", length, x.Type)
		}
		return &value{Type: withShape(x.Type, x.Shape[1:]), Varying: x.Varying}
	})
	var returned int
	r, start, counters := countingBody(b, carry, sliced, func(params []*value) []*value {
		results := body(slices.Clip(params[:len(carry)]), params[len(carry):])
		returned = len(results)
		return orToken(b, results)
	})
	carried := len(r.Params) - len(r.Captured) - len(xs) // With the random stream, if the body draws.
	scan := Scan{Body: r.Graph, Carried: carried, Sliced: len(xs), Length: length, Reverse: reverse}
	results := b.Call(r, slices.Concat(start, xs), func(operands []*value) []*value {
		return b.Apply(scan, operands...)
	})
	return asCounters(results[:returned], counters)
}

// Scan runs Body Length times, on the arguments that [graph.Loop] describes.
type Scan struct {
	Body                    *graph.Graph
	Carried, Sliced, Length int
	Reverse                 bool
}

func (Scan) Name() string              { return "scan" }
func (o Scan) Regions() []*graph.Graph { return []*graph.Graph{o.Body} }

func (o Scan) WithRegions(r []*graph.Graph) graph.Op {
	o.Body = r[0]
	return o
}

func (o Scan) Operands(int) []int { return o.Loop().BodyOperands() }

func (o Scan) Loop() graph.Loop {
	return graph.Loop{Body: o.Body, Carried: o.Carried, Sliced: o.Sliced, Length: o.Length, Reverse: o.Reverse}
}

func (Scan) WithLoop(l graph.Loop) graph.Op {
	return Scan{l.Body, l.Carried, l.Sliced, l.Length, l.Reverse}
}

func (o Scan) Infer(args []tensor.Type) ([]tensor.Type, error) {
	results := graph.Types(o.Body.Results)
	for i, y := range results[o.Carried:] {
		results[o.Carried+i].Shape = append(tensor.Shape{o.Length}, y.Shape...)
	}
	return results, sameState(o.Body, args[:o.Carried], results[:o.Carried])
}

func (o Scan) Varying(_ []*value, result int) mesh.AxisSet { return o.Body.Results[result].Varying }
