package predict

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
)

// footprint is the memory that a chunk of a pipeline takes for one micro-batch.
type footprint struct {
	// kept is the activations, which last from the forward pass to the backward one.
	kept allocations
	// forward and backward are the most that each pass holds, its part of kept included.
	forward, backward allocations
}

// allocations is a list with its total, which a schedule of millions of passes must not add up again for each.
type allocations struct {
	list  []allocation
	bytes int64
}

// raiseTo replaces a by some lists together, if they are larger.
func (a *allocations) raiseTo(lists ...[]allocation) {
	all := slices.Concat(lists...)
	if bytes := totalBytes(all); bytes > a.bytes {
		*a = allocations{all, bytes}
	}
}

// pass returns the most that a stage holds during a pass and the activations that it keeps afterwards, given those
// that it keeps before.
func (f *footprint) pass(before int64, backward bool) (peak, after int64) {
	if backward {
		after = before - f.kept.bytes
		return after + f.backward.bytes, after
	}
	return before + f.forward.bytes, before + f.kept.bytes
}

// footprints returns that of each chunk, on a device of the first stage.
func (s *simulation) footprints(o pipeline.Op, d device) []footprint {
	all := make([]footprint, o.Chunks())
	for chunk := range graph.Each(s.ctx, all) {
		if repeatsPreviousChunk(o, chunk) {
			all[chunk] = all[chunk-1]
		} else {
			all[chunk] = s.footprint(o, chunk, d)
		}
	}
	return all
}

// repeatsPreviousChunk reports whether a chunk has the same layers and the same messages as the one before it.
func repeatsPreviousChunk(o pipeline.Op, chunk int) bool {
	if chunk < 2 || chunk == o.Chunks()-1 || len(o.Layers[chunk]) != 1 {
		return false
	}
	sameLayers := func(other int) bool {
		return slices.EqualFunc(o.Layers[chunk], o.Layers[other], func(a, b pipeline.LayerRange) bool {
			return a.Part == b.Part && a.Layers == b.Layers
		})
	}
	return sameLayers(chunk-1) && sameLayers(chunk-2)
}

func (s *simulation) footprint(o pipeline.Op, chunk int, d device) (f footprint) {
	var kept []allocation
	for _, run := range o.Layers[chunk] {
		// The last layer of a run holds most, since those before it keep their activations meanwhile.
		ofEarlierLayers := keptActivations(o, run.Part, run.Layers-1, d)
		f.forward.raiseTo(kept, ofEarlierLayers, s.layerPeak(o, run.Part, false, d))
		if o.Trains {
			f.backward.raiseTo(kept, ofEarlierLayers, s.layerPeak(o, run.Part, true, d))
		}
		kept = append(kept, keptActivations(o, run.Part, run.Layers, d)...)
	}
	f.kept = allocations{kept, totalBytes(kept)}
	f.forward.raiseTo(s.hopsPeak(o.Arrivals(chunk, false), true, d))
	f.forward.raiseTo(kept, s.hopsPeak(o.Departures(chunk, false), false, d))
	f.backward.raiseTo(kept, s.hopsPeak(o.Arrivals(chunk, true), true, d))
	f.backward.raiseTo(s.hopsPeak(o.Departures(chunk, true), false, d))
	return f
}

// keptActivations is what some layers of a part keep for the backward pass.
func keptActivations(o pipeline.Op, part, layers int, d device) []allocation {
	return list.Map(residualsOf(o, part), func(v *graph.Value) allocation {
		return allocation{v, int64(layers) * d.bytes(v), activation}
	})
}

// residualsOf returns the values that a part keeps for the backward pass. One that it was handed is named by the value
// that it was computed as, so that a report can give its script line.
func residualsOf(o pipeline.Op, part int) []*graph.Value {
	r := o.Routine(part, false)
	return list.Map(r.Residuals(), func(v *graph.Value) *graph.Value {
		if i := slices.Index(r.Params[:r.Takes], v); i >= 0 {
			return inputsOf(o, part)[i]
		}
		return v
	})
}

// inputsOf returns the values that a part takes, as the part before it computes them.
func inputsOf(o pipeline.Op, part int) []*graph.Value {
	if part == 0 {
		return nil
	}
	previous := part - 1
	if o.Source.Parts[part].Stacked > 0 { // All layers of a stack but the first follow one like themselves.
		previous = part
	}
	r := o.Routine(previous, false)
	return r.Results[:r.Gives]
}

