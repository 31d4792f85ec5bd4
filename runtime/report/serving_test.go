package report_test

import (
	"path/filepath"
	"testing"

	"github.com/tlua/tlua/runtime/report"
)

func saveServing(t *testing.T, r *report.Serving) string {
	t.Helper()
	page := filepath.Join(t.TempDir(), "r.html")
	check(t, r.Save(page))
	return page
}

func TestPageOfServingDrawsItsCurve(t *testing.T) {
	r := &report.Serving{
		Backend: "h100_8", Devices: 8, Replicas: 2, Fits: true, Sustainable: true,
		TokensPerSecond: 800, RequestsPerSecond: 4, MaxRate: 5, DeviceHours: 2.5, Cost: 5,
		TTFTSeconds: 0.2, TTFT: report.Percentiles{P50: 0.1, P90: 0.3, P99: 0.9},
		TPOTSeconds: 0.02, TPOT: report.Percentiles{P50: 0.02, P90: 0.03, P99: 0.04},
		Memory: report.ServingMemory{CapacityBytes: 80e9, WeightBytes: 30e9, CacheBytes: 40e9},
		Time:   report.ServingTime{Prefill: 0.6, Weights: 0.3}, Bottleneck: "prefill",
		Curve: []report.ServingPoint{
			{Concurrency: 2, TokensPerSecond: 200, TTFTSeconds: 0.1, TPOTSeconds: 0.01},
			{Concurrency: 64, TokensPerSecond: 1000, TTFTSeconds: 1, TPOTSeconds: 0.06},
		},
	}
	browse(t, saveServing(t, r), "curve", nil)
}

func TestPageOfServingShowsAProblemAsText(t *testing.T) {
	const hostile = `</script><img src=/x onerror="top.pwned=1">`
	r := &report.Serving{
		Backend: hostile, Problem: hostile, Settings: map[string]any{"trace": hostile},
		Memory: report.ServingMemory{CapacityBytes: 80e9, WeightBytes: 140e9},
	}
	browse(t, saveServing(t, r), "problem", hostile)
}
