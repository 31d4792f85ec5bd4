package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/op"
)

func training(kind op.Schedule, stages, rounds, microBatches int) Schedule {
	return Schedule{Kind: kind, Stages: stages, Rounds: rounds, MicroBatches: microBatches, Trains: true}
}

func TestTheOrderOfEachStage(t *testing.T) {
	for schedule, want := range map[Schedule][]string{
		training(op.OneForwardOneBackward, 2, 1, 3): {"F0 F1 B0 F2 B1 B2", "F0 B0 F1 B1 F2 B2"},
		training(op.GPipe, 2, 1, 2):                 {"F0 F1 B0 B1", "F0 F1 B0 B1"},
		training(op.ZeroBubble, 2, 1, 3):            {"F0 F1 B0 W0 F2 B1 W1 B2 W2", "F0 B0 F1 B1 W0 F2 B2 W1 W2"},
		training(op.DualPipe, 1, 2, 2):              {"F0 F0 F1&B0&W0 F1&B0&W0 B1 W1 B1 W1"},
		{Stages: 2, Rounds: 2, MicroBatches: 4}:     {"F0 F1 F0 F1 F2 F3 F2 F3"},
	} {
		steps := make([][]string, schedule.Stages)
		for step := range schedule.Steps() {
			var names []string
			for _, p := range step {
				names = append(names, fmt.Sprintf("%c%d", "FBW"[p.Phase], p.MicroBatch))
			}
			stage := schedule.StageOf(step[0].Chunk)
			steps[stage] = append(steps[stage], strings.Join(names, "&"))
		}
		for stage := range want {
			if got := strings.Join(steps[stage], " "); got != want[stage] {
				t.Errorf("%+v: stage %d does %s, want %s", schedule, stage, got, want[stage])
			}
		}
	}
}

func TestEveryPassRunsOnceAfterItsSource(t *testing.T) {
	for _, kind := range op.Schedules() {
		for stages := 1; stages <= 7; stages++ {
			for rounds := 1; rounds <= 4; rounds++ {
				if kind == op.DualPipe && rounds != 2 {
					continue
				}
				for microBatches := 1; microBatches <= 23; microBatches++ {
					s := training(kind, stages, rounds, microBatches)
					checkEveryPassRunsOnce(t, s)
					s.Trains = false
					checkEveryPassRunsOnce(t, s)
				}
			}
		}
	}
}

func checkEveryPassRunsOnce(t *testing.T, s Schedule) {
	done := map[Pass]bool{}
	for p := range s.All() {
		source, hasSource := s.Before(p)
		if p.Phase == Weights {
			source, hasSource = Pass{p.Chunk, p.MicroBatch, Backward}, true
		}
		// Gradients add up in the order of the micro-batches, so no schedule changes their bits.
		isInOrder := p.MicroBatch == 0 || done[Pass{p.Chunk, p.MicroBatch - 1, p.Phase}]
		if done[p] || hasSource && !done[source] || !isInOrder {
			t.Fatalf("%+v: %+v is repeated or early", s, p)
		}
		done[p] = true
	}
	if want := s.Chunks() * s.MicroBatches * len(s.Phases()); len(done) != want {
		t.Fatalf("%+v stops after %d of %d passes", s, len(done), want)
	}
}

// The expected figures are the papers' formulas, with one unit of time each for F, B and W.
func TestBubbleAndMicroBatchesInFlight(t *testing.T) {
	const p, m = 4, 12
	for s, want := range map[Schedule]struct{ bubble, inFlight int }{
		training(op.GPipe, p, 1, m):                 {3 * (p - 1), m},
		training(op.OneForwardOneBackward, p, 1, m): {3 * (p - 1), p},
		training(op.OneForwardOneBackward, p, 3, m): {3 * (p - 1), 2*(p-1) + 2*p + 1},
		training(op.ZeroBubble, p, 1, m):            {p - 1, p},
		training(op.ZeroBubble, p, 3, m):            {p - 1, 2*(p-1) + 2*p + 1},
		training(op.DualPipe, p, 2, m):              {2 * (p - 1), 2*p + 1},
	} {
		bubble, inFlight := playWithUnitTimes(s)
		if bubble != want.bubble || inFlight != want.inFlight {
			t.Errorf("%+v idles for %d with %d in flight, want %+v", s, bubble, inFlight, want)
		}
	}
}

// playWithUnitTimes returns how long a stage idles, and the most passes whose activations any stage keeps.
func playWithUnitTimes(s Schedule) (bubble, mostInFlight int) {
	lastPhase := slices.Max(s.Phases())
	ends, clocks, inFlight := map[Pass]int{}, make([]int, s.Stages), make([]int, s.Stages)
	for step := range s.Steps() {
		stage := s.StageOf(step[0].Chunk)
		for _, p := range step {
			if source, ok := s.Before(p); ok {
				clocks[stage] = max(clocks[stage], ends[source])
			}
		}
		for _, p := range step {
			clocks[stage]++
			if p.Phase == Backward && lastPhase == Backward {
				clocks[stage]++
			}
			inFlight[stage] += map[Phase]int{Forward: 1, lastPhase: -1}[p.Phase]
			mostInFlight = max(mostInFlight, inFlight[stage])
		}
		for _, p := range step {
			ends[p] = clocks[stage]
		}
	}
	return slices.Max(clocks) - 3*s.MicroBatches*s.Rounds, mostInFlight
}
