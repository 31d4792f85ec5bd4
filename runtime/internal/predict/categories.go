package predict

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/report"
)

// category is what the bytes of a value are for.
type category uint8

// The last three are the categories of argument, in the order in which an update inherits them: see markUpdates.
const (
	temporary category = iota
	result
	activation
	gradient
	argument
	optimizerState
	parameter
)

func (c category) String() string {
	return [...]string{
		temporary:      "temporaries",
		result:         "results",
		activation:     "activations",
		gradient:       "gradients",
		argument:       "arguments",
		optimizerState: "optimizer state",
		parameter:      "parameters",
	}[c]
}

// field returns where a report counts the category.
func (c category) field(m *report.Memory) *int64 {
	return [...]*int64{
		temporary:      &m.Temporaries,
		result:         &m.Results,
		activation:     &m.Activations,
		gradient:       &m.Gradients,
		argument:       &m.Arguments,
		optimizerState: &m.Optimizer,
		parameter:      &m.Parameters,
	}[c]
}

// categories holds those that do not follow from a value's live range.
type categories map[*graph.Value]category

// categorize finds the parameters, the gradients and the optimizer state among the values of a program.
func categorize(ctx context.Context, g *graph.Graph, o Options) categories {
	c := categories{}
	for i, trained := range o.Trained {
		if trained {
			c[g.Params[i]] = parameter
		}
	}
	if len(c) > 0 {
		c.markFrozenWeights(ctx, g)
		c.markParameterCopies(ctx, g)
		c.markGradients(ctx, g, nil)
		c.markGradientTerms(ctx, g)
		c.markOptimizerState(ctx, g)
	}
	if slices.Contains(o.Donated, true) {
		c.markUpdates(ctx, g, o.Donated)
	}
	return c
}

// isCopy reports whether a node gives its one argument, or some of it, in another dtype, layout, shape or place.
func isCopy(n *graph.Node) bool {
	if len(n.Args) != 1 {
		return false
	}
	switch n.Op.(type) {
	case graph.Conversion, graph.DeviceCopy, collective.Op:
		return true
	}
	return n.Cost().Class == hardware.Reindexing && !n.Results[0].IsCheap()
}

// markFrozenWeights marks the arguments that the parts of a pipeline take besides the batch, trained or not.
func (c categories) markFrozenWeights(ctx context.Context, g *graph.Graph) {
	for _, n := range graph.Each(ctx, g.Nodes) {
		o, isPipeline := n.Op.(pipeline.Op)
		if !isPipeline {
			continue
		}
		for _, v := range n.Args[o.Source.Inputs:] {
			for v.Node != nil && isCopy(v.Node) {
				v = v.Node.Args[0]
			}
			if v.Node == nil && slices.Contains(graph.Visible(g, g.Params), v) {
				c[v] = parameter
			}
		}
	}
}

// markParameterCopies marks the gathered and cast copies of parameters, in g and in the graphs inside it.
func (c categories) markParameterCopies(ctx context.Context, g *graph.Graph) {
	enter := func(region *graph.Graph, params, args []*graph.Value) {
		for i, arg := range args {
			if c[arg] == parameter {
				c[params[i]] = parameter
			}
		}
		c.markParameterCopies(ctx, region)
	}
	for _, n := range graph.Each(ctx, g.Nodes) {
		switch o := n.Op.(type) {
		case graph.ControlFlow:
			for i, region := range o.Regions() {
				enter(region, region.Params, list.Pick(n.Args, o.Operands(i)))
			}
		case pipeline.Op:
			for _, part := range o.Parts {
				for _, r := range part.Routines {
					enter(r.Graph, r.Params[firstOperand(r, part):], list.Pick(n.Args, part.Operands))
				}
			}
		default:
			if isCopy(n) && c[n.Args[0]] == parameter {
				c[n.Results[0]] = parameter
			}
		}
	}
}

// markOptimizerState marks the arguments that no gradient depends on, but that meet the gradients later.
func (c categories) markOptimizerState(ctx context.Context, g *graph.Graph) {
	afterGradients := map[*graph.Value]bool{}
	isGradientOrAfter := func(v *graph.Value) bool { return afterGradients[v] || c[v] == gradient }
	for _, n := range graph.Each(ctx, g.Nodes) {
		if slices.ContainsFunc(n.Args, isGradientOrAfter) {
			mark(afterGradients, n.Results)
		}
	}
	feedsGradients, feedsUpdate := map[*graph.Value]bool{}, map[*graph.Value]bool{}
	for _, n := range graph.EachBackward(ctx, g.Nodes) {
		if hasBackwardPass(n) || anyMarked(feedsGradients, n.Results) {
			mark(feedsGradients, n.Args)
		}
		if afterGradients[n.Results[0]] || anyMarked(feedsUpdate, n.Results) {
			mark(feedsUpdate, n.Args)
		}
	}
	for _, v := range g.Params {
		if c[v] != parameter && feedsUpdate[v] && !feedsGradients[v] {
			c[v] = optimizerState
		}
	}
}

// hasBackwardPass reports whether a node is part of a backward pass, or has one inside it.
func hasBackwardPass(n *graph.Node) bool {
	return n.Origin.Backward || slices.ContainsFunc(n.Regions(), func(region *graph.Graph) bool {
		return slices.ContainsFunc(region.Nodes, hasBackwardPass)
	})
}

// markUpdates gives the category of a donated argument to the result that replaces it: one that is computed from it,
// at the same size, with no matmul in between. New weights come from both the weights and the moments, and are
// parameters.
func (c categories) markUpdates(ctx context.Context, g *graph.Graph, donated []bool) {
	inherited := categories{}
	for i, isDonated := range donated {
		if isDonated {
			inherited[g.Params[i]] = max(c[g.Params[i]], argument)
		}
	}
	for _, n := range graph.Each(ctx, g.Nodes) {
		v := n.Results[0]
		for _, arg := range n.Args {
			if inherited[arg] <= inherited[v] || arg.Shape.Size() != v.Shape.Size() {
				continue
			}
			if !mayHoldMatmul(n) && c[v] != gradient {
				inherited[v] = inherited[arg]
			}
		}
	}
	for _, v := range g.Results {
		if inherited[v] >= argument {
			c[v] = inherited[v]
		}
	}
}
