package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/internal/pass/shardy"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
)

// Stack describes the software that would run a program: what it fuses, what it overlaps and what it costs.
type Stack = hardware.Stack

// Simulation configures [Client.SimulateWith].
type Simulation struct {
	Stack Stack
	// Backend, unless nil, takes the place of the current one.
	Backend *Backend
	// These leave out the parts of a report that take most of its time.
	NoRemedies, NoTimeline bool
	// OwnLayouts has tlua lay out a program that was read from StableHLO, as it does to run one. By default the
	// prediction has the layouts that XLA would choose.
	OwnLayouts bool
}

// DefaultSimulation is that of [Client.Simulate], in which a compiler such as XLA runs the program.
func DefaultSimulation() Simulation { return Simulation{Stack: hardware.Compiled()} }

// Simulate predicts the cost of f on arguments like the given ones, on their backend or, if all are
// abstract or on backend "cpu", on the current one. It computes nothing and draws nothing.
func (c *Client) Simulate(ctx context.Context, f Func, args ...*Array) (*report.Report, error) {
	prediction, err := c.SimulateWith(ctx, DefaultSimulation(), f, args...)
	if err != nil {
		return nil, err
	}
	return report.New(prediction), nil
}

// SimulateWith is [Client.Simulate] with settings, and returns the report's data.
func (c *Client) SimulateWith(
	ctx context.Context, s Simulation, f Func, args ...*Array,
) (r *report.Prediction, err error) {
	defer c.finish("simulate", &err)
	must(ctx.Err())
	must(s.Stack.Check())
	defer c.UseBackend(c.backend)
	c.UseBackend(s.Backend)

	t := c.newTrace(c.origin("simulate"))
	t.donated, t.trained, t.predicted = valueSet{}, valueSet{}, true
	checkGiven(args...)
	args = list.Map(args, c.asPredicted)
	comp := t.recordFunc(f, args)
	layouts := spmd.Options{AsXLA: comp.imported != "" && !s.OwnLayouts && shardy.Applies(comp.graph)}
	e := comp.compileFor(ctx, args, layouts)
	must(checkMeshes(e.graph, e.backend))
	options := predict.Options{
		Stack:   s.Stack,
		Donated: t.donated.marks(comp.graph.Params),
		Trained: t.trained.marks(comp.graph.Params),
		Brief:   s.NoTimeline,
		Advise:  !s.NoRemedies && !t.planned,

		Imported: comp.imported,
	}
	r = predict.Run(ctx, e.graph, e.backend, options)
	e.keepProvenRemedies(ctx, r, layouts)
	if layouts.AsXLA && options.Advise && r.CommBytes > 0 {
		e.compareWithOwnLayouts(ctx, r, options)
	}
	if !e.backend.Measured.Training {
		r.Notes = append(r.Notes, unmeasuredNote(e.backend))
	}
	return r, nil
}

// asPredicted makes an array abstract if it is on the CPU only because it was made before another backend was chosen.
// A prediction is then the same whichever came first.
func (c *Client) asPredicted(a *Array) *Array {
	if a.Concrete() && a.backend.IsCPU() && !c.backend.IsCPU() {
		return abstract(a.typ, a.attr)
	}
	return a
}

func unmeasuredNote(backend *Backend) string {
	if backend.Chip == "" {
		return "no measured run is behind the prediction for the backend " + backend.Name
	}
	return "no measured run is behind the prediction for the chip " + backend.Chip
}

// A remedy is advice to lay an argument out in another way. Proving one costs a simulation. So only the first rows of
// a report get any, and fewer of them in a large program.
const (
	maxRemedies  = 6
	maxRemedyOps = 30_000 // in all those simulations together
)

func (e *Executable) keepProvenRemedies(ctx context.Context, r *report.Prediction, o spmd.Options) {
	trialsLeft := min(maxRemedies, max(maxRemedyOps/max(len(e.graph.Nodes), 1), 1))
	for i, row := range r.Collectives {
		if row.Remedies == nil {
			continue
		}
		if trialsLeft <= 0 || !e.remediesWork(ctx, row, r.CommBytes, o) {
			r.Collectives[i].Remedies = nil
		}
		trialsLeft--
	}
}

// remediesWork reports whether the remedies of a row really remove it, and lower the traffic. New layouts can
// change the choices of other ops.
func (e *Executable) remediesWork(ctx context.Context, row report.Collective, commBytes float64, o spmd.Options) bool {
	layouts := make([]*mesh.Attr, len(e.params()))
	for _, remedy := range row.Remedies {
		attr, err := e.params()[remedy.Tensor].Attr.Mesh().Spec(remedy.Spec)
		must(err)
		layouts[remedy.Tensor] = attr
	}
	g := e.client.runPasses(ctx, e.source.graph, pass.Options{Backend: e.backend, Layouts: layouts, SPMD: o})
	after := predict.Run(ctx, g, e.backend, predict.Options{Brief: true})
	isSameRow := func(other report.Collective) bool { return other.Where == row.Where && other.Why == row.Why }
	return after.CommBytes < commBytes && !slices.ContainsFunc(after.Collectives, isSameRow)
}
