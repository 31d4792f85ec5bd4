package profile

import (
	"cmp"
	"fmt"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/report"
)

const (
	// maxEvents bounds a timeline, and its curve of memory. The totals go on after it.
	maxEvents = 20_000
	// shortestActivity leaves most of the gaps between eager ops out of a timeline.
	shortestActivity = 10 * time.Microsecond
	// heapInterval is the least time between two looks at Go's heap, which take microseconds.
	heapInterval = time.Millisecond
)

// kinds says how a timeline shows each phase.
var kinds = [phases]string{
	Script: "lua", Tracing: "tracing", Compiling: "compiling", Dispatch: "dispatch",
	Kernels: "forward", Collectives: "communication",
}

// tally adds up one profile.
type tally struct {
	start time.Duration
	spent [phases]time.Duration
	// Lines and calls are in the order in which they first came up.
	lines  []*report.Line
	calls  []*report.Call
	lineOf map[lineKey]*report.Line
	callAt map[string]*report.Call

	peakBytes, heapBytes int64
	largest              []report.Value
	heapSampled          time.Duration

	events []report.Event
	levels []report.Level
	// drawnUntil is the end of the timeline, once that is full.
	drawnUntil time.Duration
}

func newTally(start time.Duration) *tally {
	return &tally{
		start: start, heapSampled: start - heapInterval,
		lineOf: map[lineKey]*report.Line{}, callAt: map[string]*report.Call{},
	}
}

func (t *tally) call(where string) *report.Call {
	if t.callAt[where] == nil {
		t.callAt[where] = &report.Call{Where: where}
		t.calls = append(t.calls, t.callAt[where])
	}
	return t.callAt[where]
}

func (t *tally) countEntry(a activity) {
	switch a.phase {
	case Tracing:
		t.call(a.where).Traces++
	case Dispatch:
		t.call(a.where).Runs++
	default:
	}
}

func (t *tally) countTime(a activity, spent time.Duration) {
	t.spent[a.phase] += spent
	switch a.phase {
	case Tracing:
		t.call(a.where).TracingSeconds += spent.Seconds()
	case Compiling:
		t.call(a.where).CompilingSeconds += spent.Seconds()
	case Dispatch:
		t.call(a.where).DispatchSeconds += spent.Seconds()
	default:
	}
}

// countKernel adds a share of a kernel's time to its line, and draws all of it.
func (t *tally) countKernel(k *kernel, caller graph.Origin, phase Phase, block int, share float64) {
	key := k.key(caller)
	line := t.lineOf[key]
	if line == nil {
		line = new(k.line(caller))
		t.lineOf[key] = line
		t.lines = append(t.lines, line)
	}
	origin, seconds := k.last().Origin, share*(k.end-k.start).Seconds()
	line.Count++
	line.Seconds += seconds
	line.AllocatedBytes += k.allocated
	if origin.Repeated {
		line.RecomputedSeconds += seconds
	} else if origin.Backward {
		line.BackwardSeconds += seconds
	}

	if t.isFull() {
		return
	}
	event := report.Event{
		Stream: "compute", Kind: kinds[phase], Name: line.What, Scope: line.Scope, Where: line.Where,
		Detail: k.signature(), AllocatedBytes: k.allocated, Backward: origin.Backward,
	}
	if phase == Kernels && origin.Backward {
		event.Kind = "backward"
	}
	if block > 0 {
		event.Stream = fmt.Sprintf("compute %2d", block+1)
	}
	t.draw(event, k.start, k.end)
}

func (t *tally) drawActivity(a activity, start, end time.Duration) {
	if end-start >= shortestActivity && !t.isFull() {
		t.draw(report.Event{Stream: "host", Kind: kinds[a.phase], Name: kinds[a.phase], Where: a.where}, start, end)
	}
}

func (t *tally) isFull() bool { return t.drawnUntil > 0 }

func (t *tally) draw(e report.Event, start, end time.Duration) {
	e.Start, e.Seconds = (start - t.start).Seconds(), (end - start).Seconds()
	t.events = append(t.events, e)
	if len(t.events) == maxEvents {
		t.drawnUntil = end
	}
}

func (t *tally) drawLevel(clock func() time.Duration, bytes int64) {
	if t.isFull() {
		return
	}
	now := clock()
	t.levels = append(t.levels, report.Level{Seconds: (now - t.start).Seconds(), Bytes: bytes})
	if len(t.levels) == 2*maxEvents { // A buffer makes one level when it comes, and one when it goes.
		t.drawnUntil = now
	}
}

func (t *tally) sampleHeap(now time.Duration) {
	if now-t.heapSampled < heapInterval {
		return
	}
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	t.heapBytes, t.heapSampled = max(t.heapBytes, int64(sample[0].Value.Uint64())), now
}

func (t *tally) report(end time.Duration) *report.Profile {
	t.sampleHeap(end + heapInterval)
	p := &report.Profile{
		Seconds:           (end - t.start).Seconds(),
		LuaSeconds:        t.spent[Script].Seconds(),
		TracingSeconds:    t.spent[Tracing].Seconds(),
		CompilingSeconds:  t.spent[Compiling].Seconds(),
		DispatchSeconds:   t.spent[Dispatch].Seconds(),
		KernelSeconds:     t.spent[Kernels].Seconds(),
		CollectiveSeconds: t.spent[Collectives].Seconds(),

		Calls:     list.Map(t.calls, func(c *report.Call) report.Call { return *c }),
		PeakBytes: t.peakBytes, HeapBytes: t.heapBytes, Largest: t.largest,
		Timeline: []report.Lane{{
			Device: "the running program", Events: t.events,
			Memory: t.levels, PeakBytes: t.peakBytes, Largest: t.largest,
		}},
	}
	p.Blocks, p.Lines = report.Rank(list.Map(t.lines, func(l *report.Line) report.Line { return *l }))
	p.Kernels = report.RankKernels(p.Lines)
	for _, k := range p.Kernels {
		p.AllocatedBytes += k.AllocatedBytes
	}
	slices.SortStableFunc(p.Calls, func(a, b report.Call) int { return cmp.Compare(b.Seconds(), a.Seconds()) })
	if t.isFull() {
		drawn := units.Seconds((t.drawnUntil - t.start).Seconds())
		p.Notes = []string{"the timeline shows only the first " + drawn + "; all other figures are of the whole"}
	}
	return p
}
