package predict

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/report"
)

// listedOwners is how many owners of a peak are named.
const listedOwners = 8

// HighWater is the high-water mark of memory: the moment at which the fullest device holds most.
type HighWater struct {
	Device          string
	Bytes, Capacity int64
	// Given is the part of Bytes that is in the program's arguments.
	Given  int64
	Memory report.Memory
	// Origin is that of the node which runs at that moment.
	Origin graph.Origin

	allocations []allocation
}

// allocation is the bytes that a device holds of a value, or of as many copies of it as are in flight.
type allocation struct {
	value    *graph.Value
	bytes    int64
	category category
}

func totalBytes(allocations []allocation) (bytes int64) {
	for _, a := range allocations {
		bytes += a.bytes
	}
	return bytes
}

func larger(a, b []allocation) []allocation {
	if totalBytes(b) > totalBytes(a) {
		return b
	}
	return a
}

// Peak is the part of [Run] that predicts memory.
func Peak(ctx context.Context, g *graph.Graph, backend *hardware.Backend, o Options) HighWater {
	s := newSimulation(ctx, g, backend, o)
	s.classifyValues()
	_, devices := s.representatives()
	return s.highWater(s.memoryUsages(devices))
}

// memoryUsage is what a device holds at each step of a graph.
type memoryUsage struct {
	device
	graph   *graph.Graph
	buffers []*buffer
	// outside is the bytes of the graph's own buffers, and inside the most that the regions of the node hold.
	outside, inside []int64
	peak            int64
	peakStep        int
}

// classifyValues finds what the values of the program are for, and which of them are offloaded.
func (s *simulation) classifyValues() {
	s.categories = categorize(s.ctx, s.program, s.Options)
	s.onHost = s.hostValues()
}

// memoryUsages returns the usage of each device over the whole program.
func (s *simulation) memoryUsages(devices []device) []memoryUsage {
	buffers := append(s.ownBuffers(s.program, s.Donated), s.gradientBuckets()...)
	buffers = slices.DeleteFunc(buffers, func(b *buffer) bool { return s.onHost[b.value] })
	return list.Map(devices, func(d device) memoryUsage { return s.memoryUsage(s.program, buffers, d) })
}

func (s *simulation) memoryUsage(g *graph.Graph, buffers []*buffer, d device) memoryUsage {
	buffers = s.hostResidents.only(false, buffers)
	steps := len(g.Nodes) + 1
	profile := NewProfile(steps)
	for _, b := range graph.Each(s.ctx, buffers) {
		profile.Add(b.Range, d.bytes(b.value))
	}
	u := memoryUsage{device: d, graph: g, buffers: buffers, outside: profile.totals(), inside: make([]int64, steps)}
	for i, n := range graph.Each(s.ctx, g.Nodes) {
		u.inside[i] = totalBytes(s.peakInside(n, d))
	}
	for step := range steps {
		if bytes := u.outside[step] + u.inside[step]; bytes > u.peak {
			u.peak, u.peakStep = bytes, step
		}
	}
	return u
}

// atPeak lists what makes up the peak of a usage.
func (s *simulation) atPeak(u memoryUsage) (live []allocation) {
	for _, b := range graph.Each(s.ctx, u.buffers) {
		if b.Contains(u.peakStep) {
			live = append(live, allocation{b.value, u.bytes(b.value), b.category})
		}
	}
	if u.peakStep < len(u.graph.Nodes) {
		live = append(live, s.peakInside(u.graph.Nodes[u.peakStep], u.device)...)
	}
	return live
}

// highWater finds the fullest device, starting from the usages of the representatives that are simulated.
// The host counts only if the program uses no other device.
func (s *simulation) highWater(usages []memoryUsage) HighWater {
	simulated := list.Map(usages, func(u memoryUsage) device { return u.device })
	usages = slices.Clone(usages)
	for _, d := range s.possiblyFuller(simulated) {
		usages = append(usages, s.memoryUsage(s.program, usages[0].buffers, d))
	}
	if usages[0].id == hostID && len(usages) > 1 {
		usages = usages[1:]
	}
	return s.highWaterOf(slices.MaxFunc(usages, func(a, b memoryUsage) int { return cmp.Compare(a.peak, b.peak) }))
}

