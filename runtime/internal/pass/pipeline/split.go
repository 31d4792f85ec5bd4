package pipeline

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// Split cuts the partitioned body of a part into its two directions. They were partitioned as one, so
// that they agree on layouts, and gather and keep just what a plain gradient would. Results are the
// types of the pipeline's.
//
// The body's parameters are its inputs from the part before, its operands, and the gradients of its outputs. Its
// results are its outputs, the gradients of its inputs and of its weights, and perhaps the micro-batch's weight.
func Split(ctx context.Context, source op.Pipeline, part int, body *graph.Graph, results []tensor.Type) Part {
	counts := source.Parts[part]
	p := Part{Operands: slices.Concat(list.Range(0, source.Inputs), source.Own(part))}
	params := body.Params[:counts.Takes+len(p.Operands)]
	operands, outputs := params[counts.Takes:], body.Results[:counts.Gives]
	d := newDivision(ctx, body, params, operands, outputs)

	// The output of the last part is the loss, which is not passed on but added to the pipeline's first result.
	var loss []int
	if part == len(source.Parts)-1 {
		loss = []int{0}
	}
	passedOn := outputs[len(loss):]
	forward := &graph.Graph{
		Params: params, Nodes: d.forward, Results: slices.Concat(passedOn, d.residuals, outputs[:len(loss)]),
	}
	p.Forward = &Routine{
		Graph: accumulating(ctx, forward, list.Pick(results, loss), nil),
		Takes: counts.Takes, Gives: len(passedOn), Totals: loss,
	}
	if source.Wanted == nil {
		return p
	}

	dy, dx := body.Params[len(params):], body.Results[counts.Gives:]
	var weight *graph.Value
	if source.Weighted {
		dx, weight = dx[:len(dx)-1], dx[len(dx)-1]
	}
	totals := gradientResults(source, part)
	backward := &graph.Graph{Params: slices.Concat(dy, d.residuals, operands), Nodes: d.backward, Results: dx}
	p.Backward = &Routine{
		Graph: accumulating(ctx, backward, list.Pick(results, totals), weight),
		Takes: len(dy), Gives: len(dx) - len(totals), Totals: totals,
	}
	return p
}

// gradientResults numbers the results of a pipeline that are gradients of a part's own arguments. The loss is
// result 0, and then comes one for each wanted argument.
func gradientResults(source op.Pipeline, part int) (numbers []int) {
	next, own := 1, setOf(source.Own(part))
	for arg, wanted := range source.Wanted {
		if !wanted {
			continue
		}
		if own[arg] {
			numbers = append(numbers, next)
		}
		next++
	}
	return numbers
}

// division is the nodes of each direction of a body, and the residuals that the forward one leaves for the other.
// Views, and elementwise functions of the operands alone, are in both, since computing them again costs less than
// keeping them.
type division struct {
	forward, backward []*graph.Node
	residuals         []*graph.Value

	// early holds the values that the forward direction has, and recomputed its nodes that the other may repeat.
	early      map[*graph.Value]bool
	recomputed map[*graph.Node]bool
}

func newDivision(ctx context.Context, body *graph.Graph, params, operands, outputs []*graph.Value) *division {
	d := &division{early: setOf(params), recomputed: map[*graph.Node]bool{}}
	d.findForward(ctx, body, operands, outputs)
	read := d.findBackward(ctx, body, body.Results[len(outputs):])

	stored := slices.Clone(params[:len(params)-len(operands)]) // The backward direction gets the operands anyway.
	for _, n := range d.forward {
		if !d.recomputed[n] {
			stored = append(stored, n.Results...)
		}
	}
	d.residuals = list.Filter(stored, func(v *graph.Value) bool { return read[v] })
	return d
}

// findForward takes the nodes that the outputs need, and all other forward code whose arguments are there by then.
func (d *division) findForward(ctx context.Context, body *graph.Graph, operands, outputs []*graph.Value) {
	ofOutputs := &graph.Graph{Nodes: body.Nodes, Results: outputs}
	needed, fromOperandsAlone := setOf(ofOutputs.Needed(ctx)), setOf(operands)
	for _, n := range graph.Each(ctx, body.Nodes) {
		readyForwardCode := !n.Origin.Backward && containsAll(d.early, n.Args)
		if !needed[n] && !readyForwardCode {
			continue
		}
		result, class := n.Results[0], n.Cost().Class
		// A slice is no such view: to repeat it would keep the whole of its larger argument.
		isView := result.IsCheap() || class == hardware.Reindexing && result.Shape.Size() >= n.Args[0].Shape.Size()
		fromOperandsAlone[result] = (isView || class == hardware.Elementwise) && containsAll(fromOperandsAlone, n.Args)
		d.recomputed[n] = isView || fromOperandsAlone[result]
		d.forward = append(d.forward, n)
		for _, v := range n.Results {
			d.early[v] = true
		}
	}
}

// findBackward takes what the gradients need and the forward direction does not store. It returns the values that
// those nodes read.
func (d *division) findBackward(
	ctx context.Context, body *graph.Graph, gradients []*graph.Value,
) (read map[*graph.Value]bool) {
	read = setOf(gradients)
	for _, n := range graph.EachBackward(ctx, body.Nodes) {
		isStored := d.early[n.Results[0]] && !d.recomputed[n]
		if isStored || !slices.ContainsFunc(n.Results, func(v *graph.Value) bool { return read[v] }) {
			continue
		}
		d.backward = append(d.backward, n)
		for _, v := range n.Args {
			read[v] = true
		}
	}
	slices.Reverse(d.backward)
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
