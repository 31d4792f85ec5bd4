package pipeline

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// Split cuts the partitioned body of a part into its phases. They were partitioned as one, so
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
		Params: params, Nodes: d.first, Results: slices.Concat(passedOn, d.residuals, outputs[:len(loss)]),
	}
	p.Routines = []*Routine{{
		Graph: accumulating(ctx, forward, list.Pick(results, loss), nil),
		Takes: counts.Takes, Gives: len(passedOn), Totals: loss,
	}}
	if source.Wanted == nil {
		return p
	}

	backward := gradients{
		nodes: d.second, taken: body.Params[len(params):], residuals: d.residuals, operands: operands,
		totals: gradientResults(source, part),
	}
	rest := body.Results[counts.Gives:]
	if source.Weighted {
		rest, backward.weight = rest[:len(rest)-1], rest[len(rest)-1]
	}
	firstTerm := len(rest) - len(backward.totals)
	backward.given, backward.terms = rest[:firstTerm], rest[firstTerm:]
	if !source.Schedule.DefersWeightGradients() {
		p.Routines = append(p.Routines, backward.routine(ctx, results))
		return p
	}
	now, later := backward.deferWeights(ctx)
	p.Routines = append(p.Routines, now.routine(ctx, results), later.routine(ctx, results))
	return p
}

// Repeated returns the next part, for one that [op.Pipeline.RepeatsPrevious]: the same graphs, on its own weights.
func (p Part) Repeated(source op.Pipeline, next int) Part {
	shift := len(gradientResults(source, next))
	p.Operands = slices.Concat(list.Range(0, source.Inputs), source.Own(next))
	p.Routines = list.Map(p.Routines, func(previous *Routine) *Routine {
		r := *previous
		r.Totals = list.Map(r.Totals, func(total int) int { return total + shift })
		return &r
	})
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
