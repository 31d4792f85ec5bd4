package tests

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tlua/tlua"
)

// longCalls would each take seconds, in one part of the runtime.
var longCalls = map[string]string{
	"sort":    `tl.random.normal { 1e7 }:sort(0)`,
	"svd":     `tl.linalg.svd(tl.random.normal { 1024, 1024 })`,
	"softmax": `tl.zeros { 5e7 }:softmax(0)`,
	"json":    `tl.json.decode("[" .. ("1.5,"):rep(5e6) .. "1]")`,
	"tables":  `tl.tensor(tl.zeros { 5e6 }:totable())`,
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
	must(b, err)
	defer rt.Close() //nolint:errcheck // No call is in progress.
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(b.Context(), deadline)
	defer cancel()
	if _, err := rt.Run(ctx, "long.lua", source); !errors.Is(err, context.DeadlineExceeded) {
		b.Fatalf("got %v", err)
	}
	return time.Since(deadline)
}
