package op

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Sweep adds a loop over the first axis of xs. Body maps the carry and one slice of each of xs to
// the next carry and some ys. Sweep returns the last carry and the stacked ys, in one list.
func Sweep(b *graph.Builder, carry, xs []*graph.Value, length int, reverse bool, body func(carry, x []*graph.Value) []*graph.Value) []*graph.Value {
	sliced := list.Map(xs, func(x *value) *value {
		if x.Rank() == 0 || x.Shape[0] != length {
			b.Fail("each of xs needs a first axis of size %d, got %v", length, x.Type)
		}
		return &value{Type: shaped(x.Type, x.Shape[1:]), Varying: x.Varying}
	})
	r, carry := loopBody(b, carry, sliced, func(p []*value) []*value { return body(p[:len(carry):len(carry)], p[len(carry):]) })
	scan := Scan{r.Graph, len(r.Params) - len(r.Captured) - len(xs), len(xs), length, reverse}
	return b.Call(r, slices.Concat(carry, xs), func(operands []*value) []*value { return b.Apply(scan, operands...) })
}

// Scan runs Body Length times. Its arguments are the Carried values, then the Sliced ones, of which
// each turn gets one index of the first axis, then ones that every turn gets. Its results are the
// carried values, then Body's other results, stacked.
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

// Linearize splits the body in two. The forward scan also stacks what the gradient needs from each
// turn, and the backward scan runs the other way over those stacks.
func (o Scan) Linearize(b *graph.Builder, pull graph.Pullback, args []*value, wanted []bool) ([]*value, graph.Backward) {
	isFloat := func(v *value) bool { return v.DType.IsFloat() }
	outputs := list.Map(o.Body.Results, isFloat)
	inputs := slices.Concat(outputs[:o.Carried], wanted[o.Carried:]) // Any float of the carry may come to matter.
	fixed := o.Carried + o.Sliced

	var back graph.Region
	var sources []int // For each value that back captured, its place among args and the forward results.
	forward := b.Region(o.Body.Params, func(params []*value) []*value {
		results, turn := pull(b, o.Body, params, inputs)
		back = b.Region(list.Filter(results, isFloat), func(dy []*value) []*value {
			return selected(b, turn(scattered(dy, outputs)), params, inputs)
		})
		back = remaking(b, pruned(b.Context, back), params[o.Carried:])
		for _, v := range back.Captured {
			if i := slices.Index(params, v); i >= o.Carried {
				sources = append(sources, i)
			} else {
				sources, results = append(sources, len(args)+len(results)), append(results, v)
			}
		}
		return results
	})
	forward.Draws = o.Body.Draws
	results := b.Apply(o.WithRegions([]*graph.Graph{forward.Graph}), args...)
	kept := list.Pick(slices.Concat(args, results), sources)
	perTurn := list.Map(sources, func(i int) bool { return i < fixed || i >= len(args) })

	return results[:len(outputs)], func(dy []*value) []*value {
		dCarry := selected(b, dy, results[:o.Carried], outputs)
		dYs := selected(b, dy[o.Carried:], results[o.Carried:len(outputs)], outputs[o.Carried:])
		totals := selected(b, make([]*value, len(args)), args[fixed:], inputs[fixed:])
		carried, summed := len(dCarry), len(totals)
		xs := slices.Concat(dYs, selected(b, kept, kept, perTurn))
		all := Sweep(b, slices.Concat(dCarry, totals), xs, o.Length, !o.Reverse, func(carry, x []*value) []*value {
			residuals := scattered(x[len(dYs):], perTurn)
			for i, v := range residuals {
				if v == nil {
					residuals[i] = kept[i]
				}
			}
			dx := b.Inline(back.Graph, slices.Concat(carry[:carried], x[:len(dYs)], residuals))
			dSliced, dFixed := dx[carried:len(dx)-summed], dx[len(dx)-summed:]
			for i, total := range carry[carried:] {
				dFixed[i] = add(total, dFixed[i])
			}
			return slices.Concat(dx[:carried], dFixed, dSliced)
		})
		return scattered(slices.Concat(all[:carried], all[carried+summed:], all[carried:carried+summed]), inputs)
	}
}

// pruned drops the nodes that a region does not need, and what it captured only for them.
func pruned(ctx context.Context, r graph.Region) graph.Region {
	g := *r.Graph
	g.Nodes = g.Needed(ctx)
	own, uses := len(g.Params)-len(r.Captured), g.Uses(ctx)
	used := list.Filter(list.Range(0, len(r.Captured)), func(i int) bool { return uses[g.Params[own+i]] > 0 })
	g.Params = slices.Concat(g.Params[:own], list.Pick(g.Params[own:], used))
	return graph.Region{Graph: &g, Captured: list.Pick(r.Captured, used)}
}
