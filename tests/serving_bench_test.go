package tests

import "testing"

// BenchmarkServing opens a runtime for each call, since one keeps the steps that it has traced.
func BenchmarkServing(b *testing.B) {
	const llama = `model = "llama3-70b", backend = "h100_128", matmul_dtype = "fp8", prompt = 2000, output = 300`
	for _, c := range []struct{ name, chunk string }{
		{"clients", `tl.serving { ` + llama + `, tp = 8, replicas = 1, concurrency = 32 }`},
		{"rate", `tl.serving { ` + llama + `, tp = 4, replicas = 6, rate = 20 }`},
		{"search", `tl.serving_search { ` + llama + `, rate = 20, max_ttft = 1, max_tpot = 0.04 }`},
		{"search in vain", `tl.serving_search { ` + llama + `, rate = 20, max_ttft = 1, max_tpot = 0.004 }`},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				run(b, open(b), c.chunk)
			}
		})
	}
}
