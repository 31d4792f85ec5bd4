package client

import (
	"context"
	"slices"
	"strconv"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/write"
)

// Names says what a module calls the parameters and results of a computation. One that a list does
// not reach is called by its number.
type Names struct{ Parameters, Results []string }

// StableHLO returns the computation as the text of a StableHLO module with Shardy shardings.
// Captured arrays become constants. If it draws, the random stream is a last argument and result.
func (comp *Computation) StableHLO(ctx context.Context) (string, error) {
	return comp.StableHLOWith(ctx, Names{})
}

// StableHLOWith is [Computation.StableHLO] with names for the parameters and results.
func (comp *Computation) StableHLOWith(ctx context.Context, names Names) (text string, err error) {
	c := comp.client
	defer c.finish("stablehlo", &err)
	ports := func(values []*graph.Value, names []string) (all []write.Port) {
		for i, v := range values {
			port := write.Port{Name: strconv.Itoa(i), Donated: comp.donated[v]}
			if i < len(names) {
				port.Name = names[i]
			}
			all = append(all, port)
		}
		return all
	}
	params, results := ports(comp.params(), names.Parameters), ports(graph.Visible(comp.graph, comp.graph.Results), names.Results)
	return write.Module(ctx, comp.closed(ctx), params, results, c.Reserve), nil
}

// closed returns the program with its captured arrays as constants.
func (comp *Computation) closed(ctx context.Context) *graph.Graph {
	g, b := comp.graph, graph.NewBuilder()
	defer b.Within(ctx)()
	open := len(g.Params) - len(comp.captured)
	args := list.Map(g.Params[:open], func(p *graph.Value) *graph.Value { return b.Param(p.Type, p.Attr, "") })
	firstUses := map[*graph.Value]graph.Origin{}
	for _, n := range slices.Backward(g.Nodes) {
		for _, arg := range n.Args {
			firstUses[arg] = n.Origin
		}
	}
	for i, a := range comp.captured {
		if b.Origin = firstUses[g.Params[open+i]]; !a.Concrete() {
			b.Fail("a tensor that the function captures (%v) has no values to export; pass it as an argument", a)
		}
		x, err := comp.client.Fetch(ctx, a)
		must(err)
		v := b.Apply(op.Constant{Value: x})[0]
		if a.attr != nil {
			v = b.Apply(op.Shard{Attr: a.attr}, v)[0]
		}
		args = append(args, v)
	}
	closed := b.Build(b.Inline(g, args)...)
	closed.Draws = g.Draws
	return closed
}
