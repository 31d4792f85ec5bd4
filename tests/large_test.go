package tests

import (
	"runtime"
	"slices"
	"testing"

	"github.com/tlua/tlua"
)

// The answers lie in a later block, and the NaN in the last, which is short.
func TestALongShardedAxisHasTheSameArgmax(t *testing.T) {
	results := run(t, open(t), `
		local function ending(tail, dtype)
			return tl.concat { tl.zeros({ 9e6 }, dtype), tl.tensor(tail, dtype) }:shard(tl.mesh("x=2"):spec("x"))
		end
		local ties, nan = ending({ 1, 7, 7 }, "u8"), ending({ 1, 2, 0 / 0 }, "bf16")
		return ties:argmax():item(), ties:argmin():item(), nan:argmax():item(), nan:argmin():item()`)
	if want := []any{9e6 + 1, 0.0, 9e6 + 2, 9e6 + 2}; !slices.Equal(results, want) {
		t.Errorf("got %v, want %v", results, want)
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
			rt := open(t, tlua.WithMemoryLimit(tensorsAndPrograms))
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
