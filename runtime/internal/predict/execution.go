package predict

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/report"
)

// execution is one simulated run of a graph: the program, or the body of a loop, or a branch.
type execution struct {
	*simulation
	graph     *graph.Graph
	path      CriticalPath
	fusion    Kernels
	timelines []*timeline
	// ready holds the time at which each value is complete on every device.
	ready map[*graph.Value]float64

	flops float64
	// secondsAtPeak is what one device would need for all the matmuls at its peak rate. It gives the MFU.
	secondsAtPeak float64
	received      traffic
	launches      int

	// These add up the collectives of an iteration of a loop: those that run during it, during the iteration before,
	// and during the one after.
	during, before, after linkSeconds
	// buckets holds the bytes of the last two so far, by their key without its bytes.
	buckets map[collectiveKey]float64
}

// execute runs a graph on some devices, from time 0.
func (s *simulation) execute(g *graph.Graph, devices []device, path CriticalPath) *execution {
	e := &execution{
		simulation: s,
		graph:      g,
		path:       path,
		fusion:     s.kernelsOf(g),
		timelines:  list.Map(devices, newTimeline),
		ready:      make(map[*graph.Value]float64, len(g.Nodes)),
		during:     linkSeconds{},
		before:     linkSeconds{},
		after:      linkSeconds{},
		buckets:    map[collectiveKey]float64{},
	}
	issuedEarly := map[*graph.Node]bool{}
	for i, n := range graph.Each(s.ctx, g.Nodes) {
		for _, t := range e.timelines {
			t.nodeStarts = append(t.nodeStarts, t.clock)
		}
		for _, exchange := range graph.Each(s.ctx, e.issuableBefore(i)) {
			issuedEarly[exchange] = true
			e.run(exchange)
		}
		if !issuedEarly[n] {
			e.run(n)
		}
	}
	for _, t := range graph.Each(s.ctx, e.timelines) {
		for _, v := range g.Results {
			t.waitUntil(t.values[v].ready, t.values[v].producer)
		}
		hostSeconds := float64(e.launches) * s.Stack.Dispatch // The host runs ahead, so only its total counts.
		t.waitForHost(max(hostSeconds, t.clock+s.Stack.ExposedDispatch*hostSeconds))
		if e.isProgram() && s.offloadsUpdate() {
			e.runOffloadedUpdate(t)
		}
	}
	return e
}

// executeBody runs the body of a loop, in which some first parameters and results pass between iterations.
func (s *simulation) executeBody(g *graph.Graph, takes, gives int) *execution {
	return s.execute(g, []device{firstOfMesh}, criticalPathOf(s.ctx, g, g.Params[:takes], g.Results[:gives]))
}

// executeAlone runs a graph of which nothing can be prefetched or deferred, such as a branch.
func (s *simulation) executeAlone(g *graph.Graph) *execution {
	return s.executeBody(g, len(g.Params), len(g.Results))
}

// isProgram reports whether the graph is the outermost one.
func (e *execution) isProgram() bool { return e.graph == e.program }

// end is the time at which the last device finishes.
func (e *execution) end() (seconds float64) {
	for _, t := range e.timelines {
		seconds = max(seconds, t.clock)
	}
	return seconds
}

// issuableBefore returns the exchanges that can start before node i, if that is a matmul, though they are only for
// the next one. They then run beside it.
func (e *execution) issuableBefore(i int) (exchanges []*graph.Node) {
	if !e.Stack.OverlapActivations || !isMatmulClass(e.graph.Nodes[i].Cost().Class) {
		return nil
	}
	notComputed := func(v *graph.Value) bool {
		_, computed := e.ready[v]
		return !computed && v.Node != nil
	}
	for _, n := range graph.Each(e.ctx, e.graph.Nodes[i+1:]) {
		if mayHoldMatmul(n) {
			break
		}
		o, isExchange := n.Op.(collective.Exchange)
		if !isExchange || slices.ContainsFunc(e.fusion.reads(n.Args), notComputed) {
			continue
		}
		key, _ := e.keyOf(o)
		if overlap := e.overlapOf(n, key.kind); overlap == asynchronous || overlap == unchunked {
			exchanges = append(exchanges, n)
		}
	}
	return exchanges
}

func (e *execution) run(n *graph.Node) {
	switch o := n.Op.(type) {
	case collective.Op:
		e.runCollective(n, o)
	case graph.DeviceCopy:
		e.runDeviceCopy(n, o)
	case graph.MemoryMove:
		e.runMemoryMove(n)
	case pipeline.Op:
		e.runPipeline(n, o)
	case graph.Looping:
		e.runLoop(n, o.Loop())
	case graph.Conditional:
		branches := list.Map(o.Regions(), e.executeAlone)
		slower := slices.MaxFunc(branches, func(a, b *execution) int { return cmp.Compare(a.end(), b.end()) })
		e.runRegions(n, repetition{slower, 1})
	case graph.Effect: // It is the host's work.
	case graph.UserDefined:
		e.runCustom(n, o)
	default:
		e.runKernel(n)
	}
}

func (e *execution) runLoop(n *graph.Node, loop graph.Loop) {
	if loop.Counted() {
		e.runRegions(n, repetition{e.executeBody(loop.Body, loop.Carried, loop.Carried), loop.Length})
		return
	}
	e.notes[fmt.Sprintf("the while_loop at %s is counted for one iteration", n.Origin.Where())] = true
	e.runRegions(n, repetition{e.executeAlone(loop.Test), 1}, repetition{e.executeAlone(loop.Body), 1})
}

// availability returns when a device has a value. One that it does not compute itself is there all at once.
func (e *execution) availability(t *timeline, v *graph.Value) availability {
	if own, ok := t.values[v]; ok {
		return own
	}
	return availability{start: e.ready[v], ready: e.ready[v]}
}

// produce records when a device computes some values.
func (e *execution) produce(t *timeline, values []*graph.Value, a availability) {
	for _, v := range values {
		t.values[v] = a
		e.ready[v] = max(e.ready[v], a.ready)
	}
}

// work is something that occupies the compute stream of a device.
type work struct {
	reads    []*graph.Value
	seconds  float64
	producer producer
	// chunks is how many equal parts it is done in, each of which needs only that part of a collective's result.
	chunks int
}

// occupy has a device do some work as soon as it can start, and returns when that is.
//
// Chunked work starts on the first chunk that a collective brings, and ends no sooner than one chunk of work after the
// last has come. A collective matmul starts at once, on the chunk that the device has already.
func (e *execution) occupy(t *timeline, w work) (start float64) {
	var lastChunk float64
	for _, v := range w.reads {
		input := e.availability(t, v)
		switch {
		case input.producer != byCollective:
			t.waitUntil(input.ready, input.producer)
			continue
		case w.producer == byChunkedMatmul:
			t.waitUntil(input.start, byCollective)
		default:
			t.waitUntil(input.firstChunk(w.chunks), byCollective)
		}
		lastChunk = max(lastChunk, input.ready)
	}
	start = t.clock
	t.clock += w.seconds
	t.waitUntil(lastChunk+w.seconds/float64(max(w.chunks, 1)), byCollective)
	return start
}

// record adds an event to a timeline, if the report is to have those.
func (s *simulation) record(t *timeline, stream, name string, origin graph.Origin, start, end float64) {
	if s.Brief {
		return
	}
	t.events = append(t.events, report.Event{
		Stream:   stream,
		Name:     name,
		Scope:    origin.Scope,
		Where:    origin.Where(),
		Backward: origin.InGradient(),
		Start:    start,
		Seconds:  end - start,
	})
}
