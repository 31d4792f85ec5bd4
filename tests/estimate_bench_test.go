package tests

import "testing"

func BenchmarkEstimate(b *testing.B) {
	for _, c := range []struct{ name, settings string }{
		{"16384", `backend = "h100_16384", global_batch = 2048, fsdp = 128`},
		{"163840 by dp", `backend = "h100_163840", global_batch = 20480, fsdp = 128, dp = 10`},
		{"163840 by fsdp", `backend = "h100_163840", global_batch = 20480, fsdp = 1280`},
	} {
		b.Run(c.name, func(b *testing.B) {
			repeatChunk(b, `tl.estimate { model = "llama3-405b", seq = 8192, tp = 8, pp = 16, `+c.settings+` }`)
		})
	}
}

// BenchmarkMixedEstimate has layers of two kinds, and a chunk for each layer.
func BenchmarkMixedEstimate(b *testing.B) {
	repeatChunk(b, `tl.estimate { model = "gemma3-27b", backend = "h100_32", seq = 8192, global_batch = 64,
		tp = 4, pp = 4, dp = 2, interleave = 16 }`)
}

func BenchmarkExpertsEstimate(b *testing.B) {
	repeatChunk(b, `tl.estimate { model = "deepseek-v3", backend = "h100_2048", seq = 4096, global_batch = 15360,
		tp = 2, pp = 8, dp = 128, ep = 64, expert_tp = 1, schedule = "dualpipe" }`)
}

func BenchmarkSearch(b *testing.B) {
	for _, c := range []struct{ model, settings string }{
		{"llama3-405b", `backend = "h100_16384", seq = 8192, global_batch = 2048`},
		{"deepseek-v3", `backend = "h100_2048", seq = 4096, global_batch = 15360`},
		{"qwen3-235b-a22b", `backend = "gb200_256", seq = 4096, global_batch = 8192`},
	} {
		b.Run(c.model, func(b *testing.B) {
			repeatChunk(b, `tl.search { model = "`+c.model+`", quiet = true, `+c.settings+` }`)
		})
	}
}

func repeatChunk(b *testing.B, chunk string) {
	b.Helper()
	rt := open(b)
	for b.Loop() {
		run(b, rt, chunk)
	}
}
