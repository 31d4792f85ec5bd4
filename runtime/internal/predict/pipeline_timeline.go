package predict

import (
	"fmt"

	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/report"
)

const (
	// shownPasses is how many passes of a pipeline a report shows, over all stages. Those that it leaves out are from
	// the steady state in the middle.
	shownPasses = 8192
	// shownMemorySteps is the most steps in which memory is shown to rise or fall within a pass.
	shownMemorySteps = 32
)

// stageHistory is what a report shows of a stage.
type stageHistory struct {
	// timeline holds only its events.
	timeline
	memory []report.Level
	passes int
	// activationBytes is what it keeps for the micro-batches in flight.
	activationBytes int64
}

// recordPass adds a pass to the history of its stage.
func (p *pipelineRun) recordPass(h *stageHistory, pass pipeline.Pass, start, end float64, f *footprint) {
	var peak int64
	peak, h.activationBytes = f.pass(h.activationBytes, pass.Backward)
	h.passes++
	total := p.MicroBatches * p.Rounds
	if p.Trains {
		total *= 2
	}
	shownAtEachEnd := shownPasses/p.Stages/2 + 1

	switch {
	case h.passes <= shownAtEachEnd || h.passes > total-shownAtEachEnd:
		layers := p.chunkPass(pass.Chunk, pass.Backward).iterations
		steps := max(min(layers, shownPasses/total/p.Stages, shownMemorySteps), 1)
		h.memory = appendRamp(h.memory, start, end, peak, f.kept.bytes, steps, pass.Backward)
		p.showPass(&h.timeline, pass, start, end)
	case h.passes == shownAtEachEnd+1:
		h.memory = append(h.memory, report.Level{Seconds: start, Bytes: peak})
		name := fmt.Sprintf("%d more passes", total-2*shownAtEachEnd)
		p.record(&h.timeline, computeStream, name, p.node.Origin, start, end)
		h.lastEvent().Pass, h.lastEvent().Merged = true, true
	default:
		merged, level := &h.events[len(h.events)-1], &h.memory[len(h.memory)-1]
		merged.Seconds = end - merged.Start
		level.Bytes = max(level.Bytes, peak)
	}
}

// showPass adds the events of a pass. Only the first through each stage shows its kernels.
func (p *pipelineRun) showPass(t *timeline, pass pipeline.Pass, start, end float64) {
	chunk, origin := p.chunkPass(pass.Chunk, pass.Backward), p.node.Origin
	origin.Backward = pass.Backward
	p.record(t, computeStream, fmt.Sprintf("micro-batch %d, chunk %d", pass.MicroBatch, pass.Chunk), origin, start, end)
	t.lastEvent().Pass = true
	if chunk.transit > 0 {
		p.record(t, "between stages", "permute", origin, start-chunk.transit, start)
		describeSends(t.lastEvent(), chunk.sends)
	}
	if pass.MicroBatch == 0 && pass.Chunk < p.Stages {
		chunk.showOn(t, start)
	}
}

// appendRamp shows the layers of a forward pass taking their activations in even steps, up to a peak; or those of a
// backward pass giving them back.
func appendRamp(curve []report.Level, start, end float64, peak, kept int64, steps int, backward bool) []report.Level {
	for i := range steps {
		stepsBelowPeak := steps - 1 - i
		if backward {
			stepsBelowPeak = i
		}
		curve = append(curve, report.Level{
			Seconds: start + (end-start)*float64(i)/float64(steps),
			Bytes:   peak - kept*int64(stepsBelowPeak)/int64(steps),
		})
	}
	return curve
}
