package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/report/internal/sheet"
)

// caveat is in every form of a report.
const caveat = "Times are predictions from a model of the hardware, not measurements."

// How much the summary has room for.
const (
	shownBlocks      = 8
	shownLines       = 6
	shownLargest     = 5
	shownCollectives = 8
	shownRemedies    = 3
)

// String is a summary for a terminal, at most 110 columns wide.
func (r *Prediction) String() string {
	var s sheet.Sheet
	s.Paragraph("", r.headline())
	s.Field("settings", describeSettings("", r.Settings)...)
	s.Field("model", r.model()...)
	s.Field("step time", describeShares(r.timeShares(), partOf(r.StepSeconds))...)
	s.Field("compute", describeBlocks(r.Blocks)...)
	s.Field("throughput", r.throughput()...)
	s.Field("training", r.training()...)
	s.Field("traffic", r.traffic()...)
	s.Field("", describeShares(r.axisShares(), units.Seconds)...)
	s.Field("peak memory", r.peakMemory()...)
	s.Field("", describeShares(largestFirst(r.Memory.shares()), units.Bytes)...)
	for _, advice := range r.Advice {
		s.Skip()
		s.Paragraph("  ", advice.Cause)
		s.Paragraph("  ", advice.Try)
		for _, c := range advice.Constraints {
			s.Paragraph("    ", fmt.Sprintf("%s: %s on %s", c.Where, c.Spec, c.What))
		}
	}
	if len(r.Lines) > 0 {
		r.tabulateLines(&s)
	}
	if len(r.Largest) > 0 {
		tabulateLargest(&s, r.Largest)
	}
	if len(r.Collectives) > 0 {
		r.tabulateCollectives(&s)
	}
	conclude(&s, r.Notes, caveat)
	return s.String()
}

func conclude(s *sheet.Sheet, notes []string, caveat string) {
	s.Skip()
	for _, note := range notes {
		s.Paragraph("  Note: ", note)
	}
	s.Paragraph("  ", caveat)
}

func (r *Prediction) headline() string {
	verdict := "fits in memory"
	if !r.Fits {
		verdict = "DOES NOT FIT in memory"
	}
	step := units.Seconds(r.StepSeconds)
	return fmt.Sprintf("Prediction for %s: %s a step on %s, %s", r.Backend, step, r.devices(), verdict)
}

func (r *Prediction) devices() string {
	if r.Devices == 1 {
		return "1 device"
	}
	return humanize.Comma(int64(r.Devices)) + " devices"
}

// partOf returns a function that writes some seconds with their share of a whole, like "300 ms (15%)".
func partOf(whole float64) func(seconds float64) string {
	return func(seconds float64) string {
		return fmt.Sprintf("%s (%s)", units.Seconds(seconds), percent(seconds, whole))
	}
}

func percent(part, whole float64) string { return fmt.Sprintf("%.0f%%", 100*part/whole) }

// describeBlocks gives the share of each of the slowest blocks. It gives nothing for a program that names none.
func describeBlocks(blocks []Block) (phrases []string) {
	if !slices.ContainsFunc(blocks, func(b Block) bool { return b.Scope != "" }) {
		return nil
	}
	var whole float64
	for _, b := range blocks {
		whole += b.Seconds
	}
	const least = 0.005 // Less would be written as 0%.
	for _, b := range blocks[:min(len(blocks), shownBlocks)] {
		if b.Seconds > least*whole {
			phrases = append(phrases, cmp.Or(b.Scope, "unnamed")+" "+percent(b.Seconds, whole))
		}
	}
	return phrases
}

// place names the block and then the line, as in "MLP, mlp.lua:45".
func place(scope, where string) string {
	if scope == "" || where == "" {
		return cmp.Or(scope, where, "-")
	}
	return scope + ", " + where
}

func (r *Prediction) throughput() (phrases []string) {
	if r.TokensPerSecond > 0 {
		perDevice := r.TokensPerSecond / float64(r.Devices)
		phrases = []string{formatRate(r.TokensPerSecond) + " tokens/s", formatRate(perDevice) + " a device"}
	}
	return append(phrases, fmt.Sprintf("MFU %.1f%%", 100*r.MFU), units.Flops(r.Flops)+" a step")
}

func (r *Prediction) traffic() []string {
	if len(r.Collectives) == 0 {
		return nil
	}
	return []string{
		units.Bytes(r.CommBytes) + " received by the busiest device",
		"collectives take " + units.Seconds(r.CommSeconds),
		units.Seconds(r.hiddenSeconds()) + " of it hidden",
	}
}

