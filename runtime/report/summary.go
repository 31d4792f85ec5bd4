package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/report/internal/sheet"
)

// caveat is in every form of a report.
const caveat = "Times are predictions from a model of the hardware, not measurements."

// How much the summary has room for.
const (
	shownOwners      = 5
	shownCollectives = 8
	shownRemedies    = 3
)

// String is a summary for a terminal, at most 110 columns wide.
func (r *Prediction) String() string {
	var s sheet.Sheet
	s.Paragraph("", r.headline())
	for _, f := range r.facts() {
		s.Field(f.Label, f.Parts...)
	}
	if len(r.Largest) > 0 {
		rows := []sheet.Row{{Cells: []string{"at the peak", "where", "what"}}}
		for _, v := range r.Largest[:min(len(r.Largest), shownOwners)] {
			rows = append(rows, sheet.Row{Cells: []string{size(v.Bytes), cmp.Or(v.Where, "-"), v.What}})
		}
		s.Table(rows)
	}
	if len(r.Collectives) > 0 {
		r.tabulateCollectives(&s)
	}
	s.Skip()
	for _, note := range r.Notes {
		s.Paragraph("  Note: ", note)
	}
	s.Paragraph("  ", caveat)
	return s.String()
}

func (r *Prediction) headline() string {
	verdict := "fits in memory"
	if !r.Fits {
		verdict = "DOES NOT FIT in memory"
	}
	return fmt.Sprintf("Prediction for %s: %s a step on %s, %s", r.Backend, units.Seconds(r.StepSeconds), r.devices(), verdict)
}

func (r *Prediction) devices() string {
	if r.Devices == 1 {
		return "1 device"
	}
	return humanize.Comma(int64(r.Devices)) + " devices"
}

// fact is a line of the summary. Parts may be empty, and so may the label of a line that goes on from the last.
type fact struct {
	Label string
	Parts []string
}

func (r *Prediction) facts() []fact {
	room := size(r.CapacityBytes-r.PeakBytes) + " to spare"
	if !r.Fits {
		room = size(r.PeakBytes-r.CapacityBytes) + " too much"
	}
	var rates, traffic []string
	if r.TokensPerSecond > 0 {
		rates = []string{count(r.TokensPerSecond) + " tokens/s", count(r.TokensPerSecond/float64(r.Devices)) + " a device"}
	}
	if len(r.Collectives) > 0 {
		traffic = []string{
			units.Bytes(r.CommBytes) + " received by the busiest device",
			fmt.Sprintf("collectives take %s", units.Seconds(r.CommSeconds)),
			fmt.Sprintf("%s of it hidden", units.Seconds(r.hiddenSeconds())),
		}
	}
	return []fact{
		{"settings", settings("", r.Settings)},
		{"step time", describe(r.timeShares(), func(s share) string {
			return fmt.Sprintf("%s (%.0f%%)", units.Seconds(s.Amount), 100*s.Amount/r.StepSeconds)
		})},
		{"throughput", append(rates, fmt.Sprintf("MFU %.1f%%", 100*r.MFU), units.Flops(r.Flops)+" a step")},
		{"traffic", traffic},
		{"", describe(r.axisShares(), func(s share) string { return units.Seconds(s.Amount) })},
		{"peak memory", []string{fmt.Sprintf("%s of a device's %s", size(r.PeakBytes), size(r.CapacityBytes)), room}},
		{"", describe(largestFirst(r.Memory.shares()), func(s share) string { return units.Bytes(s.Amount) })},
	}
}

// hiddenSeconds is the time of the collectives that kernels do not wait for.
func (r *Prediction) hiddenSeconds() float64 {
	const rounding = 1e-9
	if hidden := r.CommSeconds - r.ExposedSeconds; hidden > rounding*r.CommSeconds {
		return hidden
	}
	return 0
}

// share is a named part of a whole.
type share struct {
	Name   string  `json:"name"`
	Amount float64 `json:"amount"`
}

