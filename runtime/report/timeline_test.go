package report_test

import (
	"math"
	"testing"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/report"
)

// A gap in a timeline reads as a wait, so the iterations that it leaves out need an event too.
func TestOmittedIterationsAreOneEvent(t *testing.T) {
	rt, err := tlua.New()
	check(t, err)
	defer func() { check(t, rt.Close()) }()
	results, err := rt.Run(t.Context(), "loop.lua", `return tl.simulate(function(x, ws)
		return (tl.scan(function(y, w) return tl.matmul(y, w) end, x, ws))
	end, tl.abstract({ 512, 512 }, "f32"), tl.abstract({ 10, 512, 512 }, "f32"))`)
	check(t, err)
	r := opened(results[0])
	merged := list.Filter(r.Timeline[0].Events, func(e report.Event) bool { return e.Merged })
	near := func(seconds, share float64) bool { return math.Abs(seconds/r.StepSeconds-share) < 0.01 }
	if len(merged) != 1 {
		t.Fatalf("got %+v", merged)
	}
	e := merged[0]
	if e.Name != "iterations 2 to 9" || !near(e.Start, 0.2) || !near(e.Seconds, 0.8) {
		t.Errorf("got %+v in a step of %v s", e, r.StepSeconds)
	}
}

// opened returns all of a report that a script gave its host.
func opened(result any) *report.Prediction { return result.(*report.Report).Prediction() }
