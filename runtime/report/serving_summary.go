package report

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/report/internal/sheet"
)

// String is a summary for a terminal, at most 110 columns wide.
func (r *Serving) String() string {
	var s sheet.Sheet
	s.Paragraph("", r.headline())
	if r.Problem != "" {
		s.Paragraph("  Problem: ", r.Problem)
	}
	s.Field("settings", describeSettings("", r.Settings)...)
	if r.Sustainable {
		s.Field("throughput", r.throughput()...)
		s.Field("TTFT", latency(r.TTFTSeconds, r.TTFT)...)
		s.Field("TPOT", latency(r.TPOTSeconds, r.TPOT)...)
		s.Field("cost", r.cost()...)
		s.Field("time", describeShares(r.timeShares(), formatPercent)...)
	}
	if r.Bottleneck != "" {
		s.Field("bottleneck", r.Bottleneck)
	}
	s.Field("cache", r.cache()...)
	memory := describeShares(r.Memory.shares(), units.Bytes)
	s.Field("memory", append(memory, "of a device's "+formatBytes(r.Memory.CapacityBytes))...)
	if len(r.Curve) > 0 {
		r.tabulateCurve(&s)
	}
	s.Skip()
	for _, note := range r.Notes {
		s.Paragraph("  Note: ", note)
	}
	s.Paragraph("  ", caveat)
	return s.String()
}

func (r *Serving) headline() string {
	verdict := formatRate(r.TokensPerSecond) + " tokens/s"
	switch {
	case !r.Fits:
		verdict = "DOES NOT FIT in memory"
	case !r.Sustainable:
		verdict = "CANNOT SUSTAIN the rate"
	}
	replicas := english.Plural(r.Replicas, "replica", "")
	if r.PrefillReplicas > 0 {
		replicas = fmt.Sprintf("%d prefill and %d decode replicas", r.PrefillReplicas, r.Replicas)
	}
	devices := english.Plural(r.Devices, "device", "")
	return fmt.Sprintf("Prediction for serving on %s, as %s on %s: %s", r.Backend, replicas, devices, verdict)
}

func (r *Serving) throughput() []string {
	load := "to " + english.Plural(r.Concurrency, "client", "")
	if r.Concurrency == 0 {
		load = "of at most " + formatRate(r.MaxRate)
	}
	return []string{
		formatRate(r.TokensPerSecond) + " tokens/s of output",
		formatRate(r.TokensPerSecond/float64(r.Devices)) + " a device",
		formatRate(r.RequestsPerSecond) + " requests/s " + load,
	}
}

func latency(mean float64, p Percentiles) []string {
	if mean == 0 {
		return nil
	}
	return []string{
		"mean " + units.Seconds(mean),
		"p50 " + units.Seconds(p.P50),
		"p90 " + units.Seconds(p.P90),
		"p99 " + units.Seconds(p.P99),
	}
}

func (r *Serving) cost() []string {
	hours := fmt.Sprintf("%.3g device-hours for a million tokens of output", r.DeviceHours)
	if r.Cost == 0 {
		return []string{hours}
	}
	return []string{hours, fmt.Sprintf("or $%.3g", r.Cost)}
}

// timeShares leaves out those that would show as 0%.
func (r *Serving) timeShares() (shares []share) {
	for _, part := range append(largestFirst(r.Time.shares()), share{"idle", 1 - r.Time.Total(), "idle"}) {
		if part.Amount >= 0.005 {
			shares = append(shares, part)
		}
	}
	return shares
}

func formatPercent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func (r *Serving) cache() (phrases []string) {
	if !r.Fits {
		return nil
	}
	tokens, requests := humanize.Comma(int64(r.CacheTokens)), english.Plural(r.CacheSequences, "request", "")
	phrases = append(phrases, fmt.Sprintf("a replica holds %s tokens in %s", tokens, requests))
	if r.MeanBatch > 0 {
		phrases = append(phrases, fmt.Sprintf("and decodes %s at once on average", formatRate(r.MeanBatch)))
	}
	if r.Preempted > 0 {
		phrases = append(phrases, fmt.Sprintf("with %.2g preemptions a request", r.Preempted))
	}
	if r.TransferSeconds > 0 {
		phrases = append(phrases, "a prompt's cache crosses between the pools in "+units.Seconds(r.TransferSeconds))
	}
	return phrases
}

func (r *Serving) tabulateCurve(s *sheet.Sheet) {
	rows := []sheet.Row{{Cells: []string{"clients", "tokens/s", "mean TTFT", "mean TPOT"}}}
	for _, p := range r.Curve {
		rows = append(rows, sheet.Row{Cells: []string{
			humanize.Comma(int64(p.Concurrency)), formatRate(p.TokensPerSecond),
			units.Seconds(p.TTFTSeconds), units.Seconds(p.TPOTSeconds),
		}})
	}
	s.Table(rows)
}
