package predict

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/mesh"
)

// Autodiff tags each finished gradient. The same bytes also exist in other forms, which this file finds from the tags:
// afterwards as copies and as sums over micro-batches, and before as unreduced terms.

// markGradients marks the tagged values, their copies and their sums, in g and in the graphs inside it. Carried are
// the parameters of g that a loop passes between iterations, in which gradient accumulation keeps its totals.
func (c categories) markGradients(ctx context.Context, g *graph.Graph, carried []*graph.Value) {
	// A multiple of a gradient counts once it is in a sum of gradients. Alone, it is more likely part of the update.
	isMultiple, isCarried := map[*graph.Value]bool{}, map[*graph.Value]bool{}
	mark(isCarried, carried)
	isTerm := func(v *graph.Value) bool { return c[v] == gradient || isMultiple[v] }
	isNoTermOrTotal := func(v *graph.Value) bool { return !isTerm(v) && (!isCarried[v] || c[v] == parameter) }

	for _, n := range graph.Each(ctx, g.Nodes) {
		for _, v := range n.Results {
			if v.Gradient {
				c.markGradient(v)
			}
		}
		switch o := n.Op.(type) {
		case graph.ControlFlow:
			loop, _ := graph.LoopOf(n.Op)
			for _, region := range resultRegions(n) {
				c.markGradients(ctx, region, region.Params[:loop.Carried])
				c.inheritGradients(n.Results, region.Results)
			}
		case pipeline.Op:
			for _, r := range backwardRoutines(o) {
				for _, total := range list.Pick(n.Results, r.Totals) {
					c.markGradient(total)
				}
			}
		default:
			i := slices.IndexFunc(n.Args, isTerm)
			switch v := n.Results[0]; {
			case i < 0:
			case isCopy(n) && c[n.Args[0]] == gradient, isSum(n) && !slices.ContainsFunc(n.Args, isNoTermOrTotal):
				c.markGradient(v)
			case isCopy(n), isScaling(n, i):
				isMultiple[v] = true
			}
		}
	}
}

// markGradientTerms marks what the gradients are put together from, in g and in the graphs inside it: the unreduced
// gradient before an all-reduce, the term of each use of a shared weight, and the slices of a stacked one.
func (c categories) markGradientTerms(ctx context.Context, g *graph.Graph) {
	for _, n := range graph.EachBackward(ctx, g.Nodes) {
		switch o := n.Op.(type) {
		case graph.ControlFlow:
			for _, region := range resultRegions(n) {
				c.inheritGradients(region.Results, n.Results)
				c.markGradientTerms(ctx, region)
			}
		case pipeline.Op:
			for _, r := range backwardRoutines(o) {
				for _, total := range r.Terms() {
					c.markGradient(total)
				}
				c.markGradientTerms(ctx, r.Graph)
			}
		default:
			if c[n.Results[0]] != gradient {
				continue
			}
			for i, arg := range n.Args {
				if arg.Node != nil && arg.Node.Origin.Backward && isTermOfResult(n, i) {
					c.markGradient(arg)
				}
			}
		}
	}
}

// markGradient leaves a parameter as it is. The gradient of sum(a*b) by a is b.
func (c categories) markGradient(v *graph.Value) {
	if c[v] != parameter {
		c[v] = gradient
	}
}

// inheritGradients marks each of some values whose counterpart on the other side of a region's edge is a gradient.
func (c categories) inheritGradients(values, counterparts []*graph.Value) {
	for i, v := range values {
		if c[counterparts[i]] == gradient {
			c.markGradient(v)
		}
	}
}

// resultRegions returns the regions whose results become those of a node: all but the test of a while loop.
func resultRegions(n *graph.Node) []*graph.Graph {
	if loop, ok := graph.LoopOf(n.Op); ok {
		return []*graph.Graph{loop.Body}
	}
	return n.Regions()
}

func backwardRoutines(o pipeline.Op) (routines []*pipeline.Routine) {
	for _, part := range o.Parts {
		routines = append(routines, part.Routines[pipeline.Backward:]...)
	}
	return routines
}

// isTermOfResult reports whether all of an argument of a node goes into its result, changed at most by scalars.
func isTermOfResult(n *graph.Node, arg int) bool {
	if isCopy(n) || graph.Is[graph.Mover](n.Op) {
		isSlice := n.Results[0].Shape.Size() < n.Args[arg].Shape.Size()
		return !isSlice
	}
	return isSum(n) || isOnlyTensorInput(n, arg)
}

// isSum reports whether a node adds up its arguments, element by element.
func isSum(n *graph.Node) bool {
	return len(n.Args) > 1 && isLinearIn(n, slices.Repeat([]bool{true}, len(n.Args)))
}

// isScaling reports whether a node multiplies one of its arguments by a number.
func isScaling(n *graph.Node, arg int) bool {
	return isOnlyTensorInput(n, arg) && isLinearIn(n, list.With(make([]bool, len(n.Args)), arg, true))
}

// isOnlyTensorInput reports whether a node is elementwise, and all its arguments but one are scalars.
func isOnlyTensorInput(n *graph.Node, arg int) bool {
	for i, other := range n.Args {
		if i != arg && !isScalar(other) {
			return false
		}
	}
	return n.Cost().Class == hardware.Elementwise
}

// isLinearIn reports whether a node is elementwise, and linear in some of its arguments together.
func isLinearIn(n *graph.Node, args []bool) bool {
	linear, ok := n.Op.(graph.Linear)
	return ok && n.Cost().Class == hardware.Elementwise && linear.Commutes(n, args, mesh.Sum)
}

// isScalar reports whether a value is one number, or a broadcast of one.
func isScalar(v *graph.Value) bool {
	if v.IsCheap() && len(v.Node.Args) == 1 {
		return isScalar(v.Node.Args[0])
	}
	return v.Rank() == 0
}
