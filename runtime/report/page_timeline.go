package report

import "slices"

// withTimelineScripts returns the scripts of a page that has a timeline, a ranking and quotes, and then its own.
func withTimelineScripts(own ...string) []string {
	return slices.Concat([]string{
		"source.js", "ranking.js", "view.js", "levels.js", "charts.js", "selection.js", "timeline.js", "pointer.js",
	}, own)
}

// pageTimeline is the lanes of a report, in the form that the page's script draws.
type pageTimeline struct {
	Seconds       float64    `json:"seconds"`
	CapacityBytes int64      `json:"capacity_bytes"`
	Lanes         []pageLane `json:"lanes"`
	// Texts holds those of the events, once each.
	Texts []string `json:"texts"`

	textIndices map[string]int64
}

type pageLane struct {
	Device      string    `json:"device"`
	Represents  string    `json:"represents"`
	Pipelined   bool      `json:"pipelined"`
	Rows        []pageRow `json:"rows"`
	Memory      []Level   `json:"memory"`
	PeakBytes   int64     `json:"peak_bytes"`
	NeededBytes int64     `json:"needed_bytes"`
	Largest     []Value   `json:"largest"`
}

// pageRow is the events at one depth of a track, so no two overlap.
type pageRow struct {
	Stream string      `json:"stream"`
	Depth  int         `json:"depth"`
	Events []pageEvent `json:"events"`
}

// pageEvent is a start and an end in nanoseconds, and the bytes received and allocated. Then come the indices in Texts
// of a name, a category, a scope, a place and a detail.
type pageEvent [9]int64

func newPageTimeline(seconds float64, lanes []Lane, quotes *quotes) pageTimeline {
	p := pageTimeline{Seconds: seconds, Lanes: []pageLane{}, textIndices: map[string]int64{}}
	for _, lane := range lanes {
		rows := []pageRow{}
		for _, t := range lane.tracks() {
			rows = append(rows, p.rowsOf(t)...)
		}
		p.Lanes = append(p.Lanes, pageLane{
			Device: lane.Device, Represents: lane.Represents, Pipelined: lane.isStage(), Rows: rows,
			Memory: orEmpty(lane.Memory), PeakBytes: lane.PeakBytes, NeededBytes: lane.PeakBytes,
			Largest: orEmpty(lane.Largest),
		})
		for _, e := range lane.Events {
			quotes.add(e.Where)
		}
		quotes.addOwners(lane.Largest)
	}
	return p
}

func (p *pageTimeline) rowsOf(t *track) (rows []pageRow) {
	for _, s := range t.spans {
		if s.depth == len(rows) {
			rows = append(rows, pageRow{Stream: t.stream, Depth: s.depth})
		}
		rows[s.depth].Events = append(rows[s.depth].Events, pageEvent{
			s.start, s.end, int64(s.Bytes), s.AllocatedBytes,
			p.index(s.Name), p.index(s.category()), p.index(s.Scope), p.index(s.Where), p.index(s.Detail),
		})
	}
	return rows
}

func (p *pageTimeline) index(text string) int64 {
	index, known := p.textIndices[text]
	if !known {
		index = int64(len(p.Texts))
		p.textIndices[text] = index
		p.Texts = append(p.Texts, text)
	}
	return index
}
