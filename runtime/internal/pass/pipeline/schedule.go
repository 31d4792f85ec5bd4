package pipeline

import "iter"

// Schedule is the order in which each stage does its passes.
type Schedule struct {
	Stages, Rounds, MicroBatches int
	// Flush runs all forward passes first. Trains says that there are backward ones.
	Flush, Trains bool
}

// Pass takes one micro-batch through one chunk, forward or backward.
type Pass struct {
	Chunk, MicroBatch int
	Backward          bool
}

// Chunks is the number of pieces that the chain is cut into.
func (s Schedule) Chunks() int { return s.Stages * s.Rounds }

// Before returns the pass whose result p needs. The first forward pass has none.
func (s Schedule) Before(p Pass) (source Pass, ok bool) {
	switch {
	case !p.Backward:
		p.Chunk--
	case p.Chunk == s.Chunks()-1:
		p.Backward = false
	default:
		p.Chunk++
	}
	return p, p.Chunk >= 0
}

// slot is a stage's turn to work on a micro-batch in one of its rounds.
type slot struct{ round, microBatch int }

// slots lists the forward passes of a stage. The micro-batches go in groups that are long enough to
// fill the stages, and each group goes through every round before the next starts.
func (s Schedule) slots() (slots []slot, longest int) {
	groups := max(s.MicroBatches/s.Stages, 1)
	for group, start := 0, 0; group < groups; group++ {
		size := (s.MicroBatches - start + groups - group - 1) / (groups - group)
		for i := range size * s.Rounds {
			slots = append(slots, slot{i / size, start + i%size})
		}
		start, longest = start+size, max(longest, size)
	}
	return slots, longest
}

// lead is how many forward passes a stage does before it starts to alternate, after Narayanan et al.,
// "Efficient Large-Scale Language Model Training on GPU Clusters Using Megatron-LM" (2021).
func (s Schedule) lead(stage, group int) int {
	switch later := s.Stages - 1 - stage; {
	case s.Flush || !s.Trains:
		return s.MicroBatches * s.Rounds
	case s.Rounds == 1:
		return later
	default:
		return 2*later + (s.Rounds-1)*group
	}
}

// progress counts what has been done in each direction.
type progress struct{ forward, backward int }

func (p *progress) of(backward bool) *int {
	if backward {
		return &p.backward
	}
	return &p.forward
}

// All yields every pass after its source, and those of each stage in that stage's order.
func (s Schedule) All() iter.Seq[Pass] {
	slots, group := s.slots()
	next := func(stage int, done progress) (p Pass, ok bool) {
		if done.forward < len(slots) && done.forward-done.backward <= s.lead(stage, group) {
			return Pass{slots[done.forward].round*s.Stages + stage, slots[done.forward].microBatch, false}, true
		}
		if s.Trains && done.backward < len(slots) {
			return Pass{(s.Rounds-1-slots[done.backward].round)*s.Stages + stage, slots[done.backward].microBatch, true}, true
		}
		return p, false
	}
	return func(yield func(Pass) bool) {
		stages, chunks := make([]progress, s.Stages), make([]progress, s.Chunks())
		for moved := true; moved; {
			moved = false
			for stage := range stages {
				for p, ok := next(stage, stages[stage]); ok; p, ok = next(stage, stages[stage]) {
					if source, needed := s.Before(p); needed && *chunks[source.Chunk].of(source.Backward) <= p.MicroBatch {
						break
					}
					if moved = true; !yield(p) {
						return
					}
					*stages[stage].of(p.Backward)++
					*chunks[p.Chunk].of(p.Backward)++
				}
			}
		}
	}
}
