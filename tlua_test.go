package tlua_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, options ...tlua.Option) *tlua.Runtime {
	rt, err := tlua.New(options...)
	must(t, err)
	t.Cleanup(func() { must(t, rt.Close()) })
	return rt
}

func run(t testing.TB, rt *tlua.Runtime, source string, args ...any) []any {
	t.Helper()
	results, err := rt.Run(t.Context(), "test.lua", source, args...)
	must(t, err)
	return results
}

func wantRun(t testing.TB, rt *tlua.Runtime, source string, want ...any) {
	t.Helper()
	if difference := cmp.Diff(want, run(t, rt, source)); difference != "" {
		t.Errorf("%s (-want +got):\n%s", source, difference)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

func failure(t testing.TB, rt *tlua.Runtime, source string) *tlua.Error {
	t.Helper()
	_, err := rt.Run(t.Context(), "test.lua", source)
	typed, ok := errors.AsType[*tlua.Error](err)
	if !ok {
		t.Fatalf("%s: got error %v, want a *tlua.Error", source, err)
	}
	return typed
}

func vector(values ...float32) *tensor.Tensor {
	x, _ := tensor.FromSlice(values)
	return x
}

func floats(result any) []float32 { return tensor.Data[float32](result.(*tensor.Tensor)) }

func TestErrorsHaveAPosition(t *testing.T) {
	const failsWhenRun = "local f = tl.jit(function(x)\nreturn x:take(tl.tensor({ 7 }, 'i32')) end)\nf(tl.ones { 2 })"
	rt := open(t)
	for source, want := range map[string]string{
		"\nx = = 1":                         "test.lua:2: unexpected symbol",
		"\nerror('no')":                     "test.lua:2: no",
		"\nlocal x = tl.ones{2}+tl.ones{3}": "test.lua:2: add: ",
		failsWhenRun:                        "test.lua:2: take: ",
	} {
		err := failure(t, rt, source)
		if err.File != "test.lua" || err.Line != 2 || !strings.HasPrefix(err.Message, want) {
			t.Errorf("got %q at %s:%d, want %q at test.lua:2", err, err.File, err.Line, want)
		}
	}
	err := failure(t, rt, "local function inner() error { code = 3 } end inner()")
	if !cmp.Equal(err.Value, map[string]any{"code": 3.0}) || !strings.Contains(err.Traceback, "'inner'") {
		t.Errorf("got value %v and traceback %s", err.Value, err.Traceback)
	}
}

func TestErrorsReachTheirCause(t *testing.T) {
	rt, cause := open(t, tlua.WithBackend("gpu")), &fs.PathError{Op: "open", Path: "p", Err: fs.ErrNotExist}
	must(t, rt.Set("fail", func() error { return cause }))
	must(t, rt.Set("crash", func() { panic(cause) }))
	for _, source := range []string{
		"fail()", "crash()", "coroutine.wrap(fail)()", "tl.jit(fail)()",
		"local _, e = pcall(fail) pcall(tl.ones) error('while loading: ' .. e)",
	} {
		if found, _ := errors.AsType[*fs.PathError](failure(t, rt, source)); found != cause {
			t.Errorf("%s lost its cause", source)
		}
	}
	if err := failure(t, rt, "pcall(fail) error('other')"); err.Unwrap() != nil {
		t.Errorf("an error that was caught is the cause of %q", err)
	}
	if err := failure(t, rt, "tl.ones { 1e11 }"); !errors.Is(err, tlua.ErrOutOfMemory) {
		t.Errorf("a full device gave %v", err)
	}
	wantRun(t, rt, "return select(2, pcall(function() fail() end))", "test.lua:1: fail: open p: file does not exist")
	_, err := rt.Run(t.Context(), "test.lua", "os.exit(7)")
	if exit, ok := errors.AsType[*tlua.ExitError](err); !ok || exit.Code != 7 {
		t.Errorf("os.exit gave %v", err)
	}
}

func TestCancellationLeavesTheRuntimeUsable(t *testing.T) {
	rt := open(t)
	for _, source := range []string{
		"while true do pcall(function() started() while true do end end) end",
		"tl.while_loop(function(i) started() return i:ge(0) end, function(i) return i end, 0)",
		"tl.jit(function(x) started() while true do end end)(tl.ones { 1 })",
	} {
		ctx, cancel := context.WithCancel(t.Context())
		must(t, rt.Set("started", func() { time.AfterFunc(5*time.Millisecond, cancel) }))
		if _, err := rt.Run(ctx, "test.lua", source); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got error %v", source, err)
		}
		wantRun(t, rt, "return tl.ones { 2 }:sum():item()", 2.0)
	}
}

func TestMisuseIsAnError(t *testing.T) {
	for want, option := range map[string]tlua.Option{
		`"h100_8"`:           tlua.WithBackend("h10_8"),
		"cannot be negative": tlua.WithMemoryLimit(-1),
		"needs a Device":     tlua.WithDevice(device.Backend{Name: "mine"}),
		"panic: in setup":    tlua.WithOps(func(*client.Client) error { panic("in setup") }),
	} {
		_, err := tlua.New(nil, option)
		wantError(t, err, want)
	}
	rt := open(t)
	run(t, rt, "function predict() end count = 1 setmetatable(_G, { __index = error, __newindex = error })")
	must(t, rt.Set("fresh", 1))
	_, err := rt.Call(t.Context(), "predikt")
	wantError(t, err, `"predict"`)
	_, err = rt.Call(t.Context(), "count")
	wantError(t, err, "is a number, not a function")
	var noContext context.Context
	_, err = rt.Call(noContext, "predict")
	wantError(t, err, "context is nil")
	must(t, rt.Close())
	_, err = rt.Call(t.Context(), "predict")
	if !errors.Is(err, tlua.ErrClosed) || !errors.Is(rt.Set("x", 1), tlua.ErrClosed) {
		t.Errorf("a closed runtime gave %v", err)
	}
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	goroutines := func() int {
		stacks := make([]byte, 1<<20)
		return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "\ncreated by ")
	}
	before := goroutines()
	rt := open(t, tlua.WithThreads(4), tlua.WithSandbox())
	run(t, rt, `local x = tl.ones { 512, 512 }
		x:matmul(x)
		held = coroutine.wrap(function() coroutine.yield() end)
		held()`)
	if goroutines() <= before {
		t.Fatal("the runtime started no thread")
	}
	must(t, rt.Close())
	deadline := time.Now().Add(10 * time.Second)
	for goroutines() > before { // They may still be returning.
		runtime.Gosched()
		if time.Now().After(deadline) {
			t.Fatalf("%d goroutines are left", goroutines()-before)
		}
	}
}

