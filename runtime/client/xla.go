package client

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/internal/pass/shardy"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
)

// Each constraint that is tried costs a simulation, so a large program gets fewer trials.
const (
	minConstraintTrials, maxConstraintTrials = 9, 60
	maxConstraintOps                         = 150_000 // in all those simulations together
)

// noticeableSaving is the share of both the traffic and the time that constraints must save to be advised. A smaller
// one may come from where we and XLA differ.
const noticeableSaving = 0.1

// compareWithOwnLayouts adds to the report of a program under XLA what other layouts would save, and how to get them.
func (e *Executable) compareWithOwnLayouts(ctx context.Context, r *report.Prediction, o predict.Options) {
	o.Brief, o.Advise = true, false
	simulate := func(passes pass.Options) *report.Prediction {
		passes.Backend = e.backend
		return predict.Run(ctx, e.client.runPasses(ctx, e.source.graph, passes), e.backend, o)
	}
	with := func(constraints []shardy.Constraint) *report.Prediction {
		return simulate(pass.Options{SPMD: spmd.Options{AsXLA: true}, Constraints: constraints})
	}
	own := simulate(pass.Options{})
	r.Notes = append(r.Notes, "these are the layouts that XLA chooses; tlua's own would take "+savings(own, r))

	trials := min(max(maxConstraintOps/len(e.graph.Nodes), minConstraintTrials), maxConstraintTrials)
	seconds := func(constraints []shardy.Constraint) float64 { return with(constraints).StepSeconds }
	constraints := shardy.Advise(ctx, e.source.graph, trials, seconds)
	if len(constraints) == 0 {
		return
	}
	after := with(constraints)
	if max(after.CommBytes/r.CommBytes, after.StepSeconds/r.StepSeconds) > 1-noticeableSaving {
		return
	}
	advice := report.Advice{
		Problem:     "layouts",
		Cause:       "XLA's propagation gives some activations a poor layout.",
		Try:         "Try jax.lax.with_sharding_constraint on these, for " + savings(after, r) + ".",
		Constraints: list.Map(constraints, describeConstraint),
	}
	r.Advice = append([]report.Advice{advice}, r.Advice...)
}

// savings compares the figures of two predictions.
func savings(after, before *report.Prediction) string {
	return fmt.Sprintf("%s a step (now %s), %s of traffic (%s) and a peak of %s (%s)",
		units.Seconds(after.StepSeconds), units.Seconds(before.StepSeconds),
		units.Bytes(after.CommBytes), units.Bytes(before.CommBytes),
		units.Bytes(float64(after.PeakBytes)), units.Bytes(float64(before.PeakBytes)))
}

func describeConstraint(c shardy.Constraint) report.Constraint {
	v := c.Values[0]
	return report.Constraint{Where: v.Node.Origin.Where(), What: resultOf(v), Spec: partitionSpec(c.Attr)}
}

func resultOf(v *graph.Value) string { return fmt.Sprintf("the %v from %s", v.Type, v.Node.Origin.Op) }

// partitionSpec writes a layout as JAX does: [x*y,-] is P(("x", "y"), None).
func partitionSpec(attr *mesh.Attr) string {
	entries := list.Map(attr.Splits(), func(meshAxes []int) string {
		names := list.Map(meshAxes, func(axis int) string { return strconv.Quote(attr.Mesh().AxisName(axis)) })
		switch len(names) {
		case 0:
			return "None"
		case 1:
			return names[0]
		}
		return "(" + strings.Join(names, ", ") + ")"
	})
	return "P(" + strings.Join(entries, ", ") + ")"
}
