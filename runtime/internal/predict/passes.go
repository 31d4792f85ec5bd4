package predict

import (
	"fmt"

	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/report"
)

// shownPasses is how many passes of a pipeline the timeline shows, over all stages. Those that it leaves
// out are from the middle.
const shownPasses = 8192

// shownSteps is the most steps in which memory is shown to rise or fall within a pass.
const shownSteps = 32

// record adds a pass to the timeline of its stage.
func (f *flight) record(s *stage, l *leg, pass pipeline.Pass, start float64, footprints []footprint) {
	level, passes, shown := footprints[pass.Chunk].pass(&s.kept, pass.Backward), f.MicroBatches*f.Rounds, shownPasses/f.Stages/2+1
	if f.Trains {
		passes *= 2
	}
	if s.passes++; s.detail == nil {
		s.detail = &lane{}
	}
	origin := f.node.Origin
	origin.Backward = pass.Backward
	switch last := len(s.detail.events) - 1; {
	case s.passes <= shown || s.passes > passes-shown:
		s.ramp(level, footprints[pass.Chunk].bytes.kept, start, min(l.turns, shownPasses/passes/f.Stages, shownSteps), pass.Backward)
		name := fmt.Sprintf("micro-batch %d, chunk %d", pass.MicroBatch, pass.Chunk)
		f.show(s.detail, "compute", name, origin, start, s.clock)
		if l.transit > 0 {
			f.show(s.detail, "between stages", "permute", origin, start-l.transit, start)
		}
		if pass.MicroBatch == 0 && pass.Chunk < f.Stages {
			l.show(s.detail, start)
		}
	case s.passes == shown+1:
		s.levels = append(s.levels, report.Level{Seconds: start, Bytes: level})
		f.show(s.detail, "compute", fmt.Sprintf("%d more passes", passes-2*shown), f.node.Origin, start, s.clock)
		s.detail.events[last+1].Merged = true
	default:
		s.detail.events[last].Seconds = s.clock - s.detail.events[last].Start
		s.levels[len(s.levels)-1].Bytes = max(s.levels[len(s.levels)-1].Bytes, level)
	}
}

// ramp shows a pass, which ends now, taking or giving back what its layers keep, in even steps.
func (s *stage) ramp(most, kept int64, start float64, steps int, backward bool) {
	steps = max(steps, 1)
	for i := range steps {
		missing := steps - 1 - i
		if backward {
			missing = i
		}
		at := start + (s.clock-start)*float64(i)/float64(steps)
		s.levels = append(s.levels, report.Level{Seconds: at, Bytes: most - kept*int64(missing)/int64(steps)})
	}
}