func TestRuntimesShareNothing(t *testing.T) {
	const script = `local id, shared = ...
		assert(mark == nil and string.mark == nil and tl.op("mine") == nil and not pcall(tl.use_backend, "mine_2"))
		mark, string.mark = id, id
		tl.define_chip("mine", { like = "h100" })
		tl.use_backend("mine_2")
		local op = tl.define_op("mine", { forward = function(x) return x * id end })
		local x = shared:to("cpu:0")
		local g = tl.jit(tl.grad(function(x) return (op(x) * x):sum() end), { donate = { 0 } })(x)
		local split = tl.random.normal { 4 }:shard(tl.mesh("x=2"):spec("x"))
		return g:sum():item(), split:sum():item(), math.random(1e9), type(tl.nn)`
	shared, results := vector(1, 2, 3), make([][]any, 64)
	var runtimes sync.WaitGroup
	for id := range results {
		runtimes.Go(func() {
			rt, err := tlua.New(tlua.WithMemoryLimit(int64(id%2) << 23))
			if err == nil {
				results[id], err = rt.Run(t.Context(), "test.lua", script, id, shared)
				err = errors.Join(err, rt.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	runtimes.Wait()
	for id, got := range results {
		// Only the gradient depends on the runtime. All draw the same random numbers.
		common := results[0][min(1, len(results[0])):]
		want := fmt.Sprint(append([]any{12.0 * float64(id)}, common...))
		if fmt.Sprint(got) != want {
			t.Errorf("runtime %d gave %v, want %s", id, got, want)
		}
	}
}

func TestCompiledFunctionRunsConcurrentlyWithNoLua(t *testing.T) {
	rt := open(t, tlua.WithBackend("2gpus"), tlua.WithMemoryLimit(1<<28))
	run(t, rt, `local w = tl.full({ 8192 }, 3):shard(tl.mesh("x=2"):spec("x"))
		function f(input, scale) return { y = input.x * w * scale, noise = tl.random.uniform {} } end`)
	example := map[string]any{"x": vector(make([]float32, 8192)...)}
	e, err := rt.Compile(t.Context(), "f", example, 2)
	must(t, err)
	var callers sync.WaitGroup
	var drawn sync.Map
	for i := range 8 {
		callers.Go(func() {
			x := make([]float32, 8192)
			x[8191] = float32(i)
			for range 10 {
				results, err := e.Call(t.Context(), vector(x...))
				if err != nil || floats(results[1])[8191] != 6*float32(i) {
					t.Errorf("caller %d got %v and error %v", i, results, err)
				} else if _, again := drawn.LoadOrStore(floats(results[0])[0], true); again {
					t.Error("two runs drew the same value")
				}
			}
		})
	}
	run(t, rt, "for i = 1, 20 do tl.use_backend(i % 2 == 0 and 'cpu' or 'gpu') local _ = tl.ones { 1e4 } + i end")
	must(t, rt.Close())
	callers.Wait()
	_, err = e.Call(t.Context(), vector(1))
	wantError(t, err, "argument 0 is f32[1], but the computation takes f32[8192]")
	_, err = e.Call(t.Context(), nil)
	wantError(t, err, "array 0 is nil")
}

func TestAPlannedFunctionCompilesForPlainTensors(t *testing.T) {
	rt, x := open(t), tensor.New(tensor.Type{DType: tensor.F32, Shape: tensor.Shape{4}})
	run(t, rt, `planned = tl.load_plan { version = 1, mesh = "x=2", args = { "[x]" }, ops = {} }:apply(tl.exp)`)
	e, err := rt.Compile(t.Context(), "planned", x)
	must(t, err)
	results, err := e.Call(t.Context(), x)
	must(t, err)
	if got := results[0].String(); got != "{1, 1, 1, 1}" {
		t.Errorf("got %s", got)
	}
}
