package report

import (
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/report/internal/page"
	"github.com/tlua/tlua/runtime/report/internal/sheet"
)

// How much the summary of a profile has room for.
const (
	shownKernels      = 6
	shownProfileLines = 12
	shownCalls        = 4
)

// String is a summary for a terminal, at most 110 columns wide.
func (p *Profile) String() string {
	var s sheet.Sheet
	s.Paragraph("", p.headline())
	s.Field("time", describeShares(p.timeShares(), partOf(p.Seconds))...)
	s.Field("blocks", describeBlocks(p.Blocks)...)
	s.Field("kernels", p.describeKernels()...)
	s.Field("memory",
		formatBytes(p.PeakBytes)+" at the peak of a program",
		formatBytes(p.AllocatedBytes)+" allocated in all",
		formatBytes(p.HeapBytes)+" on the heap at most")
	if len(p.Lines) > 0 {
		p.tabulateLines(&s)
	}
	if len(p.Calls) > 0 {
		p.tabulateCalls(&s)
	}
	if len(p.Largest) > 0 {
		tabulateLargest(&s, p.Largest)
	}
	conclude(&s, p.Notes, profileCaveat)
	return s.String()
}

func (p *Profile) headline() string { return "Profile of " + units.Seconds(p.Seconds) }

func (p *Profile) timeShares() []share {
	return []share{
		{"kernels", p.KernelSeconds, "forward"},
		{"collectives", p.CollectiveSeconds, "communication"},
		{"dispatch", p.DispatchSeconds, "dispatch"},
		{"tracing", p.TracingSeconds, "tracing"},
		{"compiling", p.CompilingSeconds, "compiling"},
		{"Lua", p.LuaSeconds, "lua"},
	}
}

// shareOfLines writes some seconds as a share of those of all kernels and collectives.
func (p *Profile) shareOfLines(seconds float64) string {
	return percent(seconds, p.KernelSeconds+p.CollectiveSeconds)
}

func (p *Profile) describeKernels() (phrases []string) {
	for _, k := range p.Kernels[:min(len(p.Kernels), shownKernels)] {
		phrases = append(phrases, k.What+" "+p.shareOfLines(k.Seconds))
	}
	return phrases
}

func (p *Profile) tabulateLines(s *sheet.Sheet) {
	rows := []sheet.Row{{Cells: []string{"time", "share", "count", "allocated", "where", "what"}}}
	for _, l := range p.Lines[:min(len(p.Lines), shownProfileLines)] {
		what := l.What
		if l.BackwardSeconds > 0 {
			what += ", " + percent(l.BackwardSeconds, l.Seconds) + " backward"
		}
		row := sheet.Row{Cells: []string{
			units.Seconds(l.Seconds), p.shareOfLines(l.Seconds), humanize.Comma(int64(l.Count)),
			formatBytes(l.AllocatedBytes), place(l.Scope, l.Where), what,
		}}
		if len(l.Fused) > 0 {
			row.Remarks = [][]string{strings.Fields("fused with " + strings.Join(l.Fused, ", "))}
		}
		rows = append(rows, row)
	}
	s.Table(rows)
}

func (p *Profile) tabulateCalls(s *sheet.Sheet) {
	rows := []sheet.Row{{Cells: []string{"tracing", "compiling", "dispatch", "traces", "runs", "where"}}}
	for _, c := range p.Calls[:min(len(p.Calls), shownCalls)] {
		rows = append(rows, sheet.Row{Cells: []string{
			units.Seconds(c.TracingSeconds), units.Seconds(c.CompilingSeconds), units.Seconds(c.DispatchSeconds),
			humanize.Comma(int64(c.Traces)), humanize.Comma(int64(c.Runs)), place("", c.Where),
		}})
	}
	s.Table(rows)
}

func (p *Profile) page(sources []Source) ([]byte, error) {
	figures := *p
	figures.Timeline = nil
	var drawnSeconds float64
	for _, lane := range p.Timeline {
		for _, e := range lane.Events {
			drawnSeconds = max(drawnSeconds, e.Start+e.Seconds)
		}
	}
	quotes := newQuotes(sources)
	timeline := newPageTimeline(drawnSeconds, p.Timeline, quotes)
	quotes.addLines(p.Lines)
	for _, c := range p.Calls {
		quotes.add(c.Where)
	}
	return page.Render(page.Page{
		Title:   p.headline(),
		Summary: p.String(),
		Header:  page.Header{Heading: p.headline(), Caveat: profileCaveat, Notes: p.Notes},
		Body:    []string{"timeline.html", "profile.html"},
		Scripts: withTimelineScripts("profile.js"),
		Data: map[string]any{
			"report": &figures, "timeline": timeline, "time": p.timeShares(), "excerpts": quotes.places,
		},
	})
}
