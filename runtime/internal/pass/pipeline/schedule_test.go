package pipeline

import (
	"fmt"
	"slices"
	"testing"
)

func TestEveryPassRunsOnceAfterItsSource(t *testing.T) {
	for i := range 7 * 4 * 23 * 3 {
		s := Schedule{Stages: 1 + i%7, Rounds: 1 + i/7%4, MicroBatches: 1 + i/28%23, Flush: i/644 == 1, Trains: i/644 > 0}
		done, want := map[Pass]bool{}, s.Chunks()*s.MicroBatches
		for p := range s.All() {
			if source, ok := s.Before(p); done[p] || ok && !done[source] {
				t.Fatalf("%+v: %+v is repeated or early", s, p)
			}
			done[p] = true
		}
		if s.Trains {
			want *= 2
		}
		if len(done) != want {
			t.Fatalf("%+v stops after %d of %d passes", s, len(done), want)
		}
	}
}

// With passes of one unit of time, the bubble is stages-1 passes each way, whatever the rounds.
func TestBubbleAndMicroBatchesInFlight(t *testing.T) {
	for _, c := range []struct {
		Schedule
		inFlight int
	}{
		{Schedule{Stages: 4, Rounds: 1, MicroBatches: 12, Flush: true}, 12},
		{Schedule{Stages: 4, Rounds: 1, MicroBatches: 12}, 4},
		{Schedule{Stages: 4, Rounds: 3, MicroBatches: 12}, 2*3 + 2*4 + 1},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			c.Trains = true
			ends, clocks, held, most := map[Pass]int{}, make([]int, c.Stages), 0, 0
			for p := range c.All() {
				source, _ := c.Before(p)
				ends[p] = max(clocks[p.Chunk%c.Stages], ends[source]) + 1
				if clocks[p.Chunk%c.Stages] = ends[p]; p.Chunk%c.Stages == 0 {
					held += map[bool]int{false: 1, true: -1}[p.Backward]
					most = max(most, held)
				}
			}
			if got, want := slices.Max(clocks), 2*(c.MicroBatches*c.Rounds+c.Stages-1); got != want || most != c.inFlight {
				t.Errorf("it takes %d with %d in flight, want %d with %d", got, most, want, c.inFlight)
			}
		})
	}
}
