package report

import (
	"strings"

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

// pageRow is the events at one depth of a track, so no two overlap.
type pageRow struct {
	Stream string      `json:"stream"`
	Depth  int         `json:"depth"`
	Events []pageEvent `json:"events"`
}

// pageEvent is a start and an end in nanoseconds, then the indices in Texts of a name, a category and a place.
type pageEvent [5]int64

func (r *Prediction) page(sources []Source) ([]byte, error) {
	figures := *r
	figures.Timeline = nil
	b := pageBuilder{
		pageData: pageData{
			Report:   &figures,
			Lanes:    []pageLane{},
			Settings: orEmpty(describeSettings("", r.Settings)),
			Time:     r.timeShares(),
			Memory:   r.Memory.shares(),
			Excerpts: []pagePlace{},
		},
		files:       newSourceFiles(sources),
		quoted:      map[string]bool{},
		textIndices: map[string]int64{},
	}
	for _, c := range r.Collectives {
		b.Advice = append(b.Advice, strings.Join(c.advice(len(c.Remedies)), " "))
		b.quote(c.Where)
	}
	for _, v := range r.Largest {
		b.quote(v.Where)
	}
	for _, lane := range r.Timeline {
		b.addLane(lane)
	}
	return page.Render(r.headline(), r.String(), b.pageData)
}

// pageBuilder fills the data of a page, with each text and each excerpt in it once.
type pageBuilder struct {
	pageData
	files       sourceFiles
	quoted      map[string]bool
	textIndices map[string]int64
}

func (b *pageBuilder) addLane(lane Lane) {
	rows := []pageRow{}
	for _, t := range lane.tracks() {
		rows = append(rows, b.rowsOf(t)...)
	}
	b.Lanes = append(b.Lanes, pageLane{lane.Device, rows, orEmpty(lane.Memory), lane.PeakBytes})
}

func (b *pageBuilder) rowsOf(t *track) (rows []pageRow) {
	for _, s := range t.spans {
		if s.depth == len(rows) {
			rows = append(rows, pageRow{Stream: t.stream, Depth: s.depth})
		}
		event := pageEvent{s.start, s.end, b.textIndex(s.Name), b.textIndex(s.category()), b.textIndex(s.Where)}
		rows[s.depth].Events = append(rows[s.depth].Events, event)
		b.quote(s.Where)
	}
	return rows
}

func (b *pageBuilder) textIndex(text string) int64 {
	index, known := b.textIndices[text]
	if !known {
		index = int64(len(b.Texts))
		b.textIndices[text] = index
		b.Texts = append(b.Texts, text)
	}
	return index
}

// quote adds the source around a place such as "train.lua:12", if that is known.
func (b *pageBuilder) quote(where string) {
	if b.quoted[where] {
		return
	}
	b.quoted[where] = true
	if e := b.files.excerpt(where); e != nil {
		b.Excerpts = append(b.Excerpts, pagePlace{where, *e})
	}
}
