package plan

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
)

// estimate is what the cost model expects of a whole assignment.
type estimate struct {
	times
	// busiestLinks is the time of all the collectives on the kind of link that has most.
	busiestLinks float64
	peakBytes    float64
	peakStep     int
}

// seconds is the time of a run in which some share of the collectives that could be hidden is exposed after all.
// It is no less than the links need.
func (e estimate) seconds(exposedShare float64) float64 {
	// The first gather and the last reduction have no kernels beside them, and so the links rest during some.
	const kernelsWithoutTraffic = 0.1
	computeBound := e.kernels + e.exposed + exposedShare*(e.prefetched+e.deferred)
	linkBound := e.busiestLinks + kernelsWithoutTraffic*e.kernels
	return max(computeBound, linkBound)
}

// distance is the seconds by which the communication of two estimates differs.
func (e estimate) distance(other estimate) float64 {
	return math.Abs(e.exposed-other.exposed) +
		math.Abs(e.prefetched-other.prefetched) +
		math.Abs(e.deferred-other.deferred) +
		math.Abs(e.busiestLinks-other.busiestLinks)
}

func (m *meshSearch) estimate(a assignment) (total estimate) {
	for i, v := range graph.Each(m.ctx, m.variables) {
		total.kernels += m.variableSeconds(v, a[i])
	}
	costs := make([]*edgeCost, len(m.edges))
	var links []string // There are two or three kinds, too few for a map.
	var linkSeconds []float64
	for i, e := range graph.Each(m.ctx, m.edges) {
		cost := m.edgeCoster(e)(a[e.from.index], a[e.to.index])
		costs[i] = cost
		total.kernels += e.runs * cost.kernels
		total.exposed += e.runs * cost.exposed
		total.prefetched += e.runs * cost.prefetched
		total.deferred += e.runs * cost.deferred
		for _, c := range cost.collectives {
			if !slices.Contains(links, c.Link) {
				links = append(links, c.Link)
				linkSeconds = append(linkSeconds, 0)
			}
			linkSeconds[slices.Index(links, c.Link)] += e.runs * c.Seconds
		}
	}
	total.busiestLinks = slices.Max(append(linkSeconds, 0))

	clear(m.profile)
	for _, b := range m.buffers {
		m.profile.Add(b.Range, costs[b.edge.index].bytes[b.kind])
	}
	peak, step := m.profile.Peak()
	total.peakBytes, total.peakStep = float64(peak), step
	return total
}
