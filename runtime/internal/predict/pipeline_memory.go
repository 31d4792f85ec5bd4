package predict

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
)

// footprint is the memory that a chunk of a pipeline takes for one micro-batch, in each phase.
type footprint [pipeline.PhaseCount]struct {
	// left lasts until the next phase: the activations after a forward pass.
	left allocations
	// peak is the most that the pass holds, with its part of what it takes from the phase before and of left.
	peak allocations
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

// taken is the bytes that a phase takes over from the one before it.
func (f *footprint) taken(phase pipeline.Phase) int64 {
	if phase == pipeline.Forward {
		return 0
	}
	return f[phase-1].left.bytes
}

// pass returns the most that a stage holds during a pass and the activations that it keeps afterwards, given those
// that it keeps before.
func (f *footprint) pass(before int64, phase pipeline.Phase) (peak, after int64) {
	ofOthers := before - f.taken(phase)
	return ofOthers + f[phase].peak.bytes, ofOthers + f[phase].left.bytes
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
	if turnsBack := o.Kind == op.DualPipe && chunk >= o.Stages-1 && chunk <= o.Stages+1; turnsBack {
		return false // No message passes between the two chunks of the last stage.
	}
	sameLayers := func(other int) bool {
		return slices.EqualFunc(o.Layers[chunk], o.Layers[other], func(a, b pipeline.LayerRange) bool {
			return a.Part == b.Part && a.Layers == b.Layers
		})
	}
	return sameLayers(chunk-1) && sameLayers(chunk-2)
}

func (s *simulation) footprint(o pipeline.Op, chunk int, d device) (f footprint) {
	for _, phase := range o.Phases() {
		// leftBy is what some layers of a part leave for this phase.
		leftBy := func(part, layers int) []allocation {
			if phase == pipeline.Forward {
				return nil
			}
			return s.keptActivations(o, part, phase-1, layers, d)
		}
		var pending, left []allocation
		for _, run := range o.Work(chunk, phase) {
			pending = append(pending, leftBy(run.Part, run.Layers)...)
		}
		peak := &f[phase].peak
		peak.raiseTo(pending, s.hopsPeak(o.Arrivals(chunk, phase), true, d))
		for _, run := range o.Work(chunk, phase) {
			// From layer to layer a run holds steadily more or less, so its first or its last holds most.
			ofLaterLayers, ofLayer := leftBy(run.Part, run.Layers-1), s.layerPeak(o, run.Part, phase, d)
			pending = pending[len(ofLaterLayers):]
			peak.raiseTo(left, pending, ofLaterLayers, ofLayer)
			peak.raiseTo(left, pending, s.keptActivations(o, run.Part, phase, run.Layers-1, d), ofLayer)
			left = append(left, s.keptActivations(o, run.Part, phase, run.Layers, d)...)
		}
		peak.raiseTo(left, s.hopsPeak(o.Departures(chunk, phase), false, d))
		f[phase].left = allocations{left, totalBytes(left)}
	}
	return f
}

// keptActivations is what some layers of a part keep after a phase, with an entry for each of its residuals.
func (s *simulation) keptActivations(o pipeline.Op, part int, phase pipeline.Phase, layers int, d device) []allocation {
	if phase == pipeline.Forward && s.offloadsActivationsOf(o, part) {
		return nil
	}
	var kept []allocation
	for i, v := range residualsOf(o, part, phase) {
		bytes := d.bytes(v)
		if format, isNarrow := s.narrowResiduals(o, part, phase)[i]; isNarrow {
			bytes = int64(float64(bytes) / float64(v.DType.Size()) * format.Bytes())
		}
		kept = append(kept, allocation{v, int64(layers) * bytes, activation})
	}
	return kept
}

// residualsOf returns the values that a part keeps after a phase. One that it was handed is named by the value that it
// was computed as, so that a report can give its script line.
func residualsOf(o pipeline.Op, part int, phase pipeline.Phase) []*graph.Value {
	r, handed := o.Routine(part, phase), handedTo(o, part, phase)
	return list.Map(r.Residuals(), func(v *graph.Value) *graph.Value {
		if i := slices.Index(r.Params[:len(handed)], v); i >= 0 {
			return handed[i]
		}
		return v
	})
}

// handedTo returns the values that a routine takes before its operands, as they were computed. The gradient of an
// output is named by that output.
func handedTo(o pipeline.Op, part int, phase pipeline.Phase) []*graph.Value {
	outputsOf := func(part int) []*graph.Value {
		r := o.Routine(part, pipeline.Forward)
		return r.Results[:r.Gives]
	}
	switch {
	case phase == pipeline.Weights:
		return residualsOf(o, part, pipeline.Backward)
	case phase == pipeline.Backward:
		gradients := list.Filter(outputsOf(part), func(v *graph.Value) bool { return v.DType.IsFloat() })
		return slices.Concat(gradients, residualsOf(o, part, pipeline.Forward))
	case part == 0:
		return nil
	case o.Source.Parts[part].Stacked > 0: // All layers of a stack but the first follow one like themselves.
		return outputsOf(part)
	default:
		return outputsOf(part - 1)
	}
}

// layerPeak is the most that one layer holds during a pass, besides the activations of other layers.
func (s *simulation) layerPeak(o pipeline.Op, part int, phase pipeline.Phase, d device) []allocation {
	r := o.Routine(part, phase)
	key := regionKey{r.Graph, d}
	if peak, known := s.regionPeaks[key]; known {
		return peak
	}
	consumed, firstActivation := handedTo(o, part, phase), 0
	if phase == pipeline.Backward { // The gradients of the outputs come before the residuals.
		firstActivation = r.Takes
	}
	buffers := s.regionBuffers(r.Graph, consumed)
	for i, b := range graph.Each(s.ctx, buffers) {
		isTakenActivation := i >= firstActivation && i < len(consumed)
		if isTakenActivation || slices.Contains(r.Residuals(), b.value) {
			b.category = activation
		}
	}
	// The totals are added to in place, and counted outside.
	buffers = slices.DeleteFunc(buffers, func(b *buffer) bool { return slices.Contains(r.Terms(), b.value) })
	s.regionPeaks[key] = append(s.atPeak(s.memoryUsage(r.Graph, buffers, d)), s.inTransit(o, part, phase, d)...)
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
		// inFlight counts, for each round and phase, the micro-batches that wait for their next phase.
		inFlight, inFlightAtPeak [][pipeline.PhaseCount]int
	}
	stages := make([]progress, o.Stages)
	for i := range stages {
		stages[i].peakPass.Chunk = i
		stages[i].inFlight = make([][pipeline.PhaseCount]int, o.Rounds)
		stages[i].inFlightAtPeak = make([][pipeline.PhaseCount]int, o.Rounds)
	}
	for pass := range o.All() {
		graph.CheckContext(s.ctx)
		stage := &stages[o.StageOf(pass.Chunk)]
		inFlight := &stage.inFlight[pass.Chunk/o.Stages]
		if pass.Phase != pipeline.Forward {
			inFlight[pass.Phase-1]--
		}
		var held int64
		held, stage.kept = footprints[pass.Chunk].pass(stage.kept, pass.Phase)
		if held > stage.peak {
			stage.peak, stage.peakPass = held, pass
			copy(stage.inFlightAtPeak, stage.inFlight)
		}
		inFlight[pass.Phase]++
	}

	peaks := make([][]allocation, o.Stages)
	for i, stage := range graph.Each(s.ctx, stages) {
		peaks[i] = slices.Clone(footprints[stage.peakPass.Chunk][stage.peakPass.Phase].peak.list)
		for round, counts := range stage.inFlightAtPeak {
			for phase, count := range counts {
				for _, kept := range footprints[o.ChunkOf(i, round)][phase].left.list {
					kept.bytes *= int64(count)
					peaks[i] = append(peaks[i], kept)
				}
			}
		}
	}
	return peaks
}
