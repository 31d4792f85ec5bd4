package report

import (
	"encoding/json"

	"github.com/tlua/tlua/internal/list"
)

// formatVersion is that of the JSON. New fields leave it as it is.
const formatVersion = 1

// MarshalJSON writes the fields after a version and a word that they are predictions. No list is null.
func (r *Prediction) MarshalJSON() ([]byte, error) {
	type fields Prediction // It has no methods, so this one is not called again.
	f := fields(*r)
	f.Largest, f.Notes, f.Parts = orEmpty(f.Largest), orEmpty(f.Notes), orEmpty(f.Parts)
	f.Collectives = list.Map(f.Collectives, func(c Collective) Collective {
		c.Axes, c.Remedies = orEmpty(c.Axes), orEmpty(c.Remedies)
		return c
	})
	f.Meshes = list.Map(f.Meshes, func(m Mesh) Mesh {
		m.Names, m.Shape, m.Links = orEmpty(m.Names), orEmpty(m.Shape), orEmpty(m.Links)
		return m
	})
	f.Timeline = list.Map(f.Timeline, func(l Lane) Lane {
		l.Events, l.Memory = orEmpty(l.Events), orEmpty(l.Memory)
		return l
	})
	f.Collectives, f.Meshes, f.Timeline = orEmpty(f.Collectives), orEmpty(f.Meshes), orEmpty(f.Timeline)
	return json.Marshal(struct {
		Version int    `json:"version"`
		Kind    string `json:"kind"`
		Caveat  string `json:"caveat"`
		fields
	}{formatVersion, "prediction", caveat, f})
}

func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
