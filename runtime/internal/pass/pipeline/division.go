package pipeline

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
)

// division is a graph cut in two: the nodes of its first results and those of the rest, such as a forward and a
// backward pass, and the residuals that the first half leaves for the second.
// Views, and elementwise functions of the operands alone, are in both, since computing them again costs less than
// keeping them.
type division struct {
	first, second []*graph.Node
	residuals     []*graph.Value

	// early holds the values that the first half has, and recomputed its nodes that the other may repeat.
	early      map[*graph.Value]bool
	recomputed map[*graph.Node]bool
}

func newDivision(ctx context.Context, body *graph.Graph, params, operands, outputs []*graph.Value) *division {
	d := &division{early: setOf(params), recomputed: map[*graph.Node]bool{}}
	d.findFirst(ctx, body, operands, outputs)
	read := d.findSecond(ctx, body, body.Results[len(outputs):])

	stored := slices.Clone(params[:len(params)-len(operands)]) // The second half gets the operands anyway.
	for _, n := range d.first {
		if !d.recomputed[n] {
			stored = append(stored, n.Results...)
		}
	}
	d.residuals = list.Filter(stored, func(v *graph.Value) bool { return read[v] })
	return d
}

// findFirst takes the nodes that the outputs need, and all other forward code and effects whose arguments are there
// by then.
func (d *division) findFirst(ctx context.Context, body *graph.Graph, operands, outputs []*graph.Value) {
	ofOutputs := &graph.Graph{Nodes: body.Nodes, Results: outputs}
	needed, fromOperandsAlone := setOf(ofOutputs.Feeding(ctx)), setOf(operands)
	for _, n := range graph.Each(ctx, body.Nodes) {
		isReady := (!n.Origin.Backward || graph.Is[graph.Effect](n.Op)) && containsAll(d.early, n.Args)
		if !needed[n] && !isReady {
			continue
		}
		result, class := n.Results[0], n.Cost().Class
		// A slice is no such view: to repeat it would keep the whole of its larger argument.
		isView := result.IsCheap() || class == hardware.Reindexing && result.Shape.Size() >= n.Args[0].Shape.Size()
		fromOperandsAlone[result] = (isView || class == hardware.Elementwise) && containsAll(fromOperandsAlone, n.Args)
		d.recomputed[n] = isView || fromOperandsAlone[result]
		d.first = append(d.first, n)
		for _, v := range n.Results {
			d.early[v] = true
		}
	}
}

// findSecond takes what the later results need and the first half does not store. It returns the values that
// those nodes read.
func (d *division) findSecond(
	ctx context.Context, body *graph.Graph, results []*graph.Value,
) (read map[*graph.Value]bool) {
	read = setOf(results)
	for _, n := range graph.EachBackward(ctx, body.Nodes) {
		isStored := d.early[n.Results[0]] && !d.recomputed[n]
		isRead := slices.ContainsFunc(n.Results, func(v *graph.Value) bool { return read[v] })
		if isStored || !isRead && !n.HasEffects() {
			continue
		}
		d.second = append(d.second, n)
		for _, v := range n.Args {
			read[v] = true
		}
	}
	slices.Reverse(d.second)
	return read
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func containsAll(set map[*graph.Value]bool, values []*graph.Value) bool {
	return !slices.ContainsFunc(values, func(v *graph.Value) bool { return !set[v] })
}
