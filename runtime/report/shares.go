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
	// Colour is a variable of the page's style.
	Colour string `json:"colour"`
}

func (r *Prediction) timeShares() []share {
	return []share{
		{"compute", r.ComputeSeconds, "forward"},
		{"exposed communication", r.ExposedSeconds, "communication"},
		{bubbleName, r.BubbleSeconds, "bubble"},
		{"waiting for kernel launches", r.LaunchSeconds, "launches"},
		{"idle", r.otherIdleSeconds(), "idle"},
	}
}

// otherIdleSeconds is the wait for other devices outside a pipeline.
func (r *Prediction) otherIdleSeconds() float64 {
	return withoutRounding(r.IdleSeconds-r.BubbleSeconds-r.LaunchSeconds, r.StepSeconds)
}

// withoutRounding returns a difference between parts of a whole, or 0 if it is only an error of rounding.
func withoutRounding(difference, whole float64) float64 {
	const rounding = 1e-9
	if difference <= rounding*whole {
		return 0
	}
	return difference
}

func (m Memory) shares() []share {
	return []share{
		{"parameters", float64(m.Parameters), "hue-0"},
		{"gradients", float64(m.Gradients), "hue-1"},
		{"optimizer state", float64(m.Optimizer), "hue-2"},
		{"activations", float64(m.Activations), "hue-3"},
		{"arguments", float64(m.Arguments), "hue-4"},
		{"results", float64(m.Results), "hue-5"},
		{"temporaries", float64(m.Temporaries), "hue-6"},
	}
}

// overheadShares are what a device needs besides its tensors.
func (r *Prediction) overheadShares() []share {
	return []share{
		{"allocator's slack", float64(max(r.ReservedBytes-r.PeakBytes, 0)), "allocator"},
		{"runtime", float64(r.RuntimeBytes), "runtime"},
	}
}

// axisShares adds up the seconds of the collectives by the mesh axes that they run along.
func (r *Prediction) axisShares() []share {
	seconds := map[string]float64{}
	for _, c := range r.Collectives {
		seconds[c.route()] += c.Seconds
	}
	names := slices.Sorted(maps.Keys(seconds))
	return largestFirst(list.Map(names, func(name string) share { return share{Name: name, Amount: seconds[name]} }))
}

// route is "along dp*tp", or "between devices" for a copy.
func (c Collective) route() string {
	if len(c.Axes) == 0 {
		return "between devices"
	}
	return "along " + strings.Join(c.Axes, "*")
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