func (r *Prediction) peakMemory() []string {
	needed := r.NeededBytes()
	phrases := []string{formatBytes(needed) + " of a device's " + formatBytes(r.CapacityBytes)}
	if r.Fits {
		phrases = append(phrases, formatBytes(r.CapacityBytes-needed)+" to spare")
	} else {
		phrases = append(phrases, formatBytes(needed-r.CapacityBytes)+" too much")
	}
	if needed == r.PeakBytes {
		return phrases
	}
	return append(phrases, formatBytes(r.PeakBytes)+" in tensors", formatBytes(r.ReservedBytes)+" reserved")
}

// hiddenSeconds is the time of the collectives that kernels do not wait for.
func (r *Prediction) hiddenSeconds() float64 {
	return withoutRounding(r.CommSeconds-r.ExposedSeconds, r.CommSeconds)
}

// describeSettings writes each as name=value, and those of a table inside as table.name=value.
func describeSettings(prefix string, values map[string]any) (all []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch value := values[name].(type) {
		case map[string]any:
			all = append(all, describeSettings(prefix+name+".", value)...)
		case string:
			all = append(all, prefix+name+"="+value)
		default:
			text, _ := json.Marshal(value) // What is not plain data shows as nothing here, and fails a save.
			all = append(all, prefix+name+"="+string(text))
		}
	}
	return all
}

func (r *Prediction) tabulateLines(s *sheet.Sheet) {
	rows := []sheet.Row{{Cells: []string{"compute", "share", "where", "what"}}}
	for _, l := range r.Lines[:min(len(r.Lines), shownLines)] {
		what := l.What
		if l.RecomputedSeconds > 0 {
			what += ", " + percent(l.RecomputedSeconds, l.Seconds) + " of it recomputed"
		}
		cells := []string{units.Seconds(l.Seconds), percent(l.Seconds, r.ComputeSeconds), place(l.Scope, l.Where), what}
		rows = append(rows, sheet.Row{Cells: cells})
	}
	s.Table(rows)
}

func tabulateLargest(s *sheet.Sheet, owners []Value) {
	rows := []sheet.Row{{Cells: []string{"at the peak", "where", "what"}}}
	for _, v := range owners[:min(len(owners), shownLargest)] {
		rows = append(rows, sheet.Row{Cells: []string{formatBytes(v.Bytes), place(v.Scope, v.Where), v.What}})
	}
	s.Table(rows)
}

func (r *Prediction) tabulateCollectives(s *sheet.Sheet) {
	shown := min(len(r.Collectives), shownCollectives)
	rows := []sheet.Row{{Cells: []string{"collective", "axes", "count", "bytes", "time", "where"}}}
	for _, c := range r.Collectives[:shown] {
		rows = append(rows, sheet.Row{
			Cells: []string{
				c.Kind, cmp.Or(strings.Join(c.Axes, "*"), "-"), humanize.Comma(int64(c.Count)),
				units.Bytes(c.Bytes), units.Seconds(c.Seconds), place(c.Scope, c.Where),
			},
			Remarks: [][]string{strings.Fields(c.Why), c.advice(shownRemedies)},
		})
	}
	s.Table(rows)

	rest := r.Collectives[shown:]
	if len(rest) == 0 {
		return
	}
	var seconds float64
	for _, c := range rest {
		seconds += c.Seconds
	}
	total := units.Seconds(seconds)
	s.Paragraph("  ", fmt.Sprintf("and %d more (%s in all), in the report's collectives", len(rest), total))
}

// advice names some of the remedies in a sentence, as phrases between which a line may break. With one of three shown,
// they are `it would go away with argument 0 as "dp,-"` and `and 2 more`. With no remedy there is none.
func (c Collective) advice(shown int) (phrases []string) {
	lead := "it would go away with"
	for _, r := range c.Remedies[:min(len(c.Remedies), shown)] {
		phrases = append(phrases, fmt.Sprintf("%s %s as %q", lead, r.Name, r.Spec))
		lead = "and"
	}
	if len(c.Remedies) > shown {
		phrases = append(phrases, fmt.Sprintf("and %d more", len(c.Remedies)-shown))
	}
	return phrases
}

func formatBytes(bytes int64) string { return units.Bytes(float64(bytes)) }

// formatRate writes a whole number, unless that would lose most of the rate.
func formatRate(n float64) string {
	if n < 100 {
		return fmt.Sprintf("%.3g", n)
	}
	return humanize.Comma(int64(n + 0.5))
}
