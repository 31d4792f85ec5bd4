package pipeline

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// gradients is a backward pass, or a piece of one, before it is made to add to the pipeline's totals.
type gradients struct {
	nodes []*graph.Node
	// It takes the gradients of the outputs, what an earlier pass has left for it, and the operands.
	taken, residuals, operands []*graph.Value
	// It gives the gradients of the inputs, leaves values for a later pass, and has a term for each of totals.
	given, left, terms []*graph.Value
	totals             []int
	// weight, unless it is nil, is how much the micro-batch counts for.
	weight *graph.Value
}

func (g gradients) params() []*graph.Value { return slices.Concat(g.taken, g.residuals, g.operands) }

// routine completes the pass, given the types of the pipeline's results.
func (g gradients) routine(ctx context.Context, results []tensor.Type) *Routine {
	body := &graph.Graph{Params: g.params(), Nodes: g.nodes, Results: slices.Concat(g.given, g.left, g.terms)}
	return &Routine{
		Graph: accumulating(ctx, body, list.Pick(results, g.totals), g.weight),
		Takes: len(g.taken), Gives: len(g.given), Totals: g.totals,
	}
}

// deferWeights splits a backward pass into what the stage before waits for, and the gradients of weights that need
// matmuls of their own. The cheap ones, such as a bias's, are not put off, since their inputs would have to be kept.
//
// For y = x·w + b, the first half computes dx and db, and leaves x and dy. The second computes dw from those.
func (g gradients) deferWeights(ctx context.Context) (now, later gradients) {
	now, later = g, gradients{operands: g.operands, weight: g.weight}
	now.terms, now.totals = nil, nil
	isCostly := g.afterOwnMatmuls(ctx)
	for i, term := range g.terms {
		half := &now
		if isCostly[term] {
			half = &later
		}
		half.terms = append(half.terms, term)
		half.totals = append(half.totals, g.totals[i])
	}

	outputs, laterOutputs := slices.Concat(now.given, now.terms), slices.Clone(later.terms)
	if g.weight != nil {
		outputs, laterOutputs = append(outputs, g.weight), append(laterOutputs, g.weight)
	}
	whole := &graph.Graph{Nodes: g.nodes, Results: slices.Concat(outputs, laterOutputs)}
	d := newDivision(ctx, whole, g.params(), g.operands, outputs)
	now.nodes, now.left = d.first, d.residuals
	later.nodes, later.residuals = d.second, d.residuals
	return now, later
}

// afterOwnMatmuls returns the values that depend on a matmul which the gradients of the inputs do not need.
func (g gradients) afterOwnMatmuls(ctx context.Context) map[*graph.Value]bool {
	ofInputs := &graph.Graph{Nodes: g.nodes, Results: g.given}
	isForInputs := setOf(ofInputs.Feeding(ctx))
	after := map[*graph.Value]bool{}
	for _, n := range graph.Each(ctx, g.nodes) {
		isOwnMatmul := !isForInputs[n] && n.Cost().Class == hardware.Matrix
		if isOwnMatmul || slices.ContainsFunc(n.Args, func(v *graph.Value) bool { return after[v] }) {
			for _, v := range n.Results {
				after[v] = true
			}
		}
	}
	return after
}
