// Package simulate predicts the time, memory and traffic of a partitioned graph without computing
// a value. It follows the device at position 0, which has the largest block of everything, and so
// costs what the program costs, whatever the size of the cluster.
package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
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
	s.graph(g, 1)
	peak := Peak(g, backend, donated)
	r := &report.Report{
		Backend: backend.Name, Devices: s.devices, ComputeSeconds: s.compute, Flops: s.flops,
		PeakBytes: peak.Bytes, CapacityBytes: peak.Capacity, Fits: peak.Bytes <= peak.Capacity, Memory: peak.Memory, Largest: peak.Largest,
		CommBytes: s.everyone + slices.Max(append(slices.Collect(maps.Values(s.received)), 0)),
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
	// atPeak is the seconds that one device would need for all the matrix products at its peak rate.
	compute, flops, atPeak float64

	// everyone is what each device receives alike, and received what some do beyond that.
	everyone    float64
	received    map[string]float64
	collectives []*report.Collective
	rows        map[string]*report.Collective
	notes       map[string]bool
}

func newSimulation(backend *device.Backend) *simulation {
	return &simulation{backend: backend, devices: 1, received: map[string]float64{}, rows: map[string]*report.Collective{}, notes: map[string]bool{}}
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
			s.collective(n, o, times)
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
	whole := costOf(n.Op, graph.Types(n.Args), graph.Types(n.Results))
	s.flops += float64(times) * whole.Flops
	k := device.Kernel{Cost: localCost(n), DType: slices.Concat(n.Args, n.Results)[0].DType}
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

func (s *simulation) collective(n *graph.Node, o collective.Op, times int) {
	received := o.Received()
	if slices.Max(received) == 0 {
		return
	}
	from, to := o.Layouts()
	if len(received) == 1 && to.Blocks() == s.devices {
		s.everyone += float64(times) * received[0]
	} else {
		for position, id := range to.Mesh().IDs() {
			s.received[s.backend.DeviceName(id)] += float64(times) * received[position%len(received)]
		}
	}
	m, axes := from.Mesh(), o.Axes()
	group := list.Map(list.Range(0, m.Parts(axes)), func(index int) int { return m.IDs()[m.Move(0, axes, index)] })
	why := fmt.Sprintf("%v is %s and must become %s", n.Args[0].Type, from.Spec(), to.Spec())
	if !m.Equal(to.Mesh()) {
		group = append(group, list.Without(to.Mesh().IDs(), group)...)
		why += " on mesh " + to.Mesh().String()
	}
	if exchange, ok := o.(collective.Exchange); ok && exchange.Pieces != nil {
		why = fmt.Sprintf("it shifts data along a split axis of %v, which is %s", n.Args[0].Type, from.Spec())
	}
	s.record(n, device.Traffic{Kind: o.Name(), Bytes: slices.Max(received), Group: group}, collective.AxisNames(o), why, times)
}

func (s *simulation) transfer(n *graph.Node, o op.Transfer, times int) {
	if o.From == o.To {
		return
	}
	t := device.Traffic{Kind: "copy", Bytes: float64(n.Results[0].Bytes())}
	from, fromDevice := s.backend.ID(o.From)
	if to, toDevice := s.backend.ID(o.To); fromDevice && toDevice {
		t.Group = []int{from, to}
	}
	s.received[n.Results[0].Device] += float64(times) * t.Bytes
	s.record(n, t, nil, fmt.Sprintf("%v goes from %s to %s", n.Results[0].Type, o.From, o.To), times)
}

func (s *simulation) record(n *graph.Node, t device.Traffic, axes []string, why string, times int) {
	culprit := n.Origin.Op
	if n.Origin.Backward {
		culprit = "gradient of " + culprit
	}
	c := report.Collective{Kind: t.Kind, Axes: axes, Where: n.Origin.Where(), Why: culprit + ": " + why}
	key := strings.Join(append([]string{c.Kind, c.Where, c.Why}, axes...), "\n")
	if s.rows[key] == nil {
		s.rows[key], s.collectives = &c, append(s.collectives, &c)
	}
	row := s.rows[key]
	row.Count += times
	row.Bytes += float64(times) * t.Bytes
	row.Seconds += float64(times) * s.backend.Model.Communicate(t)
}
