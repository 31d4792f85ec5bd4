package predict

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/report"
)

// shownIterations is how many iterations of a loop a timeline shows kernel by kernel.
const shownIterations = 2

// linkSeconds is the time for which collectives occupy each kind of link.
type linkSeconds map[string]float64

func (l linkSeconds) add(other linkSeconds, times int) {
	for link, seconds := range other {
		l[link] += float64(times) * seconds
	}
}

// busiest is the time of the links that are occupied longest.
func (l linkSeconds) busiest() (seconds float64) {
	for _, own := range l {
		seconds = max(seconds, own)
	}
	return seconds
}

// repetition is some iterations of one body, such as the like layers of a model.
type repetition struct {
	body  *execution
	count int
}

// iterationSeconds is the time of an iteration between two others, either of which may be nil. Meanwhile the links
// also reduce the gradients of the previous one and gather the weights of the next. The slower of the kernels and the
// links sets the pace.
func (e *execution) iterationSeconds(previous, next *execution) float64 {
	links := linkSeconds{}
	links.add(e.during, 1)
	if previous != nil {
		links.add(previous.after, 1)
	}
	if next != nil {
		links.add(next.before, 1)
	}
	return max(e.end(), links.busiest())
}

// seconds is the time of all the iterations, between two other bodies that may be nil.
func (r repetition) seconds(previous, next *execution) float64 {
	body := r.body
	if r.count == 1 {
		return body.iterationSeconds(previous, next)
	}
	first := body.iterationSeconds(previous, body)
	middle := float64(r.count-2) * body.iterationSeconds(body, body)
	last := body.iterationSeconds(body, next)
	return first + middle + last
}

// sequence is some repetitions in a row, timed together.
type sequence struct {
	repetitions []repetition
	// starts holds the time at which the first iteration of each starts.
	starts     []float64
	seconds    float64
	iterations int
	breakdown
}

// sequenceOf times some repetitions. The first gathers and the last reductions have nothing to hide behind.
//
// Four layers that each compute for 3 ms, and gather their weights in 1 ms, take 1 + 4*3 ms. If the gather takes 5 ms,
// they take 5 + 3*5 + 3 ms.
func sequenceOf(repetitions ...repetition) sequence {
	repetitions = slices.DeleteFunc(repetitions, func(r repetition) bool { return r.count == 0 })
	s := sequence{repetitions: repetitions}
	var withoutWaits float64
	for i, r := range repetitions {
		var previous, next *execution
		if i > 0 {
			previous = repetitions[i-1].body
		} else {
			s.seconds += r.body.before.busiest()
		}
		s.starts = append(s.starts, s.seconds)
		if i+1 < len(repetitions) {
			next = repetitions[i+1].body
		} else {
			s.seconds += r.body.after.busiest()
		}
		s.seconds += r.seconds(previous, next)
		s.iterations += r.count
		s.add(r.body.timelines[0].breakdown, r.count)
		withoutWaits += float64(r.count) * r.body.end()
	}
	s.exposed += s.seconds - withoutWaits
	return s
}

// addTo counts some runs of the sequence in the totals of a timeline.
func (s sequence) addTo(t *timeline, times int) {
	t.add(s.breakdown, times)
	for _, r := range s.repetitions {
		t.addCounts(r.body.timelines[0].counts, times*r.count)
	}
}

// showOn adds the events of the first iterations of each repetition to a timeline, and one event for the rest.
func (s sequence) showOn(t *timeline, start float64) {
	for i, r := range s.repetitions {
		events, each := r.body.timelines[0].events, r.body.end()
		for iteration := range min(r.count, shownIterations) {
			t.addEvents(events, start+s.starts[i]+float64(iteration)*each)
		}
		if r.count <= shownIterations || len(events) == 0 {
			continue
		}
		from, to := s.starts[i]+shownIterations*each, s.seconds
		if i+1 < len(s.starts) {
			to = s.starts[i+1]
		}
		t.events = append(t.events, report.Event{
			Stream:  computeStream,
			Name:    fmt.Sprintf("iterations %d to %d", shownIterations, r.count-1),
			Merged:  true,
			Start:   start + from,
			Seconds: to - from,
		})
	}
}

// addFlops counts the arithmetic of some runs of a graph inside this one.
func (e *execution) addFlops(inner *execution, times int) {
	e.flops += float64(times) * inner.flops
	e.secondsAtPeak += float64(times) * inner.secondsAtPeak
}

// runRegions runs a node that consists of some repetitions, on each device that takes part in it.
func (e *execution) runRegions(n *graph.Node, repetitions ...repetition) {
	s := sequenceOf(repetitions...)
	for _, r := range s.repetitions {
		e.addFlops(r.body, r.count)
		e.received.add(r.body.received, r.count)
		e.during.add(r.body.during, r.count)
		e.during.add(r.body.before, r.count)
		e.during.add(r.body.after, r.count)
	}
	w := work{reads: e.fusion.reads(n.Args), seconds: s.seconds, producer: byLoop, chunks: e.weightChunks(s.iterations)}
	for _, t := range graph.Each(e.ctx, e.timelines) {
		if !t.runs(n) {
			continue
		}
		start := e.occupy(t, w)
		s.addTo(t, 1)
		e.produce(t, n.Results, availability{byKernel, start, t.clock, 1})
		if loop, ok := graph.LoopOf(n.Op); ok {
			e.produce(t, n.Results[loop.Carried:], availability{byLoop, start, t.clock, loop.Length})
		}
		e.record(t, computeStream, n.Origin.Op, n.Origin, start, t.clock)
		s.showOn(t, start)
	}
}

// weightChunks is how many chunks the gathered weights of some layers can arrive in.
func (e *execution) weightChunks(layers int) int {
	if e.Stack.OverlapGathers {
		return layers
	}
	return 1
}
