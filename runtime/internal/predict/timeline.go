package predict

import (
	"cmp"
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/report"
)

// computeStream names the stream of kernels in a report.
const computeStream = "compute"

// timeline is the time of one device. It has a stream of kernels, and a stream of collectives for each kind of link,
// such as NVLink and the network. Each stream does its work in the order of the program.
type timeline struct {
	device
	// clock is when the stream of kernels is next free.
	clock       float64
	linkStreams map[string]*linkStream
	values      map[*graph.Value]availability
	breakdown
	// counts says how often the device takes part in each collective.
	counts map[*communication]int

	events []report.Event
	// nodeStarts holds the time at which each node starts.
	nodeStarts []float64
	// pipelineMemory holds, by the number of its node, the bytes that a pipeline has in flight over time.
	pipelineMemory map[int][]report.Level
}

// breakdown adds up the seconds of kernels, of waiting for collectives, and of collectives whether hidden or not.
type breakdown struct{ compute, exposed, comm float64 }

func (b *breakdown) add(other breakdown, times int) {
	b.compute += float64(times) * other.compute
	b.exposed += float64(times) * other.exposed
	b.comm += float64(times) * other.comm
}

// linkStream is a stream of collectives.
type linkStream struct {
	free float64
	// lastIssued is what the clock of the kernels read when the last collective was issued.
	lastIssued float64
}

// availability is the time over which a value is computed, in some equal chunks.
type availability struct {
	producer     producer
	start, ready float64
	chunks       int
}

// producer is the kind of work that computes a value.
type producer uint8

const (
	byKernel producer = iota
	// byChunkedMatmul is a matmul that a collective can overlap chunk by chunk.
	byChunkedMatmul
	// byLoop makes a stack, a chunk in each iteration.
	byLoop
	byCollective
)

// firstChunk is when the first of some equal chunks of the value is there.
func (a availability) firstChunk(chunks int) float64 {
	return a.start + (a.ready-a.start)/float64(max(chunks, 1))
}

func newTimeline(d device) *timeline {
	return &timeline{
		device:         d,
		linkStreams:    map[string]*linkStream{},
		values:         map[*graph.Value]availability{},
		counts:         map[*communication]int{},
		pipelineMemory: map[int][]report.Level{},
	}
}

func (t *timeline) linkStream(link string) *linkStream {
	if t.linkStreams[link] == nil {
		t.linkStreams[link] = &linkStream{}
	}
	return t.linkStreams[link]
}

// waitUntil holds the kernels up. A wait for a collective is exposed communication, and any other is idle time.
func (t *timeline) waitUntil(time float64, cause producer) {
	if time <= t.clock {
		return
	}
	if cause == byCollective {
		t.exposed += time - t.clock
	}
	t.clock = time
}

// addCompute puts some seconds of kernels on the stream.
func (t *timeline) addCompute(seconds float64) {
	t.clock += seconds
	t.compute += seconds
}

func (t *timeline) addCounts(counts map[*communication]int, times int) {
	for c, count := range counts {
		t.counts[c] += times * count
	}
}

// addEvents adds the events of a graph that was executed on its own, as happening from some time on.
func (t *timeline) addEvents(events []report.Event, start float64) {
	for _, event := range events {
		event.Start += start
		t.events = append(t.events, event)
	}
}

// report returns the events of the device in order, and its memory over time.
func (t *timeline) report(ctx context.Context, u memoryUsage) report.Lane {
	slices.SortStableFunc(t.events, func(a, b report.Event) int {
		graph.CheckContext(ctx)
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.Seconds, a.Seconds)) // A loop is before its parts.
	})
	var memory []report.Level
	for i, start := range graph.Each(ctx, append(t.nodeStarts, t.clock)) {
		if t.pipelineMemory[i] == nil {
			memory = appendLevel(memory, start, u.outside[i]+u.inside[i])
		}
		for _, inFlight := range t.pipelineMemory[i] {
			memory = appendLevel(memory, inFlight.Seconds, u.outside[i]+inFlight.Bytes)
		}
	}
	return report.Lane{Device: t.name, Events: t.events, Memory: memory, PeakBytes: u.peak}
}

// appendLevel extends a curve of memory over time. Of several levels at one time it keeps the highest.
func appendLevel(curve []report.Level, seconds float64, bytes int64) []report.Level {
	if len(curve) > 0 {
		last := &curve[len(curve)-1]
		if last.Seconds >= seconds || last.Bytes == bytes {
			last.Bytes = max(last.Bytes, bytes)
			return curve
		}
	}
	return append(curve, report.Level{Seconds: seconds, Bytes: bytes})
}
