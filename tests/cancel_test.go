package tests

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/tlua/tlua"
)

// longCalls would each take seconds, in one part of the runtime.
var longCalls = map[string]string{
	"sort":    `tl.random.normal { 1e7 }:sort(0)`,
	"svd":     `tl.linalg.svd(tl.random.normal { 1024, 1024 })`,
	"softmax": `tl.zeros { 5e7 }:softmax(0)`,
	"all-to-all": `local mesh = tl.mesh("x=4096")
		tl.zeros({ 4096, 4096 }, "u8"):shard(mesh:spec("x,-")):shard(mesh:spec("-,x"))`,
	"gradient": `tl.jit(tl.grad(function(x) for _ = 1, 40000 do x = (x * 1.01):sin() end return x end))(tl.ones {})`,
	"simulate": `tl.use_backend("h100_8")
		local f = tl.grad(function(x) for _ = 1, 10000 do x = (x * x:sum()):sin() end return x:sum() end)
		tl.simulate(f, tl.abstract { 64 }:shard(tl.mesh("x=8"):spec("x")))`,
	"search": `tl.search { model = "llama3-70b", backend = "h100_4096", seq = 8192, global_batch = 4096 }`,
	"estimate": `local model = { family = "llama", layers = 2048, hidden = 1024, ffn = 4096, heads = 8, vocab = 32000 }
		tl.estimate { model = model, backend = "h100_2048", seq = 512, global_batch = 2048, pp = 2048 }`,
}

// BenchmarkCancel reports the longest that a call outlives its deadline, over deadlines from 0.1 to 3.2 seconds.
func BenchmarkCancel(b *testing.B) {
	for name, source := range longCalls {
		b.Run(name, func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				for timeout := 100 * time.Millisecond; timeout < 4*time.Second; timeout *= 2 {
					longest = max(longest, overrun(b, "while true do "+source+" end", timeout))
				}
			}
			b.ReportMetric(float64(longest.Milliseconds()), "ms-late")
		})
	}
}

func overrun(b *testing.B, source string, timeout time.Duration) time.Duration {
	rt, err := tlua.New(tlua.WithStderr(nil))
	if err != nil {
		b.Fatal(err)
	}
	defer rt.Close() //nolint:errcheck // No call is in progress.
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(b.Context(), deadline)
	defer cancel()
	if _, err := rt.Run(ctx, "long.lua", source); !errors.Is(err, context.DeadlineExceeded) {
		b.Fatalf("got %v", err)
	}
	return time.Since(deadline)
}

// The answers lie in a later block, and the NaN in the last, which is short.
func TestALongShardedAxisHasTheSameArgmax(t *testing.T) {
	rt, err := tlua.New()
	if err != nil {
		t.Fatal(err)
	}
	defer rt.Close() //nolint:errcheck // No call is in progress.
	results, err := rt.Run(t.Context(), "long.lua", `
		local function ending(tail, dtype)
			return tl.concat { tl.zeros({ 9e6 }, dtype), tl.tensor(tail, dtype) }:shard(tl.mesh("x=2"):spec("x"))
		end
		local ties, nan = ending({ 1, 7, 7 }, "u8"), ending({ 1, 2, 0 / 0 }, "bf16")
		return ties:argmax():item(), ties:argmin():item(), nan:argmax():item(), nan:argmin():item()`)
	if want := []any{9e6 + 1, 0.0, 9e6 + 2, 9e6 + 2}; err != nil || !slices.Equal(results, want) {
		t.Errorf("got %v, %v, want %v", results, err, want)
	}
}

func TestLargeOpsTakeLittleMoreThanTheirTensors(t *testing.T) {
	for name, source := range map[string]string{
		"all-to-all": `local mesh = tl.mesh("x=1024")
			local x = tl.random.uniform { 1024, 1024 }
			local columns = x:shard(mesh:spec("x,-")):shard(mesh:spec("-,x")):shards()
			return columns[8]:to("cpu:0"):reshape { 1024 }:eq(x:transpose()[7]):all():item()`,
		"argmax": `return tl.zeros({ 2e7 }, "u8"):argmax():item() == 0`,
		"sharded argmax": `local x = tl.zeros({ 2e7 }, "u8", { attr = tl.mesh("x=2"):spec("x") })
			return x:argmax():item() == 0`,
		"topk": `return select(2, tl.zeros({ 2e7 }, "u8"):topk(2))[1]:item() == 1`,
	} {
		t.Run(name, func(t *testing.T) {
			const tensorsAndPrograms = 64 << 20
			rt, err := tlua.New(tlua.WithMemoryLimit(tensorsAndPrograms))
			if err != nil {
				t.Fatal(err)
			}
			defer rt.Close() //nolint:errcheck // No call is in progress.
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			results, err := rt.Run(t.Context(), "large.lua", source)
			runtime.ReadMemStats(&after)
			if err != nil || results[0] != true {
				t.Fatalf("got %v, %v", results, err)
			}
			if taken := after.TotalAlloc - before.TotalAlloc; taken > tensorsAndPrograms {
				t.Errorf("it allocates %d MiB", taken>>20)
			}
		})
	}
}
