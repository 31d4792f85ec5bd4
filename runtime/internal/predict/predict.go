// Package predict is the simulator: it predicts the time, memory and traffic of a partitioned graph without computing
// a value. It follows one device of each group that does the same work, and times the body of a loop once. So it
// costs what the program costs, whatever the size of the cluster.
//
//	Time     execution.go runs the nodes on a timeline for each device; kernel.go, collective.go, loop.go and
//	         pipeline.go time each kind of node; fusion.go and overlap.go say what is fused and what overlaps.
//	Memory   liveness.go gives each stored value a live range, memory.go adds those up, and categories.go says
//	         what the bytes are for. reserve.go adds what a framework holds besides, narrow.go finds what it keeps
//	         in fp8, and offload.go what it moves to the host.
//	Imports  memory_space.go follows what a module keeps on the host, and scores.go its written attention.
//	Traffic  traffic.go counts what each device receives.
//	Report   rows.go lists the collectives, ranking.go the slowest lines, and lane.go what each device does when.
//
// The files in testdata show small programs and their predictions.
package predict

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
)

// Options say how a graph is run.
type Options struct {
	Stack hardware.Stack
	// Donated marks the parameters whose memory may be reused, and Trained those that a gradient is taken by.
	// Either may be shorter than the parameters.
	Donated, Trained []bool
	// Brief leaves out the timeline.
	Brief bool
	// Advise looks for layouts of the arguments that would remove each collective.
	Advise bool
	// Imported names the module that the program was read from, if it was.
	Imported string
}

// simulation is what the executions of a program, and of the graphs inside it, share.
type simulation struct {
	Options
	ctx     context.Context
	backend *hardware.Backend
	// program is the outermost graph.
	program    *graph.Graph
	categories categories
	// onHost marks those of its values that are offloaded.
	onHost map[*graph.Value]bool
	// These two are empty unless the program is imported.
	hostResidents hostResidents
	scores        writtenScores

	// These save working anything out twice.
	kernels     map[*graph.Graph]Kernels
	linkTimes   map[collectiveKey]hardware.TrafficCost
	regionPeaks map[regionKey][]allocation
	stagePeaks  map[pipelineKey][][]allocation
	advisor     *spmd.Advisor
	// narrowFormats is by the graph of a backward routine.
	narrowFormats map[*graph.Graph]map[int]sim.Format

	// These collect parts of the report.
	communications int
	parts          []report.Part
	notes          map[string]bool
}

func newSimulation(ctx context.Context, program *graph.Graph, backend *hardware.Backend, o Options) *simulation {
	return &simulation{
		Options:     o,
		ctx:         ctx,
		backend:     backend,
		program:     program,
		kernels:     map[*graph.Graph]Kernels{},
		linkTimes:   map[collectiveKey]hardware.TrafficCost{},
		regionPeaks: map[regionKey][]allocation{},
		stagePeaks:  map[pipelineKey][][]allocation{},
		notes:       map[string]bool{},

		narrowFormats: map[*graph.Graph]map[int]sim.Format{},
	}
}

// Run simulates a partitioned and placed graph. It fails as [graph.CheckContext] does.
func Run(ctx context.Context, g *graph.Graph, backend *hardware.Backend, o Options) *report.Prediction {
	s := newSimulation(ctx, g, backend, o)
	s.classifyValues()
	if o.Imported != "" {
		s.hostResidents = findHostResidents(ctx, g)
		s.scores.find(ctx, g)
	}
	meshes, devices := s.representatives()
	e := s.execute(g, devices, criticalPathOf(ctx, g, nil, nil))
	usages := s.memoryUsages(devices)
	peak := s.highWater(usages)
	s.noteOffloaded(peak)
	busiest := slices.MaxFunc(e.timelines, func(a, b *timeline) int { return cmp.Compare(a.compute, b.compute) })
	s.noteHostResidents()
	s.noteScores(busiest, peak)

	r := &report.Prediction{
		Program: o.Imported,
		Backend: backend.Name,
		Devices: max(countDevices(ctx, meshes), 1),

		StepSeconds:    e.end(),
		ComputeSeconds: busiest.compute,
		ExposedSeconds: busiest.exposed,
		CommSeconds:    busiest.comm,
		Flops:          e.flops,

		PeakBytes:     peak.Bytes,
		ReservedBytes: s.reserved(peak),
		RuntimeBytes:  backend.Model.Spec().RuntimeMemory,
		CapacityBytes: peak.Capacity,
		Memory:        peak.Memory,
		FullestDevice: peak.Device,
		Largest:       peak.Owners(true),

		CommBytes:   e.received.most(ctx),
		Collectives: collectiveRows(ctx, e.timelines),
		Parts:       s.parts,
		Notes:       slices.Sorted(maps.Keys(s.notes)),
	}
	r.Fits = r.NeededBytes() <= r.CapacityBytes
	const rounding = 1e-9
	if idle := r.StepSeconds - r.ComputeSeconds - r.ExposedSeconds; idle >= rounding*r.StepSeconds {
		r.IdleSeconds = idle
	}
	s.explainTime(r, busiest)
	if r.StepSeconds > 0 {
		r.MFU = e.secondsAtPeak / (r.StepSeconds * float64(r.Devices))
	}
	if !o.Brief {
		r.Meshes = list.Map(meshes, s.describeMesh)
		for i, t := range graph.Each(ctx, e.timelines) {
			r.Timeline = append(r.Timeline, s.lane(t, usages[i], meshes))
		}
	}
	r.Parameters = s.countParameters()
	r.Advice = r.Diagnose()
	return r
}

// countParameters counts the elements of the arguments that a gradient is taken by.
func (s *simulation) countParameters() (count int64) {
	for _, v := range s.program.Params {
		if s.categories[v] == parameter {
			count += int64(v.Shape.Size())
		}
	}
	return count
}

// describeMesh names the links that each axis of a mesh crosses.
func (s *simulation) describeMesh(m *mesh.Mesh) report.Mesh {
	links := make([]string, m.Rank())
	for axis := range links {
		if m.AxisSize(axis) > 1 {
			probe := collectiveKey{kind: "all_gather", bytes: 1, from: m, to: m, axes: mesh.SetOf([]int{axis})}
			links[axis] = s.linkTime(probe).Link
		}
	}
	return report.Mesh{Names: m.Names(), Shape: m.Shape(), Links: links, First: s.backend.DeviceName(m.ID(0))}
}
