package mesh

import (
	"slices"

	"github.com/tlua/tlua/internal/spell"
)

// Combiner is the operation of a reduction. On bools, Sum and Max are "or", Prod and Min "and".
type Combiner uint8

// The combiners.
const (
	Sum Combiner = iota
	Max
	Min
	Prod
	// Apart is no reduction. It marks the axes along which devices hold unrelated values, as they do
	// inside shard_map.
	Apart
)

var combinerNames = []string{"sum", "max", "min", "prod", "apart"}

// ParseCombiner is the inverse of [Combiner.String].
func ParseCombiner(name string) (Combiner, error) {
	if i := slices.Index(combinerNames[:Apart], name); i >= 0 {
		return Combiner(i), nil
	}
	return 0, spell.Unknown("reduction", name, combinerNames[:Apart])
}

func (c Combiner) String() string { return combinerNames[c] }
