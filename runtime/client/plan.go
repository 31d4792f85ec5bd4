package client

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/internal/pass/plan"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// Plan shards a function. An op that it does not list keeps the splits of its arguments, the largest first.
type Plan struct {
	Mesh *mesh.Mesh
	Args []PlannedArg
	Ops  []PlannedOp
}

// PlannedArg is the layout of an argument. Nil leaves it plain.
type PlannedArg struct {
	Attr *mesh.Attr
	// Given says that it was the caller's own choice, and so that the function may ask for it.
	Given bool
}

// PlannedOp is the layouts in which some like ops work.
type PlannedOp = plan.Step

// PlanOptions configure [Client.Plan]. The zero value is ready for use.
type PlanOptions struct {
	// Mesh is by default that of the function's own constraints, or else the best over all the backend's devices.
	Mesh *mesh.Mesh
	// MemoryLimit is the bytes that a device may hold. Zero is its capacity.
	MemoryLimit int64
}

// Plan chooses the layouts of f, on arguments like the given ones, for the least simulated time. It also returns
// what [Client.Simulate] says of the result. If nothing fits, the error is an [ErrOutOfMemory].
func (c *Client) Plan(
	ctx context.Context, o PlanOptions, f Func, args ...*Array,
) (p *Plan, r *report.Prediction, err error) {
	defer c.finish("plan", &err)
	if o.MemoryLimit < 0 {
		fail("the memory limit must be positive, got %d", o.MemoryLimit)
	}
	checkGiven(args...)
	args = list.Map(args, c.asPredicted)
	p = &Plan{Args: list.Map(args, func(a *Array) PlannedArg { return PlannedArg{a.attr, a.attr != nil} })}
	var program plan.Program
	t := c.newTrace(c.origin("plan"))
	t.predicted = true
	comp := t.record(args, func(params []*graph.Value) []*graph.Value {
		program, _ = t.plannable(p, f, params)
		return nil
	})
	backend, _ := comp.backendFor(args)
	must(checkMesh(o.Mesh, backend))
	must(checkMeshes(program.Graph, backend))

	capacity := cmp.Or(o.MemoryLimit, backend.Model.Spec().Usable())
	found := plan.Search(ctx, program, plan.Options{Backend: backend, Mesh: o.Mesh, MemoryLimit: capacity})
	p.Mesh, p.Ops = found.Mesh, found.Steps
	for i, attr := range found.Args {
		p.Args[i].Attr = attr
	}
	r, err = c.SimulateWith(ctx, DefaultSimulation(), c.Planned(ctx, p, f), args...)
	must(err)
	if r.PeakBytes > capacity {
		return nil, nil, noPlanFits(p, r, capacity)
	}
	if c.debug.Check && found.Seconds > 0 && math.Abs(r.StepSeconds/found.Seconds-1) > 1e-9 {
		fail("the plan takes %g s, but %g s in the search", r.StepSeconds, found.Seconds)
	}
	return p, r, nil
}

func noPlanFits(closest *Plan, r *report.Prediction, capacity int64) error {
	size := func(bytes int64) string { return units.Bytes(float64(bytes)) }
	largest := list.Map(r.Largest[:min(len(r.Largest), 3)], func(v report.Value) string {
		return strings.TrimSpace(fmt.Sprintf("%s of %s %s", size(v.Bytes), v.What, v.Where))
	})
	where := "on the devices that the function names"
	if closest.Mesh != nil {
		where = "on mesh " + closest.Mesh.String()
	}
	return limit.Errorf(limit.ErrMemory,
		"found no plan that fits in %s; the closest needs %s (%d bytes) %s and takes %s; the largest parts are %s",
		size(capacity), size(r.PeakBytes), r.PeakBytes, where, units.Seconds(r.StepSeconds),
		strings.Join(largest, "; "))
}