// layerPeak is the most that one layer holds during a pass, besides the activations of other layers.
func (s *simulation) layerPeak(o pipeline.Op, part int, backward bool, d device) []allocation {
	r := o.Routine(part, backward)
	key := regionKey{r.Graph, d}
	if peak, known := s.regionPeaks[key]; known {
		return peak
	}
	consumed, firstActivation := inputsOf(o, part), 0
	if backward { // It takes the gradients of the forward pass's outputs, and then the residuals.
		forward := o.Routine(part, false)
		outputs := list.Filter(forward.Results[:forward.Gives], func(v *graph.Value) bool { return v.DType.IsFloat() })
		consumed, firstActivation = slices.Concat(outputs, residualsOf(o, part)), r.Takes
	}
	buffers := s.regionBuffers(r.Graph, consumed)
	for i, b := range graph.Each(s.ctx, buffers) {
		isTakenActivation := i >= firstActivation && i < len(consumed)
		isResidual := !backward && slices.Contains(r.Residuals(), b.value)
		if isTakenActivation || isResidual {
			b.category = activation
		}
	}
	totals := r.Results[len(r.Results)-len(r.Totals):] // They are added to in place, and counted outside.
	buffers = slices.DeleteFunc(buffers, func(b *buffer) bool { return slices.Contains(totals, b.value) })
	s.regionPeaks[key] = s.atPeak(s.memoryUsage(r.Graph, buffers, d))
	return s.regionPeaks[key]
}

// hopsPeak is the most that a pass holds while its values arrive from another stage or leave for one, one by one.
func (s *simulation) hopsPeak(hops []pipeline.Hop, arriving bool, d device) []allocation {
	whole := s.allocationsOf(list.Map(hops, func(hop pipeline.Hop) *graph.Value { return hop.Arrive.Results[0] }), d)
	var peak allocations
	for i, hop := range hops {
		if arriving {
			peak.raiseTo(whole[:i], s.regionPeak(hop.Arrive, hop.Arrive.Params, d))
		} else {
			peak.raiseTo(whole[i+1:], s.regionPeak(hop.Leave, hop.Leave.Params, d))
		}
	}
	return peak.list
}

// pipelineKey is a pipeline, and a device of its first stage.
type pipelineKey struct {
	node   *graph.Node
	device device
}

// pipelinePeak is the most that a device holds for the micro-batches in flight.
func (s *simulation) pipelinePeak(n *graph.Node, o pipeline.Op, d device) []allocation {
	stage, ok := d.stage(o)
	if !ok {
		return nil
	}
	// The graphs are partitioned for the first stage, so the device's counterpart there has the same blocks.
	m, counterpart := o.Source.Mesh, firstOfMesh
	if d != firstOfMesh {
		position, _ := m.Position(d.id)
		if first := m.Move(position, []int{o.Source.Axis}, 0); first > 0 {
			counterpart = s.device(m.ID(first))
		}
	}
	key := pipelineKey{n, counterpart}
	if s.stagePeaks[key] == nil {
		s.stagePeaks[key] = s.peaksByStage(o, s.footprints(o, counterpart))
	}
	return s.stagePeaks[key][stage]
}

// peaksByStage plays the schedule, and returns what each stage holds when it is fullest.
//
// Under 1F1B with 4 stages, the first peaks in a pass with 3 other micro-batches in flight, and the last with none.
func (s *simulation) peaksByStage(o pipeline.Op, footprints []footprint) [][]allocation {
	type progress struct {
		kept, peak int64
		peakPass   pipeline.Pass
		// inFlight counts the micro-batches that are between their two passes, for each chunk of the stage.
		inFlight, inFlightAtPeak []int
	}
	stages := make([]progress, o.Stages)
	for i := range stages {
		stages[i].peakPass.Chunk = i
		stages[i].inFlight = make([]int, o.Rounds)
		stages[i].inFlightAtPeak = make([]int, o.Rounds)
	}
	for pass := range o.All() {
		graph.CheckContext(s.ctx)
		stage, round := &stages[pass.Chunk%o.Stages], pass.Chunk/o.Stages
		if pass.Backward {
			stage.inFlight[round]--
		}
		var held int64
		held, stage.kept = footprints[pass.Chunk].pass(stage.kept, pass.Backward)
		if held > stage.peak {
			stage.peak, stage.peakPass = held, pass
			copy(stage.inFlightAtPeak, stage.inFlight)
		}
		if !pass.Backward {
			stage.inFlight[round]++
		}
	}

	peaks := make([][]allocation, o.Stages)
	for i, stage := range graph.Each(s.ctx, stages) {
		running := footprints[stage.peakPass.Chunk].forward
		if stage.peakPass.Backward {
			running = footprints[stage.peakPass.Chunk].backward
		}
		peaks[i] = slices.Clone(running.list)
		for round, count := range stage.inFlightAtPeak {
			for _, kept := range footprints[round*o.Stages+i].kept.list {
				kept.bytes *= int64(count)
				peaks[i] = append(peaks[i], kept)
			}
		}
	}
	return peaks
}
