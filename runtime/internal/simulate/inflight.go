package simulate

import (
	"slices"

	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/internal/pipeline"
)

// footprint is the memory that a chunk of a pipeline takes for one micro-batch.
type footprint struct {
	// kept lasts from the forward pass to the backward one.
	kept []holding
	// forward and backward are the most that each pass holds, its part of kept included.
	forward, backward []holding
	bytes             struct{ kept, forward, backward int64 }
}

// residuals is what some layers of a part leave for the backward pass.
func residuals(r *pipeline.Routine, layers int) (all []holding) {
	for _, v := range r.Residuals() {
		all = append(all, holding{v, int64(layers) * blockBytes(v, 0), activation})
	}
	return all
}

// routine is the most that one layer of a pass holds, besides the residuals of other layers.
func (s *simulation) routine(o pipeline.Op, part int, backward bool) []holding {
	r := o.Routine(part, backward)
	if _, ok := s.peaks[r.Graph]; !ok {
		taken, totals := len(r.Params)-len(r.Totals)-len(o.Parts[part].Operands), r.Results[len(r.Results)-len(r.Totals):]
		lives := s.lives(r.Graph, nil)
		for _, l := range lives[:taken] {
			l.role = activation
		}
		lives = slices.DeleteFunc(slices.Delete(lives, taken, len(r.Params)), func(l *life) bool {
			if !backward && slices.Contains(r.Residuals(), l.value) {
				l.role = activation
			}
			return slices.Contains(totals, l.value) // It is added in place.
		})
		s.peaks[r.Graph] = s.holdings(r.Graph, s.usage(r.Graph, lives, class{}))
	}
	return s.peaks[r.Graph]
}

func (s *simulation) footprints(o pipeline.Op) []footprint {
	all := make([]footprint, o.Chunks())
	larger := func(a, b []holding) []holding {
		if total(b) > total(a) {
			return b
		}
		return a
	}
	for chunk := range all {
		f := &all[chunk]
		if chunk > 0 && len(o.Runs[chunk]) == 1 && len(o.Runs[chunk-1]) == 1 &&
			o.Runs[chunk][0].Part == o.Runs[chunk-1][0].Part && o.Runs[chunk][0].Layers == o.Runs[chunk-1][0].Layers {
			*f = all[chunk-1]
			continue
		}
		for _, run := range o.Runs[chunk] {
			forward := o.Routine(run.Part, false)
			others := slices.Concat(f.kept, residuals(forward, run.Layers-1))
			if f.forward = larger(f.forward, slices.Concat(others, s.routine(o, run.Part, false))); o.Trains {
				f.backward = larger(f.backward, slices.Concat(others, s.routine(o, run.Part, true)))
			}
			f.kept = append(f.kept, residuals(forward, run.Layers)...)
		}
		f.bytes.kept, f.bytes.forward, f.bytes.backward = total(f.kept), total(f.forward), total(f.backward)
	}
	return all
}

// pass returns the most that a stage holds during a pass, given what it keeps before, which it updates.
func (f *footprint) pass(kept *int64, backward bool) (most int64) {
	if backward {
		*kept -= f.bytes.kept
		return *kept + f.bytes.backward
	}
	*kept += f.bytes.kept
	return *kept - f.bytes.kept + f.bytes.forward
}

// inFlight returns, for each stage, the most that it holds for the micro-batches that are under way.
func (s *simulation) inFlight(n *graph.Node, o pipeline.Op) [][]holding {
	if s.flights[n] != nil {
		return s.flights[n]
	}
	type peak struct {
		kept, most int64
		during     pipeline.Pass
		// waiting counts the micro-batches between the two passes of each round, and then is that at the peak.
		waiting, then []int
	}
	footprints, peaks := s.footprints(o), make([]peak, o.Stages)
	for stage := range peaks {
		peaks[stage] = peak{waiting: make([]int, o.Rounds), then: make([]int, o.Rounds), during: pipeline.Pass{Chunk: stage}}
	}
	for pass := range o.All() {
		p, round := &peaks[pass.Chunk%o.Stages], pass.Chunk/o.Stages
		if pass.Backward {
			p.waiting[round]--
		}
		if held := footprints[pass.Chunk].pass(&p.kept, pass.Backward); held > p.most {
			p.most, p.during = held, pass
			copy(p.then, p.waiting)
		}
		if !pass.Backward {
			p.waiting[round]++
		}
	}
	s.flights[n] = make([][]holding, o.Stages)
	for stage, p := range peaks {
		all := slices.Clone(footprints[p.during.Chunk].forward)
		if p.during.Backward {
			all = slices.Clone(footprints[p.during.Chunk].backward)
		}
		for round, count := range p.then {
			for _, h := range footprints[round*o.Stages+stage].kept {
				all = append(all, holding{h.value, int64(count) * h.bytes, h.role})
			}
		}
		s.flights[n][stage] = all
	}
	return s.flights[n]
}
