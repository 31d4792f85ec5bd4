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
	peak, h.activationBytes = f.pass(h.activationBytes, pass.Phase)
	h.passes++
	total := p.MicroBatches * p.Rounds * len(p.Phases())
	shownAtEachEnd := shownPasses/p.Stages/2 + 1

	switch {
	case h.passes <= shownAtEachEnd || h.passes > total-shownAtEachEnd:
		layers := p.chunks[pass.Chunk][pass.Phase].iterations
		steps := max(min(layers, shownPasses/total/p.Stages, shownMemorySteps), 1)
		growth := f[pass.Phase].left.bytes - f.taken(pass.Phase)
		h.memory = appendRamp(h.memory, start, end, peak, growth, steps)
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
	chunk, origin := &p.chunks[pass.Chunk][pass.Phase], p.node.Origin
	origin.Backward = pass.Phase != pipeline.Forward
	p.record(t, computeStream, fmt.Sprintf("micro-batch %d, chunk %d", pass.MicroBatch, pass.Chunk), origin, start, end)
	t.lastEvent().Pass, t.lastEvent().WeightGradient = true, pass.Phase == pipeline.Weights
	if chunk.transit > 0 {
		p.record(t, "between stages", "permute", origin, start-chunk.transit, start)
		describeSends(t.lastEvent(), chunk.sends)
	}
	runsAlone := end >= start+chunk.seconds // Beside another pass, its kernels are not where they would be alone.
	if pass.MicroBatch == 0 && pass.Chunk < p.Stages && runsAlone {
		chunk.showOn(t, start)
	}
}

// appendRamp shows the layers of a pass taking some more bytes in even steps, up to a peak; or, if the growth is
// negative, giving them back from there.
func appendRamp(curve []report.Level, start, end float64, peak, growth int64, steps int) []report.Level {
	for i := range steps {
		stepsFromPeak := steps - 1 - i
		if growth < 0 {
			stepsFromPeak = -i
		}
		curve = append(curve, report.Level{
			Seconds: start + (end-start)*float64(i)/float64(steps),
			Bytes:   peak - growth*int64(stepsFromPeak)/int64(steps),
		})
	}
	return curve
}
