package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
)

// Each row of a report that gets advice costs another simulation. So only some rows do, and fewer in a large program.
const (
	triedRemedies = 6
	triedOps      = 30_000
)

// Simulate predicts the cost of f on arguments like the given ones, on their backend or, if all are
// abstract, on the current one. It computes nothing and draws nothing.
func (c *Client) Simulate(ctx context.Context, f Func, args ...*Array) (*report.Report, error) {
	prediction, err := c.SimulateWith(ctx, Simulation{Stack: hardware.Compiled()}, f, args...)
	if err != nil {
		return nil, err
	}
	return report.New(prediction), nil
}

// Simulation configures [Client.SimulateWith].
type Simulation struct {
	Stack hardware.Stack
	// Backend, unless nil, takes the place of the current one.
	Backend *hardware.Backend
	// These leave out the parts of a report that take most of its time.
	NoRemedies, NoTimeline bool
}

// SimulateWith is [Client.Simulate] for other software than a compiler.
func (c *Client) SimulateWith(ctx context.Context, s Simulation, f Func, args ...*Array) (r *report.Prediction, err error) {
	defer c.finish("simulate", &err)
	must(ctx.Err())
	must(s.Stack.Check())
	defer c.UseBackend(c.backend)
	c.UseBackend(s.Backend)
	t := c.newTrace(c.origin("simulate"))
	t.donated, t.trained = map[*graph.Value]bool{}, map[*graph.Value]bool{}
	comp := t.record(args, func(params []*graph.Value) []*graph.Value { return t.call(f, params) })
	e := comp.compileFor(ctx, args, spmd.Options{})
	must(e.checkMeshes(e.graph))
	marked := func(set map[*graph.Value]bool) []bool {
		return list.Map(comp.graph.Params, func(p *graph.Value) bool { return set[p] })
	}
	r = predict.Run(ctx, e.graph, e.backend, predict.Options{
		Stack: s.Stack, Donated: marked(t.donated), Trained: marked(t.trained), Brief: s.NoTimeline, Advise: !s.NoRemedies && !t.planned,
	})
	tried := 0
	for i, row := range r.Collectives {
		if row.Remedies != nil {
			if tried++; tried > min(triedRemedies, max(triedOps/len(e.graph.Nodes), 1)) || !e.cures(ctx, row, r.CommBytes) {
				r.Collectives[i].Remedies = nil
			}
		}
	}
	return r, nil
}

// noteTrained marks some values, and those of which they are copies in other layouts or dtypes.
func (t *trace) noteTrained(values []*graph.Value) {
	for _, v := range values {
		if t.trained != nil {
			if t.trained[v] = true; v.Node != nil && len(v.Node.Args) == 1 {
				t.noteTrained(v.Node.Args)
			}
		}
	}
}

// cures reports whether the remedies of a row really remove it, and lower the traffic. New layouts can
// change the choices of other ops.
func (e *Executable) cures(ctx context.Context, row report.Collective, before float64) bool {
	params := graph.Visible(e.source.graph, e.source.graph.Params)
	layouts := make([]*mesh.Attr, len(params))
	for _, remedy := range row.Remedies {
		var err error
		layouts[remedy.Tensor], err = params[remedy.Tensor].Attr.Mesh().Spec(remedy.Spec)
		must(err)
	}
	g := e.client.runPasses(ctx, e.source.graph, pass.Options{Backend: e.backend, Layouts: layouts})
	after := predict.Run(ctx, g, e.backend, predict.Options{Brief: true})
	return after.CommBytes < before && !slices.ContainsFunc(after.Collectives, func(c report.Collective) bool {
		return c.Where == row.Where && c.Why == row.Why
	})
}
