package plan

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/list"
)

// estimate is the guide's sums for some choices.
type estimate struct {
	// These are seconds: of the kernels, of what holds them up, of the gathers and the reductions that can run
	// beside them, and of the busiest kind of link.
	kernels, exposed, early, late, busiest float64
	// bytes is the peak of the memory, and moment its time.
	bytes  float64
	moment int
}

// seconds is the time of a run that fails to hide some share of what it could.
func (e estimate) seconds(lost float64) float64 {
	const ends = 0.1 // The first gather and the last reduction have nothing to run beside.
	return max(e.kernels+e.exposed+lost*(e.early+e.late), e.busiest+ends*e.kernels)
}

// distance is how much of the time of two runs is spent differently.
func (e estimate) distance(other estimate) float64 {
	return math.Abs(e.exposed-other.exposed) + math.Abs(e.early-other.early) + math.Abs(e.late-other.late) + math.Abs(e.busiest-other.busiest)
}

func (g *guide) estimate(c choices) (e estimate) {
	for i, v := range g.variables {
		e.kernels += g.seconds(v, c[i])
	}
	var names []string
	var loads []float64
	prices := list.Map(g.links, func(l *link) *price {
		p := g.pricer(l)(c[l.from.index], c[l.to.index])
		e.kernels += l.turns * p.kernels
		e.exposed, e.early, e.late = e.exposed+l.turns*p.exposed, e.early+l.turns*p.early, e.late+l.turns*p.late
		for _, passage := range p.passages {
			if !slices.Contains(names, passage.Link) {
				names, loads = append(names, passage.Link), append(loads, 0)
			}
			loads[slices.Index(names, passage.Link)] += l.turns * passage.Seconds
		}
		return p
	})
	e.busiest = slices.Max(append(loads, 0))

	clear(g.changes)
	for _, h := range g.holdings {
		bytes := prices[h.link.index].bytes[h.part]
		g.changes[h.first] += bytes
		g.changes[h.last+1] -= bytes
	}
	held := 0.0
	for moment, change := range g.changes {
		if held += change; held > e.bytes {
			e.bytes, e.moment = held, moment
		}
	}
	return e
}
