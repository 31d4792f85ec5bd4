package report

import (
	"encoding/json"

	"github.com/tlua/tlua/internal/list"
)

// formatVersion is that of the JSON. New fields leave it as it is.
const formatVersion = 1

// MarshalJSON writes the version of the format, a reminder that the times are predictions, and then the fields.
func (r *Prediction) MarshalJSON() ([]byte, error) {
	type fields Prediction // It has no methods, so this one is not called again.
	return json.Marshal(struct {
		Version int    `json:"version"`
		Kind    string `json:"kind"`
		Caveat  string `json:"caveat"`
		fields
	}{formatVersion, "prediction", caveat, fields(r.withoutNilLists())})
}

// withoutNilLists returns a copy whose empty lists are written as [], where encoding/json would write null.
func (r *Prediction) withoutNilLists() Prediction {
	p := *r
	p.Largest = orEmpty(p.Largest)
	p.Blocks, p.Lines = orEmpty(p.Blocks), orEmpty(p.Lines)
	p.Notes = orEmpty(p.Notes)
	p.Advice = orEmpty(list.Map(p.Advice, func(a Advice) Advice {
		a.Axes = orEmpty(a.Axes)
		if a.Changes == nil {
			a.Changes = map[string]any{}
		}
		return a
	}))
	p.Parts = orEmpty(p.Parts)
	p.Collectives = orEmpty(list.Map(p.Collectives, func(c Collective) Collective {
		c.Axes, c.Remedies = orEmpty(c.Axes), orEmpty(c.Remedies)
		return c
	}))
	p.Meshes = orEmpty(list.Map(p.Meshes, func(m Mesh) Mesh {
		m.Names, m.Shape, m.Links = orEmpty(m.Names), orEmpty(m.Shape), orEmpty(m.Links)
		return m
	}))
	p.Timeline = orEmpty(list.Map(p.Timeline, Lane.withoutNilLists))
	return p
}

func (l Lane) withoutNilLists() Lane {
	l.Events, l.Memory, l.Largest = orEmpty(l.Events), orEmpty(l.Memory), orEmpty(l.Largest)
	return l
}

func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
