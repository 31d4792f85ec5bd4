package bindings

import (
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/runtime/report"
)

func TestReportFields(t *testing.T) {
	_, got := printedBy(t, `
		local r = tl.simulate(tl.neg, tl.ones { 2 })
		print(r.settings, r.tokens_per_second, r.idle_seconds, #r.collectives, r.memory.results)
		local t = tl.json.decode(tl.json.encode(r:totable()))
		print(t.kind, t.settings, t.tokens_per_second, t.step_seconds == r.step_seconds, t.timeline[1].events[1].name)
		print(pcall(function() return r.step_second end))
		r = tl.estimate { model = "llama3-8b", backend = "h100_2", seq = 128, global_batch = 2, fsdp = 2 }
		t = tl.json.decode(tl.json.encode(r:totable()))
		print(r.settings.fsdp, t.settings.fsdp, r.tokens_per_second == 256 / r.step_seconds)`)
	const want = "nil\tnil\t0\t0\t8\nprediction\tnil\tnil\ttrue\tneg\n" +
		"false\thelp.lua:6: report: unknown field \"step_second\"; did you mean \"step_seconds\"?\n2\t2\ttrue\n"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOneFieldLeavesTheTimelineAlone(t *testing.T) {
	m, _ := printedBy(t, "")
	allocations := func(events int) float64 {
		timeline := []report.Lane{{Events: make([]report.Event, events)}}
		r := m.toLua(&report.Prediction{StepSeconds: 2, Timeline: timeline})
		return testing.AllocsPerRun(3, func() {
			if got := m.thread.GetField(r, "step_seconds"); got != lua.LNumber(2) {
				t.Errorf("got %v", got)
			}
		})
	}
	const events = 1000
	if few, many := allocations(1), allocations(events); many-few >= events/10 {
		t.Errorf("%v allocations with 1 event, and %v with %d", few, many, events)
	}
}
