package pipeline

import "iter"

// Schedule is the order in which each stage does its passes: GPipe, 1F1B, or with several rounds interleaved 1F1B.
//
// With 2 stages and 3 micro-batches, 1F1B has the first stage do F0 F1 B0 F2 B1 B2, and the last F0 B0 F1 B1 F2 B2.
type Schedule struct {
	// Rounds is how many chunks each stage has. Chunk c is on stage c mod Stages.
	Stages, Rounds, MicroBatches int
	// Flush runs all forward passes first, as GPipe does. Trains says that there are backward ones.
	Flush, Trains bool
}

// Pass takes one micro-batch through one chunk, forward or backward.
type Pass struct {
	Chunk, MicroBatch int
	Backward          bool
}

// Chunks is the number of pieces that the model is cut into.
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

// All yields every pass after its source, and those of each stage in that stage's order.
func (s Schedule) All() iter.Seq[Pass] {
	order := s.order()
	return func(yield func(Pass) bool) {
		stages, chunks := make([]progress, s.Stages), make([]progress, s.Chunks())
		isReady := func(p Pass) bool {
			source, needed := s.Before(p)
			return !needed || *chunks[source.Chunk].of(source.Backward) > p.MicroBatch
		}
		for moved := true; moved; {
			moved = false
			for stage := range stages {
				for {
					p, ok := order.next(stage, stages[stage])
					if !ok || !isReady(p) {
						break
					}
					if !yield(p) {
						return
					}
					*stages[stage].of(p.Backward)++
					*chunks[p.Chunk].of(p.Backward)++
					moved = true
				}
			}
		}
	}
}

// progress counts the passes that are done in each direction.
type progress struct{ forward, backward int }

func (p *progress) of(backward bool) *int {
	if backward {
		return &p.backward
	}
	return &p.forward
}

// order is the sequence of forward passes that every stage follows. Backward passes follow it too, but take the rounds
// from the last.
type order struct {
	Schedule
	slots        []slot
	largestGroup int
}

type slot struct{ round, microBatch int }

// order puts the micro-batches in groups that are long enough to fill the stages, and takes each group through every
// round before the next starts. With 2 stages, 2 rounds and 4 micro-batches that is 0 1 0 1 2 3 2 3.
func (s Schedule) order() order {
	o := order{Schedule: s}
	groups, first := max(s.MicroBatches/s.Stages, 1), 0
	for group := range groups {
		groupsLeft := groups - group
		size := (s.MicroBatches - first + groupsLeft - 1) / groupsLeft
		for i := range size * s.Rounds {
			o.slots = append(o.slots, slot{round: i / size, microBatch: first + i%size})
		}
		first += size
		o.largestGroup = max(o.largestGroup, size)
	}
	return o
}

// next returns what a stage does after some passes, or false if it has done them all.
func (o *order) next(stage int, done progress) (Pass, bool) {
	inFlight := done.forward - done.backward
	switch {
	case done.forward < len(o.slots) && inFlight <= o.warmUp(stage):
		s := o.slots[done.forward]
		return Pass{Chunk: s.round*o.Stages + stage, MicroBatch: s.microBatch}, true
	case o.Trains && done.backward < len(o.slots):
		s := o.slots[done.backward]
		return Pass{Chunk: (o.Rounds-1-s.round)*o.Stages + stage, MicroBatch: s.microBatch, Backward: true}, true
	default:
		return Pass{}, false
	}
}

// warmUp is how many forward passes a stage does before it starts to alternate, after Narayanan et al.,
// "Efficient Large-Scale Language Model Training on GPU Clusters Using Megatron-LM" (2021).
func (o *order) warmUp(stage int) int {
	laterStages := o.Stages - 1 - stage
	switch {
	case o.Flush || !o.Trains:
		return o.MicroBatches * o.Rounds
	case o.Rounds == 1:
		return laterStages
	default:
		return 2*laterStages + (o.Rounds-1)*o.largestGroup
	}
}
