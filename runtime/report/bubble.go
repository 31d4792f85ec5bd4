package report

import (
	"math"
	"slices"
)

// bubbleName is that of the events which a page adds where a stage waits for the others.
const bubbleName = "pipeline bubble"

// leastBubble is the share of the step below which a gap is only the handing over from one pass to the next.
const leastBubble = 1e-3

func (l Lane) isStage() bool {
	return slices.ContainsFunc(l.Events, func(e Event) bool { return e.Pass })
}

// withBubbles returns the lanes with an event in each gap that a stage has while its pipeline runs.
func (r *Prediction) withBubbles() []Lane {
	if r.BubbleSeconds == 0 {
		return r.Timeline
	}
	start, end := math.Inf(1), 0.0
	for _, lane := range r.Timeline {
		for _, e := range lane.Events {
			if e.Pass {
				start, end = min(start, e.Start), max(end, e.Start+e.Seconds)
			}
		}
	}
	lanes := slices.Clone(r.Timeline)
	for i, lane := range lanes {
		if lane.isStage() {
			lanes[i].Events = slices.Concat(lane.Events, lane.bubbles(start, end, leastBubble*r.StepSeconds))
		}
	}
	return lanes
}

// bubbles returns the gaps in the lane's compute between two times, if they are longer than some seconds.
// With kernels at 1–2 and 2–3, those between 0 and 5 are 0–1 and 3–5.
func (l Lane) bubbles(start, end, shortest float64) (gaps []Event) {
	busyUntil := start
	addGapUntil := func(time float64) {
		if seconds := min(time, end) - busyUntil; seconds > shortest {
			gaps = append(gaps, Event{
				Stream: computeStream, Name: bubbleName, Detail: "this stage waits for another",
				Start: busyUntil, Seconds: seconds,
			})
		}
	}
	for _, e := range l.Events {
		if e.Stream == computeStream {
			addGapUntil(e.Start)
			busyUntil = max(busyUntil, e.Start+e.Seconds)
		}
	}
	addGapUntil(end)
	return gaps
}
