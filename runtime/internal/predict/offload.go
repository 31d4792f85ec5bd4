package predict

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
)

// A stack may keep some of a pipeline's training step in the host's memory. This file says which values those are,
// and times their way over the host link, which carries both directions at once.
//
//	The optimiser's state  comes in and goes back during the update, bucket by bucket. Nothing hides that.
//	Weights                come in a layer ahead of each pass, and their gradients leave a layer behind.
//	Activations            leave a layer behind the forward pass, and come back a layer ahead of the backward one.

// offloadsUpdate reports whether the optimiser's state is on the host. Where the weights are, it is too.
func (s *simulation) offloadsUpdate() bool { return s.Stack.OffloadOptimizer || s.Stack.OffloadWeights }

func (s *simulation) offloadsAnything() bool { return s.offloadsUpdate() || s.Stack.OffloadActivations }

// hostValues marks the values of the program that are in the host's memory.
func (s *simulation) hostValues() map[*graph.Value]bool {
	g, onHost := s.program, map[*graph.Value]bool{}
	at := slices.IndexFunc(g.Nodes, func(n *graph.Node) bool { return graph.Is[pipeline.Op](n.Op) })
	if at < 0 && s.offloadsAnything() {
		s.notes["nothing is offloaded, since the program has no pipeline"] = true
	}
	if at < 0 || !s.offloadsUpdate() {
		return onHost
	}
	// The layers compute with these. Any other argument that is a parameter is a master weight.
	usedByLayers := s.kernelsOf(g).reads(g.Nodes[at].Args)
	for i, v := range g.Params {
		isMaster := s.isTrained(i) && !slices.Contains(usedByLayers, v)
		onHost[v] = isMaster || s.categories[v] == optimizerState
	}
	for _, n := range graph.Each(s.ctx, g.Nodes[at+1:]) { // The update makes these a bucket at a time.
		for _, v := range n.Results {
			onHost[v] = s.categories[v] != gradient
		}
	}
	if s.Stack.OffloadWeights {
		for v, category := range s.categories {
			onHost[v] = onHost[v] || category == parameter || category == gradient
		}
	}
	return onHost
}

func (s *simulation) isTrained(param int) bool { return param < len(s.Trained) && s.Trained[param] }

// offloadsActivationsOf reports whether what a part keeps goes to the host. That of the loss is needed again at once.
func (s *simulation) offloadsActivationsOf(o pipeline.Op, part int) bool {
	return s.Stack.OffloadActivations && part < len(o.Parts)-1
}

// hostTraffic returns what one layer of a part fetches from the host for a phase, and what it stores there afterwards.
func (s *simulation) hostTraffic(o pipeline.Op, part int, phase pipeline.Phase) (fetched, stored []*graph.Value) {
	r := o.Routine(part, phase)
	if s.Stack.OffloadWeights {
		isOf := func(c category) func(*graph.Value) bool {
			return func(v *graph.Value) bool { return s.categories[v] == c }
		}
		fetched = list.Filter(r.Params[firstOperand(r, o.Parts[part]):], isOf(parameter))
		stored = list.Filter(r.Terms(), isOf(gradient))
	}
	if s.offloadsActivationsOf(o, part) {
		switch activations := residualsOf(o, part, pipeline.Forward); phase {
		case pipeline.Forward:
			stored = append(stored, activations...)
		case pipeline.Backward:
			fetched = append(fetched, activations...)
		}
	}
	return fetched, stored
}

// inTransit is what a device holds for the host link while a layer runs: the traffic of the neighbouring layers, and
// the layer's own weights and gradients. Its own activations are counted with its graph.
func (s *simulation) inTransit(o pipeline.Op, part int, phase pipeline.Phase, d device) []allocation {
	return list.Map(slices.Concat(s.hostTraffic(o, part, phase)), func(v *graph.Value) allocation {
		if category := s.categories[v]; category == parameter || category == gradient {
			return allocation{v, 2 * d.bytes(v), category}
		}
		return allocation{v, d.bytes(v), activation}
	})
}

// runHostTraffic adds the host traffic of a layer to the execution of its graph.
func (p *pipelineRun) runHostTraffic(layer *execution, part int, phase pipeline.Phase) {
	fetched, stored := p.hostTraffic(p.Op, part, phase)
	t, origin := layer.timelines[0], p.node.Origin
	origin.Backward = phase != pipeline.Forward
	if c := p.copyOverHostLink(t, origin, fetched, "a layer fetches what is offloaded"); c != nil {
		stream := c.time.Link + ", fetching"
		layer.before[stream] += c.time.Seconds
		layer.recordCommunication(t, stream, c, 0, c.time.Seconds)
	}
	if c := p.copyOverHostLink(t, origin, stored, "a layer offloads what it has made"); c != nil {
		stream := c.time.Link + ", storing"
		layer.after[stream] += c.time.Seconds
		layer.recordCommunication(t, stream, c, 0, c.time.Seconds)
	}
}

// runOffloadedUpdate has a device wait while all that the update reads on the host comes in. Less than that goes back.
func (e *execution) runOffloadedUpdate(t *timeline) {
	var fetched []*graph.Value
	for i, v := range e.graph.Params {
		if e.onHost[v] && (e.isTrained(i) || e.categories[v] == optimizerState) {
			fetched = append(fetched, v)
		}
	}
	for _, n := range graph.Each(e.ctx, e.graph.Nodes) {
		if graph.Is[pipeline.Op](n.Op) {
			fetched = append(fetched, list.Filter(n.Results, func(v *graph.Value) bool { return e.onHost[v] })...)
		}
	}
	origin := graph.Origin{Op: "update"}
	if c := e.copyOverHostLink(t, origin, fetched, "the optimiser's state is offloaded"); c != nil {
		e.recordCommunication(t, c.time.Link, c, t.clock, t.clock+c.time.Seconds)
		t.waitUntil(t.clock+c.time.Seconds, byCollective)
	}
}

// copyOverHostLink counts a copy of a device's blocks of some values. It returns nil if the device has none.
func (s *simulation) copyOverHostLink(
	t *timeline, origin graph.Origin, values []*graph.Value, why string,
) *communication {
	message := hardware.Traffic{Kind: "copy", Bytes: float64(totalBytes(s.allocationsOf(values, t.device)))}
	if message.Bytes == 0 {
		return nil
	}
	c := s.newCommunication(origin, message.Kind, message.Bytes, why, s.backend.Model.Communicate(message))
	t.counts[c]++
	t.comm += c.time.Seconds
	return c
}

// noteOffloaded says how much of a device's peak the host must hold instead. It is not checked that the host can.
func (s *simulation) noteOffloaded(peak HighWater) {
	if !s.offloadsAnything() {
		return
	}
	o := s.Options
	o.Stack.OffloadOptimizer, o.Stack.OffloadWeights, o.Stack.OffloadActivations = false, false, false
	if moved := Peak(s.ctx, s.program, s.backend, o).Bytes - peak.Bytes; moved > 0 {
		const note = "offloading needs about %s of the host's memory for each device, which is taken to be there"
		s.notes[fmt.Sprintf(note, units.Bytes(float64(moved)))] = true
	}
}
