package pipeline

import (
	"iter"
	"slices"

	"github.com/tlua/tlua/internal/op"
)

// Schedule is the order in which each stage does its passes.
//
// With 2 stages and 3 micro-batches, 1F1B has the first stage do F0 F1 B0 F2 B1 B2, and the last F0 B0 F1 B1 F2 B2.
type Schedule struct {
	Kind op.Schedule
	// Rounds is how many chunks each stage has.
	Stages, Rounds, MicroBatches int
	// Trains says that there are backward passes.
	Trains bool
}

// Pass takes one micro-batch through one chunk.
type Pass struct {
	Chunk, MicroBatch int
	Phase             Phase
}

// Phase says what a pass computes.
type Phase uint8

// The phases, in the order that a micro-batch meets them.
const (
	Forward Phase = iota
	// Backward computes the gradients of the activations, and those of the weights that are not put off.
	Backward
	// Weights computes the rest, if the schedule defers them.
	Weights

	// PhaseCount is the length of a table with an entry for each.
	PhaseCount
)

// Phases lists those that the schedule has.
func (s Schedule) Phases() []Phase {
	switch {
	case !s.Trains:
		return []Phase{Forward}
	case s.Kind.DefersWeightGradients():
		return []Phase{Forward, Backward, Weights}
	default:
		return []Phase{Forward, Backward}
	}
}

// Chunks is the number of pieces that the model is cut into.
func (s Schedule) Chunks() int { return s.Stages * s.Rounds }

// StageOf returns the stage that runs a chunk.
func (s Schedule) StageOf(chunk int) int { return s.Kind.StageOf(chunk, s.Stages) }

// ChunkOf returns the chunk that a stage runs in a round.
func (s Schedule) ChunkOf(stage, round int) int {
	return round*s.Stages + s.StageOf(round*s.Stages+stage) // A reversal undoes itself.
}

// Before returns the pass whose activations, or their gradients, p takes. The first forward pass has none, and nor
// does a pass for the weights, which takes only what its own stage has kept.
func (s Schedule) Before(p Pass) (source Pass, ok bool) {
	switch {
	case p.Phase == Weights:
		return Pass{}, false
	case p.Phase == Forward:
		p.Chunk--
	case p.Chunk == s.Chunks()-1:
		p.Phase = Forward
	default:
		p.Chunk++
	}
	return p, p.Chunk >= 0
}

// Steps yields the passes that a stage runs together, which is one at a time in all schedules but DualPipe. Each comes
// after its source, and those of a stage are in that stage's order. The next step reuses the slice.
func (s Schedule) Steps() iter.Seq[[]Pass] {
	return func(yield func([]Pass) bool) {
		stages := s.cursors()
		microBatchesDone := make([][PhaseCount]int, s.Chunks())
		isWaiting := func(p Pass) bool {
			source, needed := s.Before(p)
			return needed && microBatchesDone[source.Chunk][source.Phase] <= p.MicroBatch
		}
		for moved := true; moved; {
			moved = false
			for _, stage := range stages {
				for len(stage.step) > 0 && !slices.ContainsFunc(stage.step, isWaiting) {
					if !yield(stage.step) {
						return
					}
					for _, p := range stage.step {
						microBatchesDone[p.Chunk][p.Phase]++
					}
					stage.advance()
					moved = true
				}
			}
		}
	}
}

// All yields the passes of [Schedule.Steps] one by one.
func (s Schedule) All() iter.Seq[Pass] {
	return func(yield func(Pass) bool) {
		for step := range s.Steps() {
			for _, p := range step {
				if !yield(p) {
					return
				}
			}
		}
	}
}