func (r *Prediction) timeShares() []share {
	return []share{{"compute", r.ComputeSeconds}, {"exposed communication", r.ExposedSeconds}, {"idle", r.IdleSeconds}}
}

func (m Memory) shares() []share {
	return []share{
		{"parameters", float64(m.Parameters)}, {"gradients", float64(m.Gradients)}, {"optimizer state", float64(m.Optimizer)},
		{"activations", float64(m.Activations)}, {"arguments", float64(m.Arguments)}, {"results", float64(m.Results)},
		{"temporaries", float64(m.Temporaries)},
	}
}

// axisShares adds up the seconds of the collectives by the mesh axes that they run along.
func (r *Prediction) axisShares() []share {
	seconds := map[string]float64{}
	for _, c := range r.Collectives {
		if len(c.Axes) == 0 {
			seconds["between devices"] += c.Seconds
		} else {
			seconds["along "+strings.Join(c.Axes, "*")] += c.Seconds
		}
	}
	return largestFirst(list.Map(slices.Sorted(maps.Keys(seconds)), func(name string) share { return share{name, seconds[name]} }))
}

func largestFirst(shares []share) []share {
	slices.SortStableFunc(shares, func(a, b share) int { return cmp.Compare(b.Amount, a.Amount) })
	return shares
}

// describe writes the shares that are not zero.
func describe(shares []share, amount func(share) string) []string {
	shares = list.Filter(shares, func(s share) bool { return s.Amount > 0 })
	return list.Map(shares, func(s share) string { return s.Name + " " + amount(s) })
}

// settings writes each as name=value, and those of a table inside as table.name=value.
func settings(prefix string, values map[string]any) (all []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch value := values[name].(type) {
		case map[string]any:
			all = append(all, settings(prefix+name+".", value)...)
		case string:
			all = append(all, prefix+name+"="+value)
		default:
			text, _ := json.Marshal(value) // What is not plain data shows as nothing here, and fails a save.
			all = append(all, prefix+name+"="+string(text))
		}
	}
	return all
}

func (r *Prediction) tabulateCollectives(s *sheet.Sheet) {
	shown := min(len(r.Collectives), shownCollectives)
	rows := []sheet.Row{{Cells: []string{"collective", "axes", "count", "bytes", "time", "where"}}}
	for _, c := range r.Collectives[:shown] {
		rows = append(rows, sheet.Row{
			Cells: []string{
				c.Kind, cmp.Or(strings.Join(c.Axes, "*"), "-"), humanize.Comma(int64(c.Count)),
				units.Bytes(c.Bytes), units.Seconds(c.Seconds), cmp.Or(c.Where, "-"),
			},
			Remarks: [][]string{strings.Fields(c.Why), c.advice(shownRemedies)},
		})
	}
	s.Table(rows)
	if rest := r.Collectives[shown:]; len(rest) > 0 {
		var seconds float64
		for _, c := range rest {
			seconds += c.Seconds
		}
		s.Paragraph("  ", fmt.Sprintf("and %d more (%s in all), in the report's collectives", len(rest), units.Seconds(seconds)))
	}
}

// advice returns the phrases of a sentence that names some of the remedies, or nil if there is none.
func (c Collective) advice(shown int) (phrases []string) {
	lead := "it would go away with"
	for _, r := range c.Remedies[:min(len(c.Remedies), shown)] {
		phrases, lead = append(phrases, fmt.Sprintf("%s %s as %q", lead, r.Name, r.Spec)), "and"
	}
	if more := len(c.Remedies) - shown; more > 0 {
		phrases = append(phrases, fmt.Sprintf("and %d more", more))
	}
	return phrases
}

func size(bytes int64) string { return units.Bytes(float64(bytes)) }

// count writes a rate in whole numbers, unless that would lose most of it.
func count(n float64) string {
	if n < 100 {
		return fmt.Sprintf("%.3g", n)
	}
	return humanize.Comma(int64(n + 0.5))
}
