package predict

import (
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
	// hops adds up the all-to-alls since the last matmul.
	hops linkSeconds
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
type breakdown struct {
	compute, exposed, comm float64
	// launching is the wait for the host to launch kernels.
	launching float64
	// onScores is the part of compute that goes to attention which is written out, and asFlash what that could be.
	onScores, asFlash float64
	// log says which kernels the compute time went to.
	log kernelLog
}

func (b *breakdown) add(other breakdown, times int) {
	b.compute += float64(times) * other.compute
	b.exposed += float64(times) * other.exposed
	b.comm += float64(times) * other.comm
	b.launching += float64(times) * other.launching
	b.onScores += float64(times) * other.onScores
	b.asFlash += float64(times) * other.asFlash
	b.log.bodies = append(b.log.bodies, loggedBody{other.log, times})
}

// countKernel adds a kernel to the compute time.
func (b *breakdown) countKernel(origin graph.Origin, seconds float64) {
	b.compute += seconds
	b.log.kernels = append(b.log.kernels, loggedKernel{origin, seconds})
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
		hops:           linkSeconds{},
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

// addHop returns how much longer an all-to-all makes those since the last matmul, if each kind of link works at once.
// After 4 ms on the network, 1 ms within the node adds nothing, and 5 ms add 1.
func (t *timeline) addHop(link string, seconds float64) float64 {
	before := t.hops.busiest()
	t.hops[link] += seconds
	return t.hops.busiest() - before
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

// waitForHost holds the kernels up until the host has launched them.
func (t *timeline) waitForHost(time float64) {
	t.launching += max(time-t.clock, 0)
	t.clock = max(t.clock, time)
}

// addCompute puts some seconds of kernels on the stream.
func (t *timeline) addCompute(origin graph.Origin, seconds float64) {
	t.clock += seconds
	t.countKernel(origin, seconds)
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