// highWaterOf returns the high-water mark of one device.
func (s *simulation) highWaterOf(u memoryUsage) HighWater {
	h := HighWater{Device: u.name, Bytes: u.peak, Capacity: s.backend.Model.Spec().Memory, allocations: s.atPeak(u)}
	if u.id == hostID {
		h.Capacity = s.backend.HostModel.Spec().Memory
	}
	if nodes := s.program.Nodes; len(nodes) > 0 {
		h.Origin = nodes[min(u.peakStep, len(nodes)-1)].Origin
	}
	isArgument := map[*graph.Value]bool{}
	mark(isArgument, s.program.Params)
	for _, a := range graph.Each(s.ctx, h.allocations) {
		*a.category.field(&h.Memory) += a.bytes
		if isArgument[a.value] {
			h.Given += a.bytes
		}
	}
	return h
}

// peakInside is the most that a node holds beyond what the graph around it counts.
func (s *simulation) peakInside(n *graph.Node, d device) []allocation {
	switch o := n.Op.(type) {
	case pipeline.Op:
		return s.pipelinePeak(n, o, d)
	case graph.Conditional:
		then, otherwise := o.Branches()
		return larger(s.regionPeak(then, nil, d), s.regionPeak(otherwise, nil, d))
	case graph.Looping:
		return s.loopPeak(n, o.Loop(), d)
	case graph.UserDefined:
		if position, ok := d.position(n.Results[0]); ok {
			_, blocks := n.Local(position)
			return s.regionPeak(spmd.Plain(s.ctx, o, blocks, n.Origin), nil, firstOfMesh)
		}
	}
	return nil
}

// loopPeak is the most that a loop holds, its state included.
func (s *simulation) loopPeak(n *graph.Node, loop graph.Loop, d device) []allocation {
	state := n.Results[:loop.Carried]
	if loop.Iterations() == 0 {
		return s.allocationsOf(state, d)
	}
	inBody := s.regionPeak(loop.Body, state, d)
	if loop.Counted() {
		return inBody
	}
	inTest := slices.Concat(s.allocationsOf(state, d), s.regionPeak(loop.Test, nil, d))
	return larger(inBody, inTest)
}

func (s *simulation) allocationsOf(values []*graph.Value, d device) []allocation {
	return list.Map(values, func(v *graph.Value) allocation { return allocation{v, d.bytes(v), s.categories[v]} })
}

// regionKey is a graph inside another, and a device that runs it.
type regionKey struct {
	graph  *graph.Graph
	device device
}

// regionPeak is the most that a graph inside another holds of its [simulation.regionBuffers].
func (s *simulation) regionPeak(g *graph.Graph, consumed []*graph.Value, d device) []allocation {
	key := regionKey{g, d}
	peak, known := s.regionPeaks[key]
	if !known {
		peak = s.atPeak(s.memoryUsage(g, s.regionBuffers(g, consumed), d))
		s.regionPeaks[key] = peak
	}
	return peak
}

// Owners lists the script lines whose values take most of the peak and, if asked, the categories of argument.
func (h *HighWater) Owners(withArguments bool) (owners []report.Value) {
	index := map[report.Value]int{}
	for _, a := range h.allocations {
		owner := report.Value{What: a.category.String()}
		if n := computedBy(a.value); n != nil {
			owner.What = fmt.Sprintf("%v from %s, %v", a.category, n.Origin.Op, a.value.Block(0))
			owner.Scope, owner.Where = n.Origin.Scope, n.Origin.Where()
		} else if !withArguments {
			continue
		}
		if _, known := index[owner]; !known {
			index[owner] = len(owners)
			owners = append(owners, owner)
		}
		owners[index[owner]].Bytes += a.bytes
	}
	owners = slices.DeleteFunc(owners, func(v report.Value) bool { return v.Bytes == 0 })
	slices.SortStableFunc(owners, func(a, b report.Value) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return owners[:min(len(owners), listedOwners)]
}

// computedBy returns the node that computes v, looking inside a scan. It is nil for a parameter.
func computedBy(v *graph.Value) *graph.Node {
	loop, ok := graph.LoopOf(v.Producer())
	if !ok || !loop.Counted() {
		return v.Node
	}
	inner := loop.Body.Results[v.Index]
	if i := slices.Index(loop.Body.Params[:loop.Carried], inner); i >= 0 { // The iteration before computed it.
		inner = loop.Body.Results[i]
	}
	return cmp.Or(computedBy(inner), v.Node)
}
