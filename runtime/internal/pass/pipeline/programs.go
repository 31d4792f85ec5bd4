package pipeline

import "github.com/tlua/tlua/internal/op"

// This file has the schedules as their papers give them: for each stage, a few patterns and how often each repeats.

// stretch is a pattern of steps, repeated.
type stretch struct {
	times int
	steps []step
}

func repeat(times int, steps ...step) stretch { return stretch{times, steps} }

// step is the passes that run together.
type step []action

// action asks for a stage's next pass of some phase. That for the weights is the one that has waited longest.
type action struct {
	phase Phase
	round int
}

// roundInTurn leaves the round of an action to [Schedule.turns].
const roundInTurn = -1

// program returns what a stage does, given the most micro-batches that go through a round together.
func (s Schedule) program(stage, groupSize int) []stretch {
	if s.Kind == op.DualPipe {
		return s.dualPipe(stage)
	}
	f, b, w := step{{Forward, roundInTurn}}, step{{Backward, roundInTurn}}, step{{phase: Weights}}
	passes := s.MicroBatches * s.Rounds
	warmUp := min(s.warmUp(stage, groupSize), passes)
	steady := passes - warmUp
	if s.Kind != op.ZeroBubble {
		return []stretch{repeat(warmUp, f), repeat(steady, f, b), repeat(warmUp, b)}
	}

	// This is ZB-H1 of Qi et al., "Zero Bubble Pipeline Parallelism" (2023). Each stage puts off as many weight
	// gradients as there are stages before it, and does them at the end, where 1F1B would idle.
	deferred := min(stage, passes)
	deferredInSteady := min(deferred, steady)
	deferredInCoolDown := deferred - deferredInSteady
	return []stretch{
		repeat(warmUp, f),
		repeat(deferredInSteady, f, b),
		repeat(steady-deferredInSteady, f, b, w),
		repeat(deferredInCoolDown, b),
		repeat(warmUp-deferredInCoolDown, b, w),
		repeat(deferred, w),
	}
}

// warmUp is how many forward passes a stage does before it starts to alternate, after Narayanan et al.,
// "Efficient Large-Scale Language Model Training on GPU Clusters Using Megatron-LM" (2021).
func (s Schedule) warmUp(stage, groupSize int) int {
	laterStages := s.Stages - 1 - stage
	switch {
	case s.Kind == op.GPipe:
		return s.MicroBatches * s.Rounds
	case s.Rounds == 1:
		return laterStages
	default:
		return 2*laterStages + (s.Rounds-1)*groupSize
	}
}

// dualPipe is the schedule of the "DeepSeek-V3 Technical Report" (2024), cut in half as Qi et al. showed in "DualPipe
// could be better without the Dual" (2025). That V shape has the same bubble, and needs no second copy of the weights.
//
// Out is the round from the first stage to the last, and back is the other. The pattern needs two micro-batches for
// each stage; with fewer, a [cursor] skips the passes of those that are missing.
func (s Schedule) dualPipe(stage int) []stretch {
	forwardOut, forwardBack := action{Forward, 0}, action{Forward, 1}
	backwardOut, backwardBack := action{Backward, 0}, action{Backward, 1}
	weights := action{phase: Weights}
	outBesideBack := step{forwardOut, backwardBack, weights}
	backBesideOut := step{forwardBack, backwardOut, weights}

	laterStages, stagesSoFar := s.Stages-1-stage, stage+1
	steady := max(s.MicroBatches-2*s.Stages, 0) + stagesSoFar
	// Of the last backward passes that alternate between the rounds, the second half defer their weight gradients.
	undeferred, odd := stagesSoFar/2, stagesSoFar%2
	return []stretch{
		repeat(2*laterStages, step{forwardOut}),
		repeat(stagesSoFar, step{forwardOut}, step{forwardBack}),
		repeat(laterStages, step{backwardBack}, step{weights}, step{forwardBack}),
		repeat(steady, outBesideBack, backBesideOut),
		repeat(laterStages, step{backwardBack}, step{weights}, backBesideOut),
		repeat(undeferred, step{backwardBack}, step{weights}, step{backwardOut}, step{weights}),
		repeat(odd, step{backwardBack}, step{weights}, step{backwardOut}),
		repeat(undeferred, step{backwardBack}, step{backwardOut}),
		repeat(laterStages, step{weights}, step{backwardOut}),
		repeat(stagesSoFar, step{weights}),
	}
}

// turn is one micro-batch's visit to one round.
type turn struct{ round, microBatch int }

// turns is the order of every stage's forward passes, if the rounds all go the same way. Backward passes follow it
// too, but take the rounds from the last.
//
// It puts the micro-batches in groups that are long enough to fill the stages, and takes each group through every
// round before the next starts. With 2 stages, 2 rounds and 4 micro-batches that is 0 1 0 1 2 3 2 3.
func (s Schedule) turns() (turns []turn, largestGroup int) {
	groups, first := max(s.MicroBatches/s.Stages, 1), 0
	for group := range groups {
		groupsLeft := groups - group
		size := (s.MicroBatches - first + groupsLeft - 1) / groupsLeft
		for i := range size * s.Rounds {
			turns = append(turns, turn{round: i / size, microBatch: first + i%size})
		}
		first += size
		largestGroup = max(largestGroup, size)
	}
	return turns, largestGroup
}
