package report

import (
	"fmt"
	"strings"

	"github.com/tlua/tlua/runtime/report/internal/page"
)

// predictionPage is what the page's script draws. It is no stored format: each page carries its own reader.
type predictionPage struct {
	// Report has no timeline, which Timeline holds in less room.
	Report      *Prediction  `json:"report"`
	Timeline    pageTimeline `json:"timeline"`
	Time        []share      `json:"time"`
	Memory      []share      `json:"memory"`
	NeededBytes int64        `json:"needed_bytes"`
	// Full says which devices overflow. Model and Training are those fields of the summary.
	Full     string   `json:"full"`
	Model    []string `json:"model"`
	Training []string `json:"training"`
	// Remedies has an entry for each collective.
	Remedies []string    `json:"remedies"`
	Excerpts []pagePlace `json:"excerpts"`
}

func (r *Prediction) page(sources []Source) ([]byte, error) {
	figures := *r
	figures.Timeline = nil
	quotes := newQuotes(sources)
	data := predictionPage{
		Report:      &figures,
		Timeline:    newPageTimeline(r.StepSeconds, r.withBubbles(), quotes),
		Time:        r.timeShares(),
		Memory:      append(r.Memory.shares(), r.overheadShares()...),
		NeededBytes: r.NeededBytes(),
		Full:        " " + r.whereItOverflows(),
		Model:       r.model(),
		Training:    r.training(),
	}
	data.Timeline.CapacityBytes = r.CapacityBytes
	for i, lane := range r.Timeline {
		data.Timeline.Lanes[i].NeededBytes = r.neededBy(lane)
	}
	for _, c := range r.Collectives {
		data.Remedies = append(data.Remedies, strings.Join(c.advice(len(c.Remedies)), " "))
		quotes.add(c.Where)
	}
	quotes.addOwners(r.Largest)
	quotes.addLines(r.Lines)
	data.Excerpts = quotes.places
	return page.Render(page.Page{
		Title:   r.named(r.headline()),
		Summary: r.String(),
		Header: page.Header{
			Heading:  r.named(fmt.Sprintf("Prediction for %s, on %s", r.Backend, r.devices())),
			Caveat:   caveat,
			Settings: describeSettings("", r.Settings),
			Notes:    r.Notes,
		},
		Body:    []string{"advice.html", "timeline.html", "prediction.html"},
		Scripts: withTimelineScripts("mesh.js", "prediction.js"),
		Data:    data,
	})
}

// named puts the name of the program, if it has one, before a heading.
func (r *Prediction) named(heading string) string {
	if r.Program == "" {
		return heading
	}
	return r.Program + " · " + heading
}
