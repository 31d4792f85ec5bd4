package tlua_test

import (
	"errors"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/tlua/tlua"
)

func TestMemoryLimitCountsTensorsAndStringsTogether(t *testing.T) {
	rt := open(t, tlua.WithMemoryLimit(21e6))
	wantFull := func(source string) {
		t.Helper()
		if !errors.Is(failure(t, rt, source), tlua.ErrOutOfMemory) {
			t.Errorf("%s did not run out of memory", source)
		}
	}
	run(t, rt, "x = tl.ones({ 1e7 }, 'u8') view = x:reshape { 2, -1 } s = ('x'):rep(1e7) same = { s, s }")
	wantFull("tl.ones({ 1e6 }, 'u8')")
	wantFull("string.rep('y', 1e6)")
	run(t, rt, "s, same = nil")
	run(t, rt, "y = tl.ones({ 1e7 }, 'u8')")
	wantFull("string.rep('y', 1e6)")
	run(t, rt, "x, y, view = nil")
	run(t, rt, "for i = 1, 10 do local _ = tl.ones({ 9e6 }, 'u8'):size() + #('x'):rep(5e6) end")
}

func TestMemoryLimitCountsWhatCallbacksKeep(t *testing.T) {
	rt := open(t, tlua.WithMemoryLimit(8e6))
	run(t, rt, `programs = {}
		function keep(bytes) programs[#programs + 1] = tl.trace(function() tl.debug.print(("x"):rep(bytes)) end) end`)
	if err := failure(t, rt, "for _ = 1, 20 do keep(1e6) end"); !errors.Is(err, tlua.ErrOutOfMemory) {
		t.Errorf("20 MB of labels gave error %v", err)
	}
}

func TestMemoryLimitSeesGrowthAcrossShortCalls(t *testing.T) {
	rt := open(t, tlua.WithMemoryLimit(4<<20))
	run(t, rt, "log = {} function note(text) log[#log + 1] = text:upper() end")
	var err error
	for i := 0; i < 4000 && err == nil; i++ {
		_, err = rt.Call(t.Context(), "note", string(make([]byte, 4096)))
	}
	if !errors.Is(err, tlua.ErrOutOfMemory) {
		t.Errorf("16 MB of strings gave error %v", err)
	}
	run(t, rt, "log = {}")
	wantRun(t, rt, "for i = 1, 1e4 do end return 1", 1.0)
}

func TestMemoryLimitIgnoresWhatTheHostHolds(t *testing.T) {
	rt := open(t, tlua.WithSandbox(), tlua.WithMemoryLimit(4<<20))
	var held []any
	must(t, rt.Set("grow", func() { held = append(held, make([]byte, 4<<20)) }))
	for range 10 {
		x := vector(make([]float32, 1<<18)...)
		held = append(held, x, run(t, rt, "grow() for i = 1, 1e4 do end return ... + 1", x))
	}
	runtime.KeepAlive(held)
	if err := rt.Set("x", vector(make([]float32, 2<<20)...)); !errors.Is(err, tlua.ErrOutOfMemory) {
		t.Errorf("a tensor beyond the limit gave error %v", err)
	}
}

func TestLimitsCanBeChanged(t *testing.T) {
	rt := open(t, tlua.WithLimits(tlua.Limits{Steps: 1e5, SourceBytes: 80, StringBytes: 100, Ops: 50}))
	for source, want := range map[string]string{
		"for i = 1, 2e5 do end":  "100000 steps",
		string(make([]byte, 81)): "80 bytes",
		"tl.trace(function(x) for i = 1, 51 do x = -x end end, tl.ones {})": "50 ops",
	} {
		err := failure(t, rt, source)
		wantError(t, err, want)
		if !errors.Is(err, tlua.ErrLimit) {
			t.Errorf("%v is not an ErrLimit", err)
		}
	}
	wantError(t, failure(t, rt, "string.rep('x', 101)"), "100 bytes")
	wantRun(t, rt, "for i = 1, 9e4 do end return 1", 1.0)
}

func TestSandboxReadsOnlyItsFiles(t *testing.T) {
	rt := open(t, tlua.WithFiles(fstest.MapFS{"m.lua": {Data: []byte("return 1")}, "c.json": {Data: []byte("[2]")}}))
	wantRun(t, rt, "return require 'm', tl.json.load('c.json')[1], io.open('c.json'):read()", 1.0, 2.0, "[2]")
	wantRun(t, rt, "return tl.data.read('c.json'), tl.data.csv('m.lua', { text = { 0 }, header = false }).text['0'][1]",
		"[2]", "return 1")
	for _, source := range []string{
		"tl.json.load 'devices/sim/chips.json'",
		"tl.load '../x.npy'",
		"assert(io.open 'go.mod')",
		"tl.save('x.npy', tl.ones {})",
		"tl.data.read 'go.mod'",
		"tl.data.image 'docs/report.png'",
		"tl.data.save_image('x.png', tl.ones { 1, 1, 1 })",
	} {
		_ = failure(t, rt, source)
	}
}

func TestSandboxAllowsTraining(t *testing.T) {
	wantRun(t, open(t, tlua.WithSandbox()), `local x = tl.random.normal { 64, 8 }:shard(tl.mesh("dp=4"):spec("dp,-"))
		local y, w, opt = x:sum(1, { keepdims = true }), tl.zeros { 8, 1 }, tl.optim.adamw { lr = 0.05 }
		local step = tl.jit(function(w, state)
			return opt:update(w, tl.grad(function(w) return ((x:matmul(w) - y) ^ 2):mean() end)(w), state)
		end)
		local state = opt:init(w)
		for _ = 1, 200 do w, state = step(w, state) end
		return (w - 1):abs():max():item() < 0.1`, true)
}
