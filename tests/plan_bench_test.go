package tests

import (
	"fmt"
	"testing"

	"github.com/tlua/tlua"
)

// open returns a runtime in which case is a model of plan_cases.lua, and step and args are its training step.
func open(b *testing.B, backend, model string) *tlua.Runtime {
	rt, err := tlua.New(tlua.WithBackend(backend))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = rt.Close() })
	numbers(b, rt, `cases = dofile("plan_cases.lua") case = cases.`+model+` step, args = cases.step(case)`)
	return rt
}

func numbers(b *testing.B, rt *tlua.Runtime, source string) (all []float64) {
	results, err := rt.Run(b.Context(), "bench.lua", source)
	if err != nil {
		b.Fatal(err)
	}
	for _, result := range results {
		all = append(all, result.(float64))
	}
	return all
}

// BenchmarkPlan times the planning of a 32-layer transformer for 512 devices.
func BenchmarkPlan(b *testing.B) {
	for _, scanned := range []bool{false, true} {
		b.Run(fmt.Sprint("scanned=", scanned), func(b *testing.B) {
			rt := open(b, "h100_512", fmt.Sprintf(
				"transformer { batch = 512, seq = 4096, width = 4096, hidden = 14336, heads = 32, vocab = 32000, layers = 32, scanned = %t }", scanned))
			for b.Loop() {
				b.ReportMetric(numbers(b, rt, "return tl.plan(step, args).report.step_seconds")[0], "predicted-s")
			}
		})
	}
}
