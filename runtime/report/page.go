package report

import (
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/report/internal/page"
)

// pageData is what the page's script draws. It is no stored format: each page carries its own reader.
type pageData struct {
	// Report has no timeline, which Lanes holds in less room.
	Report   *Prediction `json:"report"`
	Lanes    []pageLane  `json:"lanes"`
	Settings []string    `json:"settings"`
	Time     []share     `json:"time"`
	Memory   []share     `json:"memory"`
	// Advice has an entry for each collective.
	Advice []string `json:"advice"`
	// Texts holds the names, categories and places of the events, once each.
	Texts    []string    `json:"texts"`
	Excerpts []pagePlace `json:"excerpts"`
}

type pagePlace struct {
	Where string `json:"where"`
	excerpt
}

type pageLane struct {
	Device    string    `json:"device"`
	Rows      []pageRow `json:"rows"`
	Memory    []Level   `json:"memory"`
	PeakBytes int64     `json:"peak_bytes"`
}

// pageRow is the events at one depth of a track, so no two overlap. Each is its start and end in
// nanoseconds, then the indices of its name, category and place.
type pageRow struct {
	Stream string     `json:"stream"`
	Depth  int        `json:"depth"`
	Events [][5]int64 `json:"events"`
}

func (r *Prediction) page(sources []Source) ([]byte, error) {
	figures := *r
	figures.Timeline = nil
	data := pageData{
		Report: &figures, Lanes: []pageLane{}, Settings: orEmpty(settings("", r.Settings)), Time: r.timeShares(), Memory: r.Memory.shares(),
		Advice:   list.Map(r.Collectives, func(c Collective) string { return strings.Join(c.advice(len(c.Remedies)), " ") }),
		Excerpts: []pagePlace{},
	}
	files, seen, indices := library{sources, map[string][]string{}}, map[string]bool{}, map[string]int64{}
	refer := func(where string) {
		if seen[where] {
			return
		}
		seen[where] = true
		if e := files.excerpt(where); e != nil {
			data.Excerpts = append(data.Excerpts, pagePlace{where, *e})
		}
	}
	index := func(text string) int64 {
		if _, ok := indices[text]; !ok {
			indices[text], data.Texts = int64(len(data.Texts)), append(data.Texts, text)
		}
		return indices[text]
	}
	for _, c := range r.Collectives {
		refer(c.Where)
	}
	for _, v := range r.Largest {
		refer(v.Where)
	}
	for _, lane := range r.Timeline {
		rows := []pageRow{}
		for _, t := range lane.tracks() {
			first := len(rows)
			for _, s := range t.spans {
				if refer(s.Where); first+s.depth == len(rows) {
					rows = append(rows, pageRow{Stream: t.stream, Depth: s.depth})
				}
				row := &rows[first+s.depth]
				row.Events = append(row.Events, [5]int64{s.start, s.end, index(s.Name), index(s.category()), index(s.Where)})
			}
		}
		data.Lanes = append(data.Lanes, pageLane{lane.Device, rows, orEmpty(lane.Memory), lane.PeakBytes})
	}
	return page.Render(r.headline(), r.String(), data)
}
