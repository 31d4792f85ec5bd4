package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
)

// share is a named part of a whole, such as the step's time or the peak of memory. The summary and the page show them.
type share struct {
	Name   string  `json:"name"`
	Amount float64 `json:"amount"`
}

func (r *Prediction) timeShares() []share {
	return []share{
		{"compute", r.ComputeSeconds},
		{"exposed communication", r.ExposedSeconds},
		{"idle", r.IdleSeconds},
	}
}

func (m Memory) shares() []share {
	return []share{
		{"parameters", float64(m.Parameters)},
		{"gradients", float64(m.Gradients)},
		{"optimizer state", float64(m.Optimizer)},
		{"activations", float64(m.Activations)},
		{"arguments", float64(m.Arguments)},
		{"results", float64(m.Results)},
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
	names := slices.Sorted(maps.Keys(seconds))
	return largestFirst(list.Map(names, func(name string) share { return share{name, seconds[name]} }))
}

func largestFirst(shares []share) []share {
	slices.SortStableFunc(shares, func(a, b share) int { return cmp.Compare(b.Amount, a.Amount) })
	return shares
}

// describeShares writes the name and the amount of those that are not zero.
func describeShares(shares []share, format func(amount float64) string) []string {
	shares = list.Filter(shares, func(s share) bool { return s.Amount > 0 })
	return list.Map(shares, func(s share) string { return s.Name + " " + format(s.Amount) })
}
