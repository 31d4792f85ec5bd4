package predict

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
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
func residuals(o pipeline.Op, part, layers int, c class) []holding {
	return list.Map(residualOwners(o, part), func(v *graph.Value) holding { return holding{v, int64(layers) * c.bytes(v), activation} })
}

// taken returns the values that a part takes, as the part before it gives them.
func taken(o pipeline.Op, part int) []*graph.Value {
	if part == 0 {
		return nil
	}
	if o.Source.Parts[part].Stacked == 0 { // Most layers of a stack follow another.
		part--
	}
	r := o.Routine(part, false)
	return r.Results[:r.Gives]
}

// residualOwners returns the residuals of a part, and for those that it was handed, where they were made.
func residualOwners(o pipeline.Op, part int) []*graph.Value {
	r := o.Routine(part, false)
	return list.Map(r.Residuals(), func(v *graph.Value) *graph.Value {
		if i := slices.Index(r.Params[:r.Takes], v); i >= 0 {
			return taken(o, part)[i]
		}
		return v
	})
}

// routine is the most that one layer of a pass holds, besides the residuals of other layers.
func (s *simulation) routine(o pipeline.Op, part int, backward bool, c class) []holding {
	r, forward, consumed := o.Routine(part, backward), o.Routine(part, false), taken(o, part)
	if backward {
		floats := list.Filter(forward.Results[:forward.Gives], func(v *graph.Value) bool { return v.DType.IsFloat() })
		consumed = slices.Concat(floats, residualOwners(o, part))
	}
	return s.workingWith(r.Graph, consumed, c, func(lives []*life) []*life {
		for i, l := range lives {
			if i < len(consumed) && (!backward || i >= r.Takes) || !backward && slices.Contains(r.Residuals(), l.value) {
				l.role = activation
			}
		}
		totals := r.Results[len(r.Results)-len(r.Totals):]
		return slices.DeleteFunc(lives, func(l *life) bool { return slices.Contains(totals, l.value) }) // They are added in place.
	})
}

// crossing is the most that a pass holds while its values arrive or leave, one after the other.
func (s *simulation) crossing(hops []pipeline.Hop, arriving bool, c class) (most []holding) {
	whole := s.entire(list.Map(hops, func(hop pipeline.Hop) *graph.Value { return hop.Arrive.Results[0] }), c)
	for i, hop := range hops {
		g, others := hop.Leave, whole[i+1:]
		if arriving {
			g, others = hop.Arrive, whole[:i]
		}
		most = larger(most, slices.Concat(others, s.working(g, g.Params, c)))
	}
	return most
}

func (s *simulation) footprints(o pipeline.Op) []footprint { return s.footprintsOn(o, class{}) }

func (s *simulation) footprintsOn(o pipeline.Op, c class) []footprint {
	all := make([]footprint, o.Chunks())
	alike := func(a, b pipeline.Run) bool { return a.Part == b.Part && a.Layers == b.Layers }
	for chunk := range all {
		f := &all[chunk]
		if chunk > 1 && chunk < len(all)-1 && len(o.Runs[chunk]) == 1 &&
			slices.EqualFunc(o.Runs[chunk], o.Runs[chunk-1], alike) && slices.EqualFunc(o.Runs[chunk], o.Runs[chunk-2], alike) {
			*f = all[chunk-1]
			continue
		}
		for _, run := range o.Runs[chunk] {
			others := slices.Concat(f.kept, residuals(o, run.Part, run.Layers-1, c))
			if f.forward = larger(f.forward, slices.Concat(others, s.routine(o, run.Part, false, c))); o.Trains {
				f.backward = larger(f.backward, slices.Concat(others, s.routine(o, run.Part, true, c)))
			}
			f.kept = append(f.kept, residuals(o, run.Part, run.Layers, c)...)
		}
		f.forward = larger(f.forward, s.crossing(o.Arrivals(chunk, false), true, c))
		f.forward = larger(f.forward, slices.Concat(f.kept, s.crossing(o.Departures(chunk, false), false, c)))
		f.backward = larger(f.backward, slices.Concat(f.kept, s.crossing(o.Arrivals(chunk, true), true, c)))
		f.backward = larger(f.backward, s.crossing(o.Departures(chunk, true), false, c))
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

// stageSite is a pipeline, and the device of its first stage that stands in for a class.
type stageSite struct {
	node    *graph.Node
	standIn class
}

// inFlight returns, for each stage, the most that a device in the place of a class holds for the
// micro-batches that are under way.
func (s *simulation) inFlight(n *graph.Node, o pipeline.Op, c class) [][]holding {
	m, key := o.Source.Mesh, stageSite{node: n}
	position, _ := m.Position(c.id)
	if position = m.Move(position, []int{o.Source.Axis}, 0); position > 0 && c.name != "" {
		key.standIn = class{s.backend.DeviceName(m.ID(position)), m.ID(position)}
	}
	if s.flights[key] != nil {
		return s.flights[key]
	}
	type peak struct {
		kept, most int64
		during     pipeline.Pass
		// waiting counts the micro-batches between the two passes of each round, and then is that at the peak.
		waiting, then []int
	}
	footprints, peaks := s.footprintsOn(o, key.standIn), make([]peak, o.Stages)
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
	s.flights[key] = make([][]holding, o.Stages)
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
		s.flights[key][stage] = all
	}
	return s.flights[key]
}
