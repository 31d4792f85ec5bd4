package profile

import (
	"time"

	"github.com/tlua/tlua/internal/graph"
)

// Run is the part of a profile that is one run of a program.
type Run struct {
	recorder *Recorder
	// caller is the call that started it. The program of an eager op has no lines of its own, since many share it.
	caller graph.Origin
	leave  func()
	memory memory
	// step is the innermost one in progress.
	step *step
}

// StartRun begins a run whose arguments take some bytes.
func (r *Recorder) StartRun(caller graph.Origin, argumentBytes int64) *Run {
	run := &Run{recorder: r, caller: caller, leave: r.Enter(Dispatch, caller.Where())}
	run.memory.start(r, argumentBytes)
	return run
}

// End ends it.
func (r *Run) End() {
	r.memory.end(r.caller)
	r.leave()
}

// step is a step of the executor that is in progress.
type step struct {
	phase Phase
	// whole stands for all of it, as one kernel.
	whole *kernel
	// watches has an entry for each block that it computes.
	watches []Stopwatch
	// timed says that a device has timed the kernels of it.
	timed bool
}

// kernel is one run of some nodes that are fused.
type kernel struct {
	nodes      []*graph.Node
	start, end time.Duration
	allocated  int64
}

// Step begins a step that computes some nodes on some blocks, and returns what ends it. Its phase is Dispatch for a
// loop or a branch, which consists of other steps.
func (r *Run) Step(phase Phase, nodes []*graph.Node, blocks int) (end func()) {
	r.recorder.catchUp()
	outer := r.step
	whole := &kernel{nodes: nodes, start: r.recorder.since}
	r.step = &step{phase: phase, whole: whole, watches: make([]Stopwatch, blocks)}
	return func() {
		r.countKernels()
		r.step = outer
	}
}

// Stopwatch times the kernels on one block. Those of a step may be used at once, each by one goroutine.
type Stopwatch struct {
	run      *Run
	finished []*kernel
	running  *kernel
}

// Stopwatch starts the one for a block of the step in progress.
func (r *Run) Stopwatch(block int) *Stopwatch {
	w := &r.step.watches[block]
	w.run, w.running = r, &kernel{nodes: r.step.whole.nodes, start: r.recorder.clock()}
	return w
}

// maxUncounted bounds the kernels that a stopwatch holds, since a device may run a whole loop in one step.
const maxUncounted = 1024

// Lap implements [eval.Stopwatch].
func (w *Stopwatch) Lap(nodes []*graph.Node) {
	r, ended := w.run, w.running
	ended.end = r.recorder.clock()
	if len(nodes) > 0 {
		ended.nodes = nodes
	}
	w.finished = append(w.finished, ended)
	w.running = &kernel{nodes: r.step.whole.nodes, start: ended.end}

	isOnOwnGoroutine := len(r.step.watches) == 1
	if isOnOwnGoroutine && len(w.finished) == maxUncounted {
		r.countKernels()
		w.running.start = r.recorder.clock()
	}
}

// countKernels counts the time of the step in progress, up to now.
func (r *Run) countKernels() {
	s, recorder := r.step, r.recorder
	now := recorder.clock()
	busy := s.busyTime()
	if !s.timed {
		if s.phase == Dispatch {
			return
		}
		s.countAsOneKernel(now)
		busy = now - s.whole.start
	}

	// Blocks that are computed side by side share the time that has passed.
	passed, share := now-recorder.since, 1.0
	if busy > passed {
		share = float64(passed) / float64(busy)
	}
	phase := max(s.phase, Kernels)
	for _, t := range recorder.tallies {
		for block, w := range s.watches {
			for _, k := range w.finished {
				t.countKernel(k, r.caller, phase, block, share)
			}
		}
		t.countTime(activity{phase: phase}, min(busy, passed))
		t.countTime(recorder.doing, max(passed-busy, 0))
		t.sampleHeap(now)
	}
	for i := range s.watches {
		s.watches[i].finished = nil
	}
	recorder.since = now
}

// busyTime adds up the kernels that devices have timed, and notes whether there are any.
func (s *step) busyTime() (total time.Duration) {
	for _, w := range s.watches {
		for _, k := range w.finished {
			s.timed = true
			total += k.end - k.start
		}
	}
	return total
}

// countAsOneKernel is for a collective, and for a device that does not time its kernels.
func (s *step) countAsOneKernel(end time.Duration) {
	s.whole.end = end
	for _, w := range s.watches {
		if w.running != nil {
			s.whole.allocated += w.running.allocated
		}
	}
	s.watches[0].finished = []*kernel{s.whole}
}
