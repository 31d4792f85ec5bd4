package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
)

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
	if c.traceFor(args) != nil {
		fail("it runs its function at once, so it cannot be called under tracing")
	}
	t := c.newTrace(c.origin("measure"))
	t.donated = map[*graph.Value]bool{}
	comp := t.record(args, func(params []*graph.Value) []*graph.Value { return t.call(f, params) })
	if slices.ContainsFunc(slices.Concat(args, comp.captured), func(a *Array) bool { return !a.Concrete() }) {
		fail("an abstract tensor has no values to run on; use simulate")
	}
	args = comp.laidOut(ctx, args) // A plan chooses the layouts of the arguments too.
	e := comp.compileFor(ctx, args, spmd.Options{})
	e.measured = &m
	e.donated = list.Map(graph.Visible(comp.graph, comp.graph.Params), func(p *graph.Value) bool { return t.donated[p] })
	results = e.run(ctx, args)
	return m, results, nil
}

func (m *Measurement) fill(counts map[int]*exec.Count, backend *hardware.Backend) {
	m.Devices = map[string]Usage{}
	for id, count := range counts {
		name := hardware.HostName
		if id != exec.Host {
			name = backend.DeviceName(id)
		}
		if id != exec.Host || len(counts) == 1 {
			m.PeakBytes = max(m.PeakBytes, count.Peak)
		}
		m.CommBytes, m.Devices[name] = max(m.CommBytes, count.Received), Usage{count.Peak, count.Received}
	}
}
