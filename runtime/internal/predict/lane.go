package predict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// lane returns what a report shows of one device: its events in order, and its memory.
func (s *simulation) lane(t *timeline, u memoryUsage, meshes []*mesh.Mesh) report.Lane {
	slices.SortStableFunc(t.events, func(a, b report.Event) int {
		graph.CheckContext(s.ctx)
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.Seconds, a.Seconds)) // A loop is before its parts.
	})
	peak := s.highWaterOf(u)
	return report.Lane{
		Device:        t.name,
		Represents:    s.represented(t.device, meshes),
		Events:        t.events,
		Memory:        s.memoryCurve(t, u),
		PeakBytes:     peak.Bytes,
		ReservedBytes: s.reserved(peak),
		Largest:       peak.Owners(true),
	}
}

// represented says which devices do what one does, if any others do.
func (s *simulation) represented(d device, meshes []*mesh.Mesh) string {
	if o, isStage := s.stagedPipeline(d); isStage {
		stage, _ := d.stage(o)
		if devices := o.Source.Mesh.Size() / o.Stages; devices > 1 {
			return fmt.Sprintf("the %d devices of stage %d", devices, stage)
		}
		return fmt.Sprint("stage ", stage)
	}
	devices := 1
	for _, m := range meshes {
		if m.ID(0) == d.id {
			devices = max(devices, m.Size())
		}
	}
	if devices == 1 {
		return ""
	}
	return fmt.Sprintf("the %d devices of its mesh", devices)
}

// stagedPipeline returns the program's first pipeline of several stages that a device is in.
func (s *simulation) stagedPipeline(d device) (pipeline.Op, bool) {
	for _, n := range graph.Each(s.ctx, s.program.Nodes) {
		o, isPipeline := n.Op.(pipeline.Op)
		if !isPipeline || o.Stages == 1 {
			continue
		}
		if _, isMember := d.stage(o); isMember {
			return o, true
		}
	}
	return pipeline.Op{}, false
}

func (s *simulation) memoryCurve(t *timeline, u memoryUsage) (curve []report.Level) {
	for i, start := range graph.Each(s.ctx, append(t.nodeStarts, t.clock)) {
		if t.pipelineMemory[i] == nil {
			curve = appendLevel(curve, start, u.outside[i]+u.inside[i])
		}
		for _, inFlight := range t.pipelineMemory[i] {
			curve = appendLevel(curve, inFlight.Seconds, u.outside[i]+inFlight.Bytes)
		}
	}
	return curve
}

// appendLevel extends a curve of memory over time. Of several levels at one time it keeps the highest.
func appendLevel(curve []report.Level, seconds float64, bytes int64) []report.Level {
	if len(curve) > 0 {
		last := &curve[len(curve)-1]
		if last.Seconds >= seconds || last.Bytes == bytes {
			last.Bytes = max(last.Bytes, bytes)
			return curve
		}
	}
	return append(curve, report.Level{Seconds: seconds, Bytes: bytes})
}

// recordKernel is [simulation.record] for the kernel of a node, which has just ended on the device at a position.
func (s *simulation) recordKernel(t *timeline, n *graph.Node, position int, start float64) {
	s.record(t, computeStream, n.Origin.Op, n.Origin, start, t.clock)
	if !s.Brief {
		t.lastEvent().Detail = signatureAt(n, position)
	}
}

// recordCommunication is [simulation.record] for one run of a collective or a copy.
func (s *simulation) recordCommunication(t *timeline, stream string, c *communication, start, end float64) {
	s.record(t, stream, c.Kind, c.origin, start, end)
	if s.Brief {
		return
	}
	event := t.lastEvent()
	event.Bytes, event.Detail = c.Bytes, c.Why
	if len(c.Axes) > 0 {
		event.Detail = fmt.Sprintf("along %s, for %s", strings.Join(c.Axes, "*"), c.Why)
	}
}

// describeSends completes the one event that stands for all the messages which a pass of a pipeline waits for.
func describeSends(event *report.Event, sends map[*communication]int) {
	var reasons []string
	for send := range sends {
		event.Bytes += send.Bytes
		reasons = append(reasons, send.Why)
	}
	slices.Sort(reasons)
	event.Detail = strings.Join(reasons, "; ")
}

func (t *timeline) lastEvent() *report.Event { return &t.events[len(t.events)-1] }

// signatureAt describes a node by the blocks of the device at a position.
func signatureAt(n *graph.Node, position int) string {
	block := func(v *graph.Value) tensor.Type { return v.Block(position) }
	return graph.Signature(list.Map(n.Args, block), list.Map(n.Results, block))
}
