package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/crosscheck"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
)

// Check returns f(args), after running it both sharded and whole and comparing the results of each op.
// Its error blames the first op at which they differ by more than rounding. A loop, a branch and a
// shard_map are compared only at their ends, and a shard_map is sharded on both sides.
func (c *Client) Check(ctx context.Context, f Func, args ...*Array) (results []*Array, err error) {
	defer c.finish("spmd.check", &err)
	c.refuseTracing(args)
	comp := c.newTrace(c.origin("spmd.check")).recordFunc(f, args)
	g := simplify.Graph(ctx, comp.graph.WithoutEffects())
	resultCount, observed := len(graph.Visible(g, g.Results)), crosscheck.Observable(g)
	g.Results = slices.Concat(g.Results, observed)

	rewind := c.SaveRandomState()
	run := func(g *graph.Graph, inputs []*Array) []*Array {
		rewind()
		return (&Computation{client: c, graph: g}).compileFor(ctx, inputs, spmd.Options{}).run(ctx, inputs)
	}
	inputs := slices.Concat(args, comp.captured)
	plainInputs := list.Map(inputs, func(a *Array) *Array { return c.mustCall(ctx, "unshard", a) })
	whole := run(crosscheck.Unsharded(ctx, g), plainInputs)
	sharded := run(g, inputs)

	for i, v := range observed {
		got, err := c.Fetch(ctx, sharded[resultCount+i])
		must(err)
		want, err := c.Fetch(ctx, whole[resultCount+i])
		must(err)
		if difference := crosscheck.Compare(got, want); difference != nil {
			role := "result"
			if v.Node.Origin.Backward {
				role = "gradient"
			}
			err := fmt.Errorf("sharded as %s, its %s %w", sharded[resultCount+i].attr.Spec(), role, difference)
			return nil, &graph.Error{Origin: v.Node.Origin, Err: err}
		}
	}
	return sharded[:resultCount], nil
}

func (c *Client) refuseTracing(args []*Array) {
	if c.traceFor(args) != nil {
		fail("it runs its function at once, so it cannot be called under tracing")
	}
}

// Usage is the most bytes that a device has held at once, and the bytes that it has received.
type Usage struct{ PeakBytes, CommBytes int64 }

// Measurement is what the devices counted during one run.
type Measurement struct {
	// Usage has the largest of each figure. The host's memory counts only if no other device was used.
	Usage
	// Devices holds those that took part, by name.
	Devices map[string]Usage
}

// Measure compiles f and runs it once, a kernel at a time, while each device counts what [Client.Simulate]
// predicts. An argument that f passes to a jitted function that donates it cannot be used afterwards.
func (c *Client) Measure(ctx context.Context, f Func, args ...*Array) (m Measurement, results []*Array, err error) {
	defer c.finish("measure", &err)
	c.refuseTracing(args)
	t := c.newTrace(c.origin("measure"))
	t.donated = valueSet{}
	comp := t.recordFunc(f, args)
	for _, a := range slices.Concat(args, comp.captured) {
		if !a.Concrete() {
			fail("an abstract tensor has no values to run on; use simulate")
		}
	}
	args = comp.layOut(ctx, args) // A plan chooses the layouts of the arguments too.
	e := comp.compileFor(ctx, args, spmd.Options{})
	e.measurement = &m
	e.donated = t.donated.marks(graph.Visible(comp.graph, comp.graph.Params))
	results = e.run(ctx, args)
	return m, results, nil
}

func (m *Measurement) fill(counts map[int]*exec.Count, backend *Backend) {
	m.Devices = map[string]Usage{}
	for id, count := range counts {
		name := hardware.HostName
		if id != exec.Host {
			name = backend.DeviceName(id)
		}
		m.Devices[name] = Usage{PeakBytes: count.Peak, CommBytes: count.Received}
		m.CommBytes = max(m.CommBytes, count.Received)
		if id != exec.Host || len(counts) == 1 {
			m.PeakBytes = max(m.PeakBytes, count.Peak)
		}
	}
}
