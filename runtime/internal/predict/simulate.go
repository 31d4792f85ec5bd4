// Package predict predicts the time, memory and traffic of a partitioned graph without computing
// a value. It follows one device of each class, and prices the body of a loop once. So it costs what
// the program costs, whatever the size of the cluster.
package predict

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/report"
)

// Options say how a graph is run.
type Options struct {
	Stack hardware.Stack
	// Donated marks the parameters whose memory may be reused, and Trained those that a gradient is taken by.
	// Either may be short.
	Donated, Trained []bool
	// Brief leaves out the timeline, and Advise looks for remedies.
	Brief, Advise bool
}

// simulation is what the walks of a graph, and of the graphs inside it, have in common.
type simulation struct {
	Options
	backend  *hardware.Backend
	fusions  map[*graph.Graph]fusion
	peaks    map[site][]holding
	roles    cast
	flights  map[stageSite][][]holding
	passages map[route]hardware.Passage
	notes    map[string]bool
	priced   int
	parts    []report.Part
	// top is the outermost graph, and adviser knows it once a collective has asked.
	top     *graph.Graph
	adviser *spmd.Adviser
}

func newSimulation(g *graph.Graph, backend *hardware.Backend, o Options) *simulation {
	return &simulation{
		Options: o, backend: backend, top: g, fusions: map[*graph.Graph]fusion{}, peaks: map[site][]holding{},
		flights: map[stageSite][][]holding{}, passages: map[route]hardware.Passage{}, notes: map[string]bool{},
	}
}

// Run simulates a partitioned and placed graph.
func Run(_ context.Context, g *graph.Graph, backend *hardware.Backend, o Options) *report.Prediction {
	s, cluster := newSimulation(g, backend, o), survey(g, backend)
	w := s.walk(g, cluster.classes, flowOf(g, nil, nil))
	usages := s.usages(cluster.classes)
	peak := s.highWater(usages)
	busiest := slices.MaxFunc(w.lanes, func(a, b *lane) int { return cmp.Compare(a.compute, b.compute) })
	r := &report.Prediction{
		Backend: backend.Name, Devices: cluster.devices, StepSeconds: w.end(), Flops: w.flops,
		ComputeSeconds: busiest.compute, ExposedSeconds: busiest.exposed, CommSeconds: busiest.comm,
		PeakBytes: peak.Bytes, CapacityBytes: peak.Capacity, Fits: peak.Bytes <= peak.Capacity, Memory: peak.Memory, Largest: peak.Owners(true),
		CommBytes: w.inflow.worst(), Collectives: rows(w.lanes), Parts: s.parts, Notes: slices.Sorted(maps.Keys(s.notes)),
	}
	if r.IdleSeconds = r.StepSeconds - r.ComputeSeconds - r.ExposedSeconds; r.IdleSeconds < 1e-9*r.StepSeconds {
		r.IdleSeconds = 0 // It is only rounding.
	}
	if r.StepSeconds > 0 {
		r.MFU = w.atPeak / (r.StepSeconds * float64(r.Devices))
	}
	if !o.Brief {
		r.Meshes = list.Map(cluster.meshes, s.describe)
		for i, l := range w.lanes {
			r.Timeline = append(r.Timeline, l.report(usages[i]))
		}
	}
	return r
}
