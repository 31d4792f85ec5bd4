package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestTheOrderOfEachStage(t *testing.T) {
	for schedule, want := range map[Schedule][]string{
		{Stages: 2, Rounds: 1, MicroBatches: 3, Trains: true}:              {"F0 F1 B0 F2 B1 B2", "F0 B0 F1 B1 F2 B2"},
		{Stages: 2, Rounds: 1, MicroBatches: 2, Trains: true, Flush: true}: {"F0 F1 B0 B1", "F0 F1 B0 B1"},
		{Stages: 2, Rounds: 2, MicroBatches: 4}:                            {"F0 F1 F0 F1 F2 F3 F2 F3"},
	} {
		passes := make([][]string, schedule.Stages)
		for p := range schedule.All() {
			stage, direction := p.Chunk%schedule.Stages, map[bool]string{false: "F", true: "B"}[p.Backward]
			passes[stage] = append(passes[stage], fmt.Sprint(direction, p.MicroBatch))
		}
		for stage := range want {
			if got := strings.Join(passes[stage], " "); got != want[stage] {
				t.Errorf("%+v: stage %d does %s, want %s", schedule, stage, got, want[stage])
			}
		}
	}
}

func TestEveryPassRunsOnceAfterItsSource(t *testing.T) {
	for stages := 1; stages <= 7; stages++ {
		for rounds := 1; rounds <= 4; rounds++ {
			for microBatches := 1; microBatches <= 23; microBatches++ {
				for _, s := range []Schedule{{}, {Trains: true}, {Trains: true, Flush: true}} {
					s.Stages, s.Rounds, s.MicroBatches = stages, rounds, microBatches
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
		if done[p] || hasSource && !done[source] {
			t.Fatalf("%+v: %+v is repeated or early", s, p)
		}
		done[p] = true
	}
	want := s.Chunks() * s.MicroBatches
	if s.Trains {
		want *= 2
	}
	if len(done) != want {
		t.Fatalf("%+v stops after %d of %d passes", s, len(done), want)
	}
}

// With passes of one unit of time, the bubble is stages-1 passes each way, whatever the rounds.
func TestBubbleAndMicroBatchesInFlight(t *testing.T) {
	for s, wantInFlight := range map[Schedule]int{
		{Stages: 4, Rounds: 1, MicroBatches: 12, Trains: true, Flush: true}: 12,
		{Stages: 4, Rounds: 1, MicroBatches: 12, Trains: true}:              4,
		{Stages: 4, Rounds: 3, MicroBatches: 12, Trains: true}:              2*3 + 2*4 + 1,
	} {
		ends, clocks := map[Pass]int{}, make([]int, s.Stages)
		inFlight, mostInFlight := 0, 0 // On the first stage.
		for p := range s.All() {
			stage := p.Chunk % s.Stages
			source, _ := s.Before(p)
			ends[p] = max(clocks[stage], ends[source]) + 1
			clocks[stage] = ends[p]
			if stage == 0 {
				inFlight += map[bool]int{false: 1, true: -1}[p.Backward]
				mostInFlight = max(mostInFlight, inFlight)
			}
		}
		time, wantTime := slices.Max(clocks), 2*(s.MicroBatches*s.Rounds+s.Stages-1)
		if time != wantTime || mostInFlight != wantInFlight {
			t.Errorf("%+v takes %d with %d in flight, want %d with %d", s, time, mostInFlight, wantTime, wantInFlight)
		}
	}
}
