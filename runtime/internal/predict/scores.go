package predict

import (
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/tensor"
)

// Attention that a program writes out is priced op by op, with its scores in memory, as XLA runs it. This file finds
// it, and works out what a flash kernel would save.

// writtenScores describes the scores of such attentions. Those of the backward pass may be in another loop, with their
// axes in another order, so they are known by their sizes.
type writtenScores struct {
	// sizes holds those of the axes of each kind, as [sortedSizes] gives them.
	sizes [][]int
	where string
}

func sortedSizes(shape tensor.Shape) []int {
	return slices.Sorted(slices.Values(list.Without(shape, []int{1})))
}

// find looks for a batched product that reaches another through an exponential, by ops that keep its size.
func (w *writtenScores) find(ctx context.Context, g *graph.Graph) {
	type trail struct {
		product       *graph.Node
		exponentiated bool
	}
	trails := map[*graph.Value]trail{}
	for _, n := range graph.Each(ctx, g.Nodes) {
		for _, region := range n.Regions() {
			w.find(ctx, region)
		}
		if len(n.Results) == 0 {
			continue
		}
		cost, result := n.Cost(), n.Results[0]
		isBatched := cost.Class == sim.Matrix && cost.Product.Batch > 1
		for _, arg := range n.Args {
			switch t, ok := trails[arg]; {
			case !ok:
			case isBatched && t.exponentiated:
				w.add(t.product)
			case cost.Class != sim.Matrix && result.Shape.Size() == arg.Shape.Size():
				t.exponentiated = t.exponentiated || trails[result].exponentiated || n.Op.Name() == "exp"
				trails[result] = t
			}
		}
		outgrowsItsFactors := min(cost.Product.Rows, cost.Product.Columns) > cost.Product.Depth
		if isBatched && outgrowsItsFactors {
			trails[result] = trail{product: n}
		}
	}
}

func (w *writtenScores) add(product *graph.Node) {
	if w.sizes == nil {
		w.where = product.Origin.Where()
	}
	if shape := product.Results[0].Shape; !w.have(shape) {
		w.sizes = append(w.sizes, sortedSizes(shape))
	}
}

func (w *writtenScores) have(shape tensor.Shape) bool {
	return slices.ContainsFunc(w.sizes, func(sizes []int) bool { return slices.Equal(sizes, sortedSizes(shape)) })
}

// countScores adds a kernel to the time of written attention if it reads or writes scores, and its arithmetic to that
// of the flash kernels.
func (e *execution) countScores(t *timeline, n *graph.Node, w work, position int) {
	isScores := func(v *graph.Value) bool { return e.scores.have(v.Shape) }
	if e.scores.sizes == nil || !slices.ContainsFunc(w.reads, isScores) && !isScores(n.Results[0]) {
		return
	}
	t.onScores += w.seconds
	if cost := n.LocalCost(position); cost.Class == sim.Matrix {
		fused := sim.Cost{Class: sim.Attention, Flops: cost.Flops}
		t.asFlash += e.backend.Model.Compute(sim.Kernel{Op: "attention", Cost: fused, DType: tensor.BF16})
	}
}

// noteScores says what a flash kernel would save.
func (s *simulation) noteScores(busiest *timeline, peak HighWater) {
	if busiest.onScores <= busiest.asFlash {
		return
	}
	var bytes int64
	for _, a := range peak.allocations {
		shape := a.value.Shape
		isStackOfScores := len(shape) > 0 && s.scores.have(shape[1:])
		if s.scores.have(shape) || isStackOfScores {
			bytes += a.bytes
		}
	}
	const note = "the attention at %s is written out, so XLA stores its scores, which take %s of the step and %s of " +
		"the peak; a flash kernel (cuDNN's or Splash) stores none, and would take about %s, or half that if causal"
	s.notes[fmt.Sprintf(note, s.scores.where,
		units.Seconds(busiest.onScores), units.Bytes(float64(bytes)), units.Seconds(busiest.asFlash))] = true
}
