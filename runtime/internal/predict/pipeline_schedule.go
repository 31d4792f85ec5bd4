package predict

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
)

// playSchedule starts each step once its stage is free and its inputs have arrived.
func (p *pipelineRun) playSchedule() {
	var footprints []footprint
	if !p.Brief {
		footprints = p.footprints(p.Op, firstOfMesh)
	}
	for step := range p.Steps() {
		graph.CheckContext(p.ctx)
		s := &p.stages[p.StageOf(step[0].Chunk)]
		p.awaitInputs(s, step)
		shortening := p.overlap(s, step)
		for _, pass := range step {
			start := s.clock
			s.clock += shortening * p.chunks[pass.Chunk][pass.Phase].seconds
			p.meetWeights(s, pass, start)
			if !p.Brief {
				p.recordPass(&s.history, pass, start, s.clock, &footprints[pass.Chunk])
			}
		}
		for _, pass := range step { // Passes that run together end together.
			p.chunks[pass.Chunk][pass.Phase].ends[pass.MicroBatch] = s.clock
		}
	}
}

// awaitInputs moves a stage's clock to the start of a step.
func (p *pipelineRun) awaitInputs(s *stage, step []pipeline.Pass) {
	var sent, arrived, transit float64
	for _, pass := range step {
		if source, ok := p.Before(pass); ok {
			end := p.chunks[source.Chunk][source.Phase].ends[pass.MicroBatch]
			onItsWay := p.chunks[pass.Chunk][pass.Phase].transit
			sent, arrived, transit = max(sent, end), max(arrived, end+onItsWay), max(transit, onItsWay)
		}
	}
	// The wait for the other stage is the bubble, and counts as idle. That for the message is exposed.
	bubbleEnd := max(s.clock, sent)
	start := bubbleEnd + transit
	if p.Stack.OverlapSends {
		start = max(s.clock, arrived)
	}
	s.exposed += start - bubbleEnd
	s.clock = start
	if handsOver := p.Stages > 1 && step[0].Phase != pipeline.Weights; handsOver {
		s.clock += p.Stack.Handover
	}
}

// overlap hides the collectives that each pass of a step would wait for behind the kernels of the others. It returns
// the step's time as a share of that of its passes one after another.
//
// A forward pass that computes for 2 ms and waits for 2, beside a backward one that computes for 4 and waits for 2,
// takes 6 ms and not 10.
func (p *pipelineRun) overlap(s *stage, step []pipeline.Pass) (share float64) {
	var apart, waiting, longest, drag float64
	for _, pass := range step {
		chunk := &p.chunks[pass.Chunk][pass.Phase]
		apart += chunk.seconds
		waiting += chunk.exposed
		longest, drag = max(longest, chunk.seconds), max(drag, chunk.drag)
	}
	// The device computes for one pass at a time, and its links carry one collective at a time.
	hidden := apart - max(longest, apart-waiting, waiting)
	if hidden <= 0 {
		return 1
	}
	s.exposed -= hidden
	s.dragged += drag * hidden
	return (apart - (1-drag)*hidden) / apart
}

// mostDrag returns the greatest share of its time that any collective of a sequence takes from the kernels beside it.
func (s sequence) mostDrag() (drag float64) {
	for _, r := range s.repetitions {
		for c := range r.body.timelines[0].counts {
			drag = max(drag, c.time.Drag)
		}
	}
	return drag
}

// meetWeights ties a pass that has just ended to the collectives around the pipeline. A stage's last chunk cannot go
// forward before all of its weights are gathered, and is the first whose gradients are final.
func (p *pipelineRun) meetWeights(s *stage, pass pipeline.Pass, start float64) {
	if isLastChunkOfStage := pass.Chunk >= p.Chunks()-p.Stages; !isLastChunkOfStage {
		return
	}
	switch {
	case pass.Phase == pipeline.Forward && s.clock < s.weightsReady:
		s.exposed += s.weightsReady - s.clock
		s.clock = s.weightsReady
	case pass.Phase != pipeline.Forward && pass.MicroBatch == p.MicroBatches-1:
		s.firstGradient = start
	}
}