// Planned returns f as a plan shards it, to be traced.
func (c *Client) Planned(ctx context.Context, p *Plan, f Func) Func {
	return func(args []*Array) (results []*Array, err error) {
		defer c.finish("plan", &err)
		p.check(args)
		return c.stage(ctx, "plan", args, func(t *trace) []*graph.Value { return t.follow(p, f, t.values(args)) }), nil
	}
}

// LayOut returns the arguments of a planned function, each sharded as the plan says unless it is being traced.
func (c *Client) LayOut(ctx context.Context, p *Plan, args ...*Array) (laidOut []*Array, err error) {
	defer c.finish("plan", &err)
	p.check(args)
	laidOut = slices.Clone(args)
	for i, a := range args {
		if attr := p.Args[i].Attr; attr != nil && !attr.Equal(a.attr) && !c.Tracing(a) {
			laidOut[i] = c.mustCall(ctx, "shard", a, attr)
		}
	}
	return laidOut, nil
}

func (p *Plan) check(args []*Array) {
	checkGiven(args...)
	if len(args) != len(p.Args) {
		fail("the plan is for %d tensors, got %d", len(p.Args), len(args))
	}
	for i, arg := range p.Args {
		if _, err := (op.Shard{Attr: arg.Attr}).Infer([]tensor.Type{args[i].typ}); err != nil {
			fail("tensor %d of the arguments: %w", i, err)
		}
	}
}

// plannable traces f as a region of its own, and passes on to its arguments what f donates and trains.
func (t *trace) plannable(p *Plan, f Func, args []*graph.Value) (plan.Program, graph.Region) {
	if t.Manual != nil {
		t.Fail("a plan cannot be used inside shard_map")
	}
	if t.donated == nil {
		t.donated = valueSet{}
		defer func() { t.donated = nil }()
	}
	region := t.Region(args, func(params []*graph.Value) []*graph.Value {
		for i, arg := range p.Args {
			if arg.Given {
				params[i].Attr = arg.Attr
			}
		}
		return t.call(f, params)
	})
	params := graph.Visible(region.Graph, region.Params)
	for i, arg := range args {
		if t.donated[params[i]] {
			t.donated[arg] = true
		}
		if t.trained[params[i]] {
			t.noteTrained(arg)
		}
	}
	for i, captured := range region.Captured {
		params[len(args)+i].Attr = captured.Attr
	}
	return plan.Program{Graph: region.Graph, Args: len(args), Donated: t.donated.marks(region.Params)}, region
}

// follow adds f to the trace, with the constraints of a plan.
func (t *trace) follow(p *Plan, f Func, args []*graph.Value) []*graph.Value {
	program, region := t.plannable(p, f, args)
	layouts := list.Map(p.Args, func(arg PlannedArg) *mesh.Attr { return arg.Attr })
	constrained, unused, err := (&plan.Plan{Mesh: p.Mesh, Args: layouts, Steps: p.Ops}).Apply(t.Context, program)
	must(err)
	if warn := t.client.frontend.Warn; len(unused) > 0 && warn != nil {
		warning := fmt.Errorf("the function lacks %d of the ops that the plan lists, such as %q; "+
			"its values are the same, but it may be slower than planned", len(unused), unused[0].Op)
		warn((&graph.Error{Origin: t.Origin, Err: warning}).Error())
	}
	t.planned = true
	for i, v := range args {
		attr := layouts[i]
		// A program that tracks donations is one whose caller lays the arguments out before it starts.
		callerLaysOut := t.donated != nil && slices.Contains(t.inputs, v)
		switch {
		case attr == nil:
		case callerLaysOut && (v.Attr == nil || v.Attr.Equal(attr)):
			v.Attr = attr
		default:
			args[i] = t.Apply(op.Shard{Attr: attr}, v)[0]
		}
	}
	return t.Call(region, args, func(operands []*graph.Value) []*graph.Value { return t.Inline(constrained, operands) })
}
