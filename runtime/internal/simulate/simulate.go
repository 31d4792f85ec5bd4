// Package simulate predicts the time, memory and traffic of a partitioned graph without computing
// a value. It follows the device at position 0, which has the largest block of everything, and so
// costs what the program costs, whatever the size of the cluster.
package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/spmd"
	"github.com/tlua/tlua/runtime/op"
	"github.com/tlua/tlua/runtime/report"
)

// Run simulates a partitioned and placed graph. Donated marks the parameters whose memory may be reused.
func Run(g *graph.Graph, backend *device.Backend, donated []bool) *report.Report {
	s := newSimulation(backend)
	s.top = g
	s.graph(g, 1)
	peak := Peak(g, backend, donated)
	r := &report.Report{
		Backend: backend.Name, Devices: s.devices, ComputeSeconds: s.compute, Flops: s.flops,
		PeakBytes: peak.Bytes, CapacityBytes: peak.Capacity, Fits: peak.Bytes <= peak.Capacity, Memory: peak.Memory, Largest: peak.Largest,
		CommBytes: s.worst(),
		Notes:     slices.Sorted(maps.Keys(s.notes)),
	}
	for _, c := range s.collectives {
		r.Collectives, r.CommSeconds = append(r.Collectives, *c), r.CommSeconds+c.Seconds
	}
	slices.SortStableFunc(r.Collectives, func(a, b report.Collective) int { return cmp.Compare(b.Seconds, a.Seconds) })
	if r.StepSeconds = r.ComputeSeconds + r.CommSeconds; r.StepSeconds > 0 {
		r.MFU = s.atPeak / (r.StepSeconds * float64(s.devices))
	}
	return r
}

type simulation struct {
	backend *device.Backend
	devices int
	// top is the outermost graph, and adviser knows it once a collective has asked.
	top     *graph.Graph
	adviser *spmd.Adviser
	// atPeak is the seconds that one device would need for all the matrix products at its peak rate.
	compute, flops, atPeak float64

	// everyone[n] is what each of the first n devices receives alike, and received[id] what one does besides.
	everyone, received map[int]float64
	collectives        []*report.Collective
	rows               map[string]*report.Collective
	notes              map[string]bool
}

func newSimulation(backend *device.Backend) *simulation {
	return &simulation{backend: backend, devices: 1, everyone: map[int]float64{}, received: map[int]float64{}, rows: map[string]*report.Collective{}, notes: map[string]bool{}}
}

// graph adds the cost of running g a number of times.
func (s *simulation) graph(g *graph.Graph, times int) {
	f := fuse(g)
	for _, v := range g.Params {
		s.devices = max(s.devices, v.Attr.Blocks())
	}
	for _, n := range g.Nodes {
		s.devices = max(s.devices, n.Results[0].Attr.Blocks())
		switch o := n.Op.(type) {
		case collective.Op:
			s.collective(g, n, o, times)
		case op.Transfer:
			s.transfer(n, o, times)
		case op.Scan:
			s.graph(o.Body, times*o.Length)
		case op.While:
			s.notes[fmt.Sprintf("the while_loop at %s is counted for one turn", n.Origin.Where())] = true
			s.graph(o.Test, times)
			s.graph(o.Body, times)
		case op.Cond:
			s.graph(slices.MaxFunc(o.Regions(), func(a, b *graph.Graph) int { return cmp.Compare(s.seconds(a), s.seconds(b)) }), times)
		case op.Custom:
			s.custom(n, o, times)
		default:
			s.kernel(n, f, times)
		}
	}
}

func (s *simulation) seconds(g *graph.Graph) float64 { return Run(g, s.backend, nil).StepSeconds }

func (s *simulation) kernel(n *graph.Node, f fusion, times int) {
	_, model := s.backend.Of(n.Results[0])
	whole := n.Cost()
	s.flops += float64(times) * whole.Flops
	k := device.Kernel{Cost: n.LocalCost(), DType: slices.Concat(n.Args, n.Results)[0].DType}
	if whole.Class == graph.Matrix || whole.Class == graph.Attention {
		s.atPeak += float64(times) * whole.Flops / model.PeakFlops(k.DType)
	}
	if f.inlined[n.Results[0]] {
		return
	}
	for _, v := range slices.Concat(f.reads(n.Args), n.Results) {
		k.Bytes += float64(v.Block(0).Bytes())
	}
	if _, picks := n.Op.(op.Gather); picks || k.Class == graph.Reindexing { // It reads no more than it writes.
		k.Bytes = min(k.Bytes, 2*float64(n.Results[0].Block(0).Bytes()))
	}
	s.compute += float64(times) * model.Compute(k)
}

// custom prices the forward function of a sharded custom op on the first device's blocks.
func (s *simulation) custom(n *graph.Node, o op.Custom, times int) {
	if !o.HasRule() {
		s.notes[fmt.Sprintf("%s has no sharding rule, so it runs on replicated inputs", o.Name())] = true
	}
	_, blocks := n.Local(0)
	local, whole := newSimulation(s.backend), newSimulation(s.backend)
	local.graph(spmd.Plain(o, blocks, n.Origin), times)
	whole.graph(spmd.Plain(o, graph.Types(n.Args), n.Origin), times)
	s.compute, s.flops, s.atPeak = s.compute+local.compute, s.flops+whole.flops, s.atPeak+whole.atPeak
}
