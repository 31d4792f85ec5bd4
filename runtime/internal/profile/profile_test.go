package profile

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/report"
)

// scripted is a recorder whose clock moves only when it is told to.
func scripted() (r *Recorder, wait func(seconds time.Duration)) {
	now := time.Hour
	r = &Recorder{clock: func() time.Duration { return now }}
	return r, func(seconds time.Duration) { now += seconds * time.Second }
}

func at(line int, name string) []*graph.Node {
	return []*graph.Node{{Op: op.Pointwise(name), Origin: graph.Origin{File: "a.lua", Line: line, Op: name}}}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		t.Error(diff)
	}
}

func times(p *report.Profile) []float64 {
	return []float64{p.Seconds, p.LuaSeconds, p.TracingSeconds, p.CompilingSeconds, p.DispatchSeconds, p.KernelSeconds}
}

func TestEachMomentCountsOnce(t *testing.T) {
	r, wait := scripted()
	stopOuter := r.Start()
	wait(1)
	stopInner := r.Start()
	leaveTracing := r.Enter(Tracing, "a.lua:9")
	wait(2)
	leaveCompiling := r.Enter(Compiling, "a.lua:9")
	wait(4)
	leaveCompiling()
	leaveTracing()
	inner := stopInner()

	run := r.StartRun(graph.Origin{File: "a.lua", Line: 9, Scope: "step"}, 0)
	end := run.Step(Kernels, at(1, "exp"), 1)
	wait(8)
	stopwatch := run.Stopwatch(0)
	wait(16)
	stopwatch.Lap(append(at(1, "exp"), at(2, "sin")...))
	end()
	run.End()
	outer := stopOuter()

	same(t, times(inner), []float64{6, 0, 2, 4, 0, 0})
	same(t, times(outer), []float64{31, 1, 2, 4, 8, 16})
	same(t, outer.Lines, []report.Line{
		{Scope: "step", Where: "a.lua:2", What: "exp+sin", Count: 1, Seconds: 16, Fused: []string{"a.lua:1"}},
	})
	same(t, outer.Calls, []report.Call{
		{Where: "a.lua:9", Traces: 1, Runs: 1, TracingSeconds: 2, CompilingSeconds: 4, DispatchSeconds: 8},
	})
}

func TestBlocksSideBySideShareTheClock(t *testing.T) {
	r, wait := scripted()
	stop, run := r.Start(), r.StartRun(graph.Origin{}, 0)
	end := run.Step(Kernels, at(1, "exp"), 2)
	first, second := run.Stopwatch(0), run.Stopwatch(1)
	wait(3)
	first.Lap(at(1, "exp"))
	second.Lap(at(1, "exp"))
	wait(1)
	first.Lap(at(2, "sin"))
	second.Lap(at(2, "sin"))
	end()
	run.End()
	p := stop()
	same(t, []float64{p.KernelSeconds, p.Lines[0].Seconds, p.Lines[1].Seconds}, []float64{4, 3, 1})
}

func TestALongLoopIsCountedWhole(t *testing.T) {
	const iterations = maxEvents + 100
	r, wait := scripted()
	stop, run := r.Start(), r.StartRun(graph.Origin{}, 0)
	end := run.Step(Dispatch, at(1, "scan"), 1)
	stopwatch, body := run.Stopwatch(0), at(2, "sin")
	for range iterations {
		wait(1)
		stopwatch.Lap(body)
	}
	end()
	run.End()
	p := stop()
	same(t, p.Lines, []report.Line{{Where: "a.lua:2", What: "sin", Count: iterations, Seconds: iterations}})
	same(t, []int{len(p.Timeline[0].Events), len(p.Notes)}, []int{maxEvents, 1})
}

func TestThePeakNamesWhatWasLiveThen(t *testing.T) {
	r, _ := scripted()
	stop, run := r.Start(), r.StartRun(graph.Origin{Op: "jit"}, 5)
	end := run.Step(Kernels, at(1, "exp"), 1)
	stopwatch := run.Stopwatch(0)
	var buffers [4]byte
	compute := func(line int, bytes int64) {
		run.Allocated(stopwatch, &buffers[line], bytes)
		stopwatch.Lap(at(line, "exp"))
	}
	compute(0, 100)
	run.Freed(&buffers[0])
	compute(1, 70)
	compute(2, 60)
	run.Freed(&buffers[1])
	compute(3, 10)
	end()
	run.End()
	p := stop()
	same(t, []int64{p.PeakBytes, p.AllocatedBytes}, []int64{135, 240})
	same(t, p.Largest, []report.Value{
		{What: "exp", Where: "a.lua:1", Bytes: 70},
		{What: "exp", Where: "a.lua:2", Bytes: 60},
		{What: "the arguments of jit", Bytes: 5},
	})
}
